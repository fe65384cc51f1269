package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestAgentOutlivesSignalsAndStillStops(t *testing.T) {
	t.Parallel()
	data := harness.Dir(t)
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{
		DockerFlags: []string{"--volume", data + ":/data"}, Args: []string{"--stop-grace", "10m", "--", "sleep", "600"},
	})
	b.Sh(t, "for round in 1 2 3; do for s in $(seq 64); do test $s = 37 || kill -$s 1; done; done")
	b.unharmed(t)
	b.script(t, "pkill -f agent; pkill -9 -f agent")
	b.unharmed(t)
	b.script(t, "kill -9 -1")
	b.unharmed(t)
	if b.wait(t, proto.MainCommandID); b.health(t).Health != proto.Degraded || *b.health(t).Main.Result.Signal != "SIGKILL" {
		t.Errorf("with its main command killed: %+v", b.health(t))
	}

	cleaner := b.detach(t, proto.ExecRequest{Script: `trap "sleep 0.5; touch /data/bye; exit" TERM; echo ready; sleep 500 & wait`})
	b.expect(t, cleaner, "ready")
	shell := harness.Must(b.Stream(harness.Context(t), proto.ExecRequest{Argv: []string{"bash", "--norc"}, Terminal: &proto.WindowSize{}}))(t)
	b.expect(t, shell.Command.ID, "#")
	var last proto.LogRecord
	for record, err := range b.Journal(harness.Context(t), proto.JournalQuery{Follow: true}) {
		if harness.Check(t, err); last.Seq == 0 {
			b.Docker(t, "kill", "--signal", "37", b.Container)
		}
		last = record
	}
	// With ten minutes of grace, only an agent that notices its children's end stops in time.
	if status := b.Docker(t, "wait", b.Container); status != "0" || last.Message != "agent stopped" {
		t.Errorf("the agent exited with %s, and a follower's last record was %+v", status, last)
	}
	agentOutcome(t, harness.Must(shell.Copy(nil, nil))(t), proto.OutcomeCanceled, 130)
	harness.Must(os.Stat(filepath.Join(data, "bye")))(t)

	b.Docker(t, "start", b.Container)
	b.Await(t)
	if records := b.records(t); records[0].Boot != b.boot || records[len(records)-1].Boot <= b.boot {
		t.Errorf("after a restart, the journal runs from boot %s to %s", records[0].Boot, records[len(records)-1].Boot)
	}
	if b.Docker(t, "stop", "--time", "100", b.Container); b.Inspect(t, b.Container).State.ExitCode != 0 {
		t.Error("docker stop had to kill the agent")
	}
}

func TestAgentAloneIsAnInit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		main           []string
		status, prints string
	}{
		"status and output": {[]string{"sh", "-c", "sleep 600 & echo out; echo err >&2; exit 7"}, "7", "out\nerr\n"},
		"no such program":   {[]string{"absent"}, "127", "bulkhead-agent: cannot find the program \"absent\" in the sandbox's PATH\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := harness.LaunchAgent(t, harness.Busybox, harness.AgentOptions{Args: append([]string{"--"}, c.main...)})
			if status := a.Docker(t, "wait", a.Container); status != c.status || a.Log(t) != c.prints {
				t.Errorf("exited with %s, having printed %q", status, a.Log(t))
			}
		})
	}
	t.Run("health and stop need no tools", func(t *testing.T) {
		t.Parallel()
		b := startAgentBox(t, harness.Static, harness.AgentOptions{Token: "dummy-token"})
		if got := b.Docker(t, "exec", b.Container, harness.AgentPath, "health"); got != "healthy" {
			t.Errorf("health printed %q", got)
		}
		b.TryDocker(t, "exec", b.Container, harness.AgentPath, "stop") // it ends with the container
		if status := b.Docker(t, "wait", b.Container); status != "0" {
			t.Errorf("exited with %s", status)
		}
	})
}

// deafExec runs its arguments with signals ignored and blocked. The spawn has glibc ignore two of its own.
const deafExec = `
import os, signal, sys
os.umask(0)
for s in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
    signal.signal(s, signal.SIG_IGN)
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, setsigmask=[signal.SIGUSR1])
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))`

func TestAgentThatIsNotInitTouchesOnlyItsDescendants(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{})
	stranger := b.detach(t, proto.ExecRequest{Argv: []string{"sleep", "600"}})
	socket := filepath.Join(filepath.Dir(harness.AgentSocket), "inner.sock")
	id := b.detach(t, proto.ExecRequest{Argv: []string{"python3", "-c", deafExec, harness.AgentPath, "--listen", "unix://" + socket}})
	inner := harness.Must(client.NewAgent("unix://" + filepath.Join(filepath.Dir(b.Socket), "inner.sock")))(t)
	defer inner.Close()
	harness.Eventually(t, "the inner agent", func() error { _, err := inner.Health(harness.Context(t)); return err })

	if got := harness.CommandsOf(inner).Run(t, "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status").Stdout; strings.Count(got, "0000000000000000") != 2 {
		t.Errorf("a command inherited %q", got)
	}
	harness.CommandsOf(inner).Sh(t, "(setsid sleep 601 &)")
	if seen := harness.Must(inner.Processes(harness.Context(t)))(t); len(seen) != 2 || seen[1].PPID != seen[0].PID {
		t.Errorf("the inner agent sees %+v", seen)
	}
	harness.Must(b.Signal(harness.Context(t), id, "TERM"))(t)
	agentOutcome(t, b.wait(t, id), proto.OutcomeExited, 0)
	if left := b.processes(t, ""); len(left) != 1 || left[0].CommandID != stranger {
		t.Errorf("its stop left %+v", left)
	}
}

func TestAgentInAnyImage(t *testing.T) {
	t.Parallel()
	t.Run("one static program", func(t *testing.T) {
		t.Parallel()
		b := startAgentBox(t, harness.Static, harness.AgentOptions{})
		if r := b.Run(t, "/busybox", "pwd"); r.Stdout != "/workspace\n" {
			t.Errorf("got %+v", r)
		}
		if r := b.script(t, "true"); r.Outcome != proto.OutcomeNotStarted || r.Error.Code != proto.CodeShellNotFound {
			t.Errorf("shell text gave %+v", r)
		}
		r := b.Do(t, proto.ExecRequest{Argv: []string{"/busybox", "yes"}, Timeout: 500, MaxOutput: 4})
		if agentOutcome(t, r, proto.OutcomeTimedOut, 124); r.Stdout != "y\ny\n"[:min(4, r.StdoutBytes)] {
			t.Errorf("got %q", r.Stdout)
		}
	})
	t.Run("no root, no capability, nothing writable", func(t *testing.T) {
		t.Parallel()
		b := startAgentBox(t, harness.Busybox, harness.AgentOptions{
			DockerFlags: []string{"--user", "4242:4242", "--read-only", "--cap-drop", "ALL"},
		})
		if got := b.Sh(t, "id -u; pwd; until grep 1000 /proc/$$/oom_score_adj; do :; done"); got != "4242\n/\n1000\n" {
			t.Errorf("got %q", got)
		}
		if r := b.Do(t, proto.ExecRequest{Argv: []string{"id"}, User: "root"}); r.Error == nil || r.Error.Code != proto.CodePermissionDenied {
			t.Errorf("as root: %+v", r)
		}
		agentOutcome(t, b.Do(t, proto.ExecRequest{Script: "setsid sleep 600 & wait", Timeout: 100}), proto.OutcomeTimedOut, 124)
		if len(b.records(t)) == 0 || len(b.processes(t, "")) != 0 {
			t.Error("the journal is empty, or a process outlived its timeout")
		}
		harness.Eventually(t, "dropped records", func() error { return agentWant(b.health(t).DroppedLogs > 0, "none") })
	})
	t.Run("the sandbox's user and the image's settings", func(t *testing.T) {
		t.Parallel()
		b := startAgentBox(t, harness.Debian, harness.AgentOptions{
			DockerFlags: []string{"--workdir", "/srv", "--env", "FROM_IMAGE=1"}, Args: []string{"--user", "nobody"},
		})
		r := b.Do(t, proto.ExecRequest{Script: "id -un; pwd; echo $HOME $FROM_IMAGE $MINE >/dev/stdout; stat -c %U /workspace", Env: map[string]string{"MINE": "2"}})
		if r.Stdout != "nobody\n/srv\n/nonexistent 1 2\nnobody\n" {
			t.Errorf("got %+v", r)
		}
		if r := b.Do(t, proto.ExecRequest{Argv: []string{"true"}, Cwd: "/root"}); r.Error == nil || r.Error.Code != proto.CodePermissionDenied {
			t.Errorf("in a closed directory: %+v", r)
		}
		id := b.detach(t, proto.ExecRequest{Script: "head -c 3M /dev/zero >/workspace/f; echo written; sleep 600; :"})
		b.expect(t, id, "written")
		harness.Eventually(t, "its bytes in the agent's health", func() error { return agentWant(b.health(t).Written >= 3*agentMiB, "too few") })
		if p := b.processes(t, id)[0]; p.UID != 65534 || p.Written < 3*agentMiB {
			t.Errorf("got %+v", p)
		}
		if usage := b.kill(t, id, 0).Result.Usage; usage.Written < 3*agentMiB || usage.PeakProcesses < 1 {
			t.Errorf("got %+v", usage)
		}
	})
	t.Run("no cgroup to read", func(t *testing.T) {
		t.Parallel()
		b := startAgentBox(t, harness.Busybox, harness.AgentOptions{DockerFlags: []string{"--tmpfs", "/sys/fs/cgroup"}})
		r := b.health(t).Resources
		if agentSays(t, fmt.Sprint(r.Unavailable), "memory:", "pids:", "cpu:"); r.Memory != nil || r.PIDs != nil || r.CPU != nil || len(r.Disks) == 0 {
			t.Errorf("got %+v", r)
		}
		b.unharmed(t)
	})
	t.Run("the image's files deleted", func(t *testing.T) {
		t.Parallel()
		b := startAgentBox(t, harness.Busybox, harness.AgentOptions{})
		b.Sh(t, "rm -rf /bin /usr /sbin /lib /var /workspace /etc/passwd /etc/group /dev/null /tmp /root")
		agentOutcome(t, b.Run(t, "ls"), proto.OutcomeNotStarted, 127)
		agentOutcome(t, b.Run(t, harness.AgentPath, "--version"), proto.OutcomeExited, 0)
		if health := b.health(t); health.Boot != b.boot || len(b.records(t)) == 0 || health.DroppedLogs != 0 {
			t.Errorf("got %+v", health)
		}
	})
}

func TestAgentLogsAndSecrets(t *testing.T) {
	t.Parallel()
	const token, value = "dummy-token-3f9a", "dummy-value-77c1"
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{Token: token, Args: []string{
		"--log-budget", "768k", "--", "sh", "-c", `until test -e go; do sleep 0.02; done; for i in $(seq 60); do seq -f "$i.%g" 200; sleep 0.02; done`,
	}})

	t.Run("records", func(t *testing.T) {
		r := b.Do(t, proto.ExecRequest{ID: "spy", Script: "env; cat /proc/1/environ /proc/1/cmdline; echo " + value, Env: map[string]string{"KEY": value}})
		if strings.Contains(r.Stdout, token) || !strings.Contains(r.Stdout, "KEY="+value) {
			t.Errorf("the command saw %q", r.Stdout)
		}
		var story []string
		var request string
		for i, record := range b.records(t) {
			if record.Seq != int64(i+1) || record.Time.IsZero() || record.Level == "" || record.Sandbox != "box" {
				t.Errorf("record %d is %+v", i, record)
			}
			if record.CommandID == "spy" && (request == "" || request == record.RequestID) {
				request, story = record.RequestID, append(story, fmt.Sprint(record.Log, " ", record.Status, " ", record.Result != nil))
			}
		}
		if got := strings.Join(story, ", "); request == "" || got != "command.log 0 false, command.log 0 true, access.log 200 false" {
			t.Errorf("the command left %q under request %q", got, request)
		}
		var files string
		harness.Eventually(t, "the records on disk", func() error {
			files = b.Sh(t, "cat /var/log/bulkhead/*.log")
			return agentWant(strings.Contains(files, "KEY=***"), "got %s", files)
		})
		for line := range strings.Lines(files) {
			if !json.Valid([]byte(line)) || strings.Contains(line, token) || strings.Contains(line, value) {
				t.Errorf("logged %s", line)
			}
		}
	})
	t.Run("following goes on across rotation", func(t *testing.T) {
		var lines, seq, lost int64
		for record, err := range b.Journal(harness.Context(t), proto.JournalQuery{Follow: true}) {
			if harness.Check(t, err); seq == 0 {
				b.Sh(t, "touch go")
			}
			if seq++; record.Seq != seq {
				lost, seq = lost+record.Seq-seq, record.Seq // on a busy machine, rotation can overtake a follower
			}
			if record.Stream == proto.Stdout {
				if lost > 0 {
					lines++
					continue
				}
				if want := fmt.Sprint(1+lines/200, ".", 1+lines%200); record.Message != want {
					t.Fatalf("got %+v, want %s", record, want)
				}
				lines++
			}
			if record.CommandID == proto.MainCommandID && record.Result != nil {
				break
			}
		}
		if lines > 12000 || lines+lost < 12000 {
			t.Errorf("got %d lines, and gaps of %d records", lines, lost)
		}
		b.Sh(t, "cd /var/log/bulkhead; test -e agent.log.3 && test $(cat *.log* | wc -c) -le 786432")
	})
}

func TestAgentTCPNeedsAToken(t *testing.T) {
	t.Parallel()
	out := harness.Run(t, exec.Command(harness.Program(t, rig.Agent), "--listen", "tcp://127.0.0.1:0"))
	if agentSays(t, out.Stderr, "needs a token", "BULKHEAD_TOKEN"); out.Code != proto.ExitFailure {
		t.Errorf("got %v", out)
	}
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{Token: "dummy-token", Args: []string{"--listen", "tcp://127.0.0.1:8000"}})
	const call = `curl -s --noproxy '*' -o /dev/null -w '%{http_code} ' 127.0.0.1:8000/v1/health`
	if got := b.Sh(t, call+"; "+call+" -H 'Authorization: Bearer wrong'; "+call+" -H 'Authorization: Bearer dummy-token'"); got != "401 401 200 " {
		t.Errorf("got %q", got)
	}
}
