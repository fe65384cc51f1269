package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func sessionRefused(t *testing.T, err error, code proto.Code) {
	t.Helper()
	if !errors.Is(err, code) || proto.ErrorOf(err).Hint == "" {
		t.Errorf("got %+v, want %s with a hint", proto.ErrorOf(err), code)
	}
}

func TestSessionCommands(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Debian, proto.Spec{Limits: proto.Limits{Memory: 128 << 20}})
	in := func(script string) proto.ExecRequest { return proto.ExecRequest{Session: "s", Script: script} }
	says := func(t *testing.T, req proto.ExecRequest, want string) {
		t.Helper()
		if got := box.Do(t, req); got.Stdout != want || got.ExitStatus() != 0 {
			t.Fatalf("%q gave %+v, want %q", req.Script, got, want)
		}
	}
	wait := func(t *testing.T, id string) *proto.Result {
		t.Helper()
		return harness.Must(box.Wait(harness.Context(t), id))(t)
	}
	send := func(t *testing.T, id, keys string) {
		t.Helper()
		harness.Check(t, box.SendInput(harness.Context(t), id, proto.InputRequest{Data: keys}))
	}
	says(t, in("V=kept; sleep 600 & earlier=$!"), "")
	intact := func(t *testing.T) { t.Helper(); says(t, in("kill -0 $earlier && echo $V"), "kept\n") }

	t.Run("a timeout returns the output so far, and ends the command's own jobs", func(t *testing.T) {
		req := in("echo step1; setsid sleep 701 & sleep 60; echo old")
		req.Timeout = proto.MillisOf(time.Second)
		if got := box.Do(t, req); got.Outcome != proto.OutcomeTimedOut || got.Stdout != "step1\n" || got.Session.Ended {
			t.Errorf("%+v", got)
		}
		says(t, in("pgrep -cf 'sleep 70[1]' || echo new"), "0\nnew\n")
		intact(t)
	})
	t.Run("calls queue in order", func(t *testing.T) {
		first := sessionStart(t, box, in("echo ready; read </dev/tty; order="), "ready")
		var last string
		for i := range 5 {
			queued := harness.Must(box.Detach(harness.Context(t), in(fmt.Sprintf("order+=%d; echo $order", i))))(t)
			if last = queued.ID; queued.State != proto.CommandQueued {
				t.Errorf("%+v", queued)
			}
			if i == 2 {
				harness.Must(box.Kill(harness.Context(t), last, proto.KillRequest{}))(t)
			}
		}
		send(t, first, "\nleft over\n")
		if got := wait(t, last); got.Stdout != "0134\n" {
			t.Errorf("%+v", got)
		}
		says(t, in("read -t 0 </dev/tty || echo nothing typed"), "nothing typed\n")
	})
	t.Run("callers at once each get their own output", func(t *testing.T) {
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				got, err := box.Exec(harness.Context(t), proto.ExecRequest{Session: "shared", Script: "/bin/echo " + strconv.Itoa(i)})
				if err != nil || got.Stdout != fmt.Sprintln(i) {
					t.Errorf("caller %d got %+v, %v", i, got, err)
				}
			})
		}
		callers.Wait()
	})
	t.Run("a job's output between commands is in no reply", func(t *testing.T) {
		says(t, in("mkfifo go; (read <go; seq 100000; touch printed) &"), "")
		box.Sh(t, "echo >go; until test -e printed; do sleep 0.01; done")
		says(t, in("echo mine"), "mine\n")
	})
	t.Run("an interrupt", func(t *testing.T) {
		for _, script := range []string{"sh -c 'echo ready; exec sleep 600'; echo no", "echo ready; while :; do :; done", `sh -c 'trap "" INT; echo ready; sleep 600'`} {
			id := sessionStart(t, box, in(script), "ready")
			if after := harness.Must(box.InterruptSession(harness.Context(t), "s"))(t); after.CommandID != "" || after.PID == 0 {
				t.Errorf("%+v", after)
			}
			if got := wait(t, id); got.Outcome != proto.OutcomeCanceled || got.Stdout != "ready\n" {
				t.Errorf("%q: %+v", script, got)
			}
			intact(t)
		}
	})
	t.Run("Ctrl-C and signals", func(t *testing.T) {
		for signal, status := range map[string]int{"\x03": 130, "INT": 130, "TERM": 143} {
			id := sessionStart(t, box, in("sh -c 'echo ready; exec tail -f /dev/null'; echo no"), "ready")
			if signal == "\x03" {
				send(t, id, signal)
			} else {
				harness.Must(box.Signal(harness.Context(t), id, signal))(t)
			}
			if got := wait(t, id); got.ExitStatus() != status || got.Stdout != "ready\n" {
				t.Errorf("%q: %+v", signal, got)
			}
			intact(t)
		}
	})
	t.Run("a timeout just after Ctrl-C", func(t *testing.T) {
		for req := in("kill -INT $$; sleep 600"); req.Timeout < 16; {
			req.Timeout += 2
			box.Do(t, req)
			intact(t)
		}
	})
	t.Run("a Python REPL", func(t *testing.T) {
		req := in("python3 -q")
		req.OpenStdin = true
		id := sessionStart(t, box, req, ">>> ")
		send(t, id, "print(6 * 7)\n")
		if reply := sessionExpect(t, box, id, ">>> ", int64(len(">>> "))); reply.Output != "42\n" {
			t.Errorf("%+v", reply)
		}
		harness.Check(t, box.SendInput(harness.Context(t), id, proto.InputRequest{Close: true}))
		if got := wait(t, id); got.ExitStatus() != 0 {
			t.Errorf("%+v", got)
		}
	})
	t.Run("a password prompt", func(t *testing.T) {
		const script = `read -rsp 'pin: ' v </dev/tty && echo ${#v}`
		if got := box.Do(t, proto.ExecRequest{Script: script}); got.ExitStatus() != 1 || !strings.Contains(got.Stderr, "/dev/tty") {
			t.Errorf("with no terminal: %+v", got)
		}
		for _, req := range []proto.ExecRequest{in(script), {Script: script, Terminal: &proto.WindowSize{}}} {
			id := sessionStart(t, box, req, "pin: ")
			send(t, id, "1234\n")
			if got := wait(t, id); strings.TrimSpace(got.Stdout) != "pin: 4" {
				t.Errorf("%+v", got)
			}
		}
	})
	t.Run("any bytes in and out", func(t *testing.T) {
		req := in("cat")
		req.Encoding, req.Stdin = proto.EncodingBase64, base64.StdEncoding.EncodeToString([]byte(strings.Repeat("a\xff\x00\r\x03\x04", 20_000)))
		says(t, req, req.Stdin)
		says(t, in("cat"), "")
	})
	t.Run("caps", func(t *testing.T) {
		req := in("echo FIRST; seq 90000; echo LAST; (exit 3)")
		req.MaxOutput = 10_000
		got := box.Do(t, req)
		if want := "FIRST\n" + agentSeq(90000) + "LAST\n"; got.Stdout != want[:10_000] || !strings.HasSuffix(got.StdoutTail, "\n90000\nLAST\n") ||
			got.StdoutBytes != int64(len(want)) || !got.Truncated || got.ExitStatus() != 3 {
			t.Errorf("%d bytes, status %d, tail %q", got.StdoutBytes, got.ExitStatus(), got.StdoutTail)
		}
		if out := sup.CLI(t, "exec", box.Name(), "--session", "s", "--", `head -c 6000000 /dev/zero | tr '\0' q`).OK(t); out != strings.Repeat("q", 6_000_000) {
			t.Errorf("one long line came as %d bytes", len(out))
		}
	})
	t.Run("usage is the command's own", func(t *testing.T) {
		busy, idle := box.Do(t, in(`python3 -c "import time
while time.process_time() < 0.2: pass"; head -c 1M /dev/zero >written`)), box.Do(t, in("true"))
		if busy.Usage.CPU < 150 || busy.Usage.Written < 1<<20 || idle.Usage.CPU > 100 || idle.Usage.Written > 0 {
			t.Errorf("%+v, then %+v", busy.Usage, idle.Usage)
		}
	})
	t.Run("running out of memory is named", func(t *testing.T) {
		if got := box.Do(t, in("head -c 400M /dev/zero | tail -n1")); got.Outcome != proto.OutcomeOOMKilled || len(got.LimitsHit) != 1 {
			t.Errorf("%+v", got)
		}
		intact(t)
	})
	t.Run("a later request's directory, variables and user", func(t *testing.T) {
		says(t, proto.ExecRequest{Session: "s", Cwd: "/etc", Env: map[string]string{"A": "it's"}, Script: "echo $PWD; printenv A"}, "/etc\nit's\n")
		for code, req := range map[proto.Code]proto.ExecRequest{proto.CodeCwdNotFound: {Cwd: "/absent"}, proto.CodeInvalidRequest: {User: "nobody"}} {
			req.Session, req.Script = "s", "true"
			sessionRefused(t, box.Do(t, req).Error, code)
		}
	})
	t.Run("a shell that will not let go is replaced", func(t *testing.T) {
		id := sessionStart(t, box, proto.ExecRequest{Session: "deaf", Script: "trap '' INT URG; echo ready; while :; do read -t 1 </dev/tty; done"}, "ready")
		if got := harness.Must(box.Kill(harness.Context(t), id, proto.KillRequest{Grace: 1}))(t).Result; !got.Session.Ended || got.Session.Notice == "" {
			t.Errorf("%+v", got.Session)
		}
		says(t, proto.ExecRequest{Session: "deaf", Script: "echo back"}, "back\n")
	})
	t.Run("a shell that is killed between commands", func(t *testing.T) {
		for range 5 {
			box.Sh(t, "kill -9 "+box.Do(t, in("cd /usr; echo $$")).Stdout)
			if got := box.Do(t, in("pwd")); got.Stdout != "/usr\n" || !got.Session.Fresh || !strings.Contains(got.Session.Notice, "SIGKILL") {
				t.Fatalf("%+v, %+v", got, got.Session)
			}
		}
	})
	t.Run("the CLI does not wait for its own stdin", func(t *testing.T) {
		silent, writer, err := os.Pipe()
		harness.Check(t, err)
		defer writer.Close()
		defer silent.Close()
		for _, flags := range [][]string{{}, {"-i"}, {"-i", "--session", "s"}} {
			cmd := sup.Command(t, append(append([]string{"exec", box.Name()}, flags...), "--", "true")...)
			cmd.Stdin = silent
			harness.Run(t, cmd).OK(t)
		}
	})
}

func TestSessionLifecycle(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Debian, proto.Spec{Env: map[string]string{"FROM_IMAGE": "yes"}})
	run := func(t *testing.T, session, script string) string {
		t.Helper()
		return sup.CLI(t, "exec", box.Name(), "--session", session, "--", script).OK(t)
	}

	t.Run("startup files, environment and user", func(t *testing.T) {
		box.Sh(t, `printf '%s\n' 'case $- in *i*) ;; *) return;; esac' 'echo hello' 'greet() { echo hi $WHO; }' >/tmp/rc`)
		out := sup.CLI(t, "session", "create", box.Name(), "dev", "-u", "nobody", "-w", "/tmp", "-e", "WHO=you", "--source", "absent", "--source", "rc").OK(t)
		if out != "bash: ./absent: No such file or directory\nhello\n" {
			t.Errorf("the startup files printed %q", out)
		}
		if out := run(t, "dev", "greet; whoami; pwd; echo $FROM_IMAGE >/dev/stderr; exit"); out != "hi you\nnobody\n/tmp\nyes\n" {
			t.Errorf("got %q", out)
		}
		if out := run(t, "dev", "greet"); out != "hi you\n" {
			t.Errorf("a fresh shell printed %q", out)
		}
		listed := harness.JSON[[]proto.Session](t, sup.CLI(t, "session", "ls", box.Name(), "-o", "json"))
		if len(listed) != 1 || listed[0].User != "nobody" || listed[0].Cwd != "/tmp" || listed[0].PID == 0 {
			t.Errorf("%+v", listed)
		}
		harness.Must(box.CreateSession(harness.Context(t), proto.SessionRequest{Name: "bare", EmptyEnv: true}))(t)
		if out := run(t, "bare", "echo ${FROM_IMAGE-no} ${HOME-home}"); out != "no home\n" {
			t.Errorf("got %q", out)
		}
	})
	t.Run("refusals leave nothing behind", func(t *testing.T) {
		box.Sh(t, "echo 'sleep 702' >/tmp/slow; echo exit >/tmp/quits")
		for code, req := range map[proto.Code]proto.SessionRequest{
			proto.CodeSessionExists: {Name: "dev"}, proto.CodeInvalidRequest: {Name: "a b"},
			proto.CodeCwdNotFound: {Name: "new", Cwd: "/absent"}, proto.CodeUserNotFound: {Name: "new", User: "absent"},
			proto.CodeDeadline: {Name: "new", StartupFiles: []string{"/tmp/slow"}, StartupTimeout: 200},
		} {
			_, err := box.CreateSession(harness.Context(t), req)
			sessionRefused(t, err, code)
		}
		box.Sh(t, "! pgrep -f 'sleep 70[2]'")
		sessionRefused(t, box.CloseSession(harness.Context(t), "new"), proto.CodeSessionNotFound)
		if made := harness.Must(box.CreateSession(harness.Context(t), proto.SessionRequest{Name: "new", StartupFiles: []string{"/tmp/quits"}}))(t); made.PID == 0 || made.Notice == "" {
			t.Errorf("%+v", made)
		}
	})
	t.Run("closing ends all but jobs under nohup", func(t *testing.T) {
		run(t, "c", "sleep 703 & nohup sh -c 'touch /tmp/safe; exec sleep 704' >/dev/null 2>&1 & disown; until test -e /tmp/safe; do sleep 0.01; done")
		running := sessionStart(t, box, proto.ExecRequest{Session: "c", Script: "echo ready; sleep 703"}, "ready")
		queued := harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Session: "c", Script: "true"}))(t).ID
		sup.CLI(t, "session", "close", box.Name(), "c").OK(t)
		for id, want := range map[string]proto.Outcome{running: proto.OutcomeCanceled, queued: proto.OutcomeNotStarted} {
			if got := harness.Must(box.Wait(harness.Context(t), id))(t); got.Outcome != want {
				t.Errorf("%+v, want %s", got, want)
			}
		}
		harness.Eventually(t, "only the job under nohup", func() error {
			left := box.Run(t, "pgrep", "-af", "^sleep 70[34]").Stdout
			return agentWant(strings.Count(left, "\n") == 1 && strings.Contains(left, "704"), "there is %q", left)
		})
	})
	t.Run("a shell on a terminal", func(t *testing.T) {
		term := startCLITerminal(t, sup.Command(t, "shell", box.Name(), "--cwd", "/etc"))
		term.expect(t, "/etc# ")
		term.press(t, "seq 5000 5999 | less\r")
		term.expect(t, "5028")
		term.press(t, "G")
		term.expect(t, "5999")
		// A signal that reaches less just before it reads is held until the next key.
		harness.Eventually(t, "less to wait for a key", func() error {
			state := box.Sh(t, "ps -o state= -C less")
			return agentWant(state == "S\n", "its state is %q", state)
		})
		term.press(t, "\x1a")
		term.expect(t, "Stopped")
		term.press(t, "fg; exit 3\r")
		term.expect(t, "5999")
		term.press(t, "q")
		term.expectEnd(t, 3)
		script := sup.Command(t, "shell", box.Name())
		script.Stdin = strings.NewReader("echo $((6*7))")
		if out := harness.Run(t, script).OK(t); out != "42\n" {
			t.Errorf("a script on stdin printed %q", out)
		}
	})
	t.Run("a person at a session's terminal", func(t *testing.T) {
		term := startCLITerminal(t, sup.Command(t, "exec", "-it", box.Name(), "--session", "dev", "--", `stty size; read v`))
		term.expect(t, "30 100\r\n")
		term.press(t, "typed\r")
		term.expect(t, "typed\r\n")
		term.expectEnd(t, 0)
		if out := run(t, "dev", "echo $v"); out != "typed\n" {
			t.Errorf("got %q", out)
		}
	})
	t.Run("a stop lets jobs clean up", func(t *testing.T) {
		run(t, "last", `sh -c 'trap "echo bye >bye; exit" TERM; touch set; sleep 600 & wait' & until test -e set; do sleep 0.01; done`)
		sup.CLI(t, "stop", box.Name()).OK(t)
		sup.CLI(t, "start", box.Name()).OK(t)
		if out := box.Sh(t, "cat bye"); out != "bye\n" {
			t.Errorf("got %q", out)
		}
	})
}

func TestSessionInSpareImages(t *testing.T) {
	t.Parallel()
	req := proto.ExecRequest{Session: "s", Script: "id -u; cat <<E\nhere\nE"}
	for name, image := range map[string]harness.Image{"bash": harness.Debian, "sh": harness.Busybox} {
		t.Run(name+" with no root, no capability and nothing writable", func(t *testing.T) {
			t.Parallel()
			agent := harness.StartAgent(t, image, harness.AgentOptions{DockerFlags: []string{"--user", "4242:4242", "--read-only", "--cap-drop", "ALL"}})
			if got := agent.Do(t, req); got.Stdout != "4242\nhere\n" || strings.Contains(got.Session.Notice, "no bash") != (name == "sh") {
				t.Errorf("%+v, %+v", got, got.Session)
			}
		})
	}
	t.Run("busybox outlives jobs that end between commands", func(t *testing.T) {
		t.Parallel()
		agent := harness.StartAgent(t, harness.Busybox, harness.AgentOptions{})
		jobs := agent.Do(t, proto.ExecRequest{Session: "s", Script: "V=kept; for i in $(seq 60); do sleep 600 & echo $!; done"})
		agent.Sh(t, fmt.Sprintf("for job in $(echo '%s'); do kill $job; while grep -qs '^State:.[SR]' /proc/$job/status; do :; done; done", jobs.Stdout))
		if got := agent.Do(t, proto.ExecRequest{Session: "s", Script: "echo $V"}); got.Stdout != "kept\n" {
			t.Errorf("%+v, %+v", got, got.Session)
		}
	})
	for shell, image := range map[string]harness.Image{"dash": harness.Debian, "busybox": harness.Busybox} {
		t.Run(shell+" takes a command on the heels of a slow one", func(t *testing.T) {
			t.Parallel()
			agent := harness.StartAgent(t, image, harness.AgentOptions{})
			agent.Sh(t, "rm -f /bin/bash")
			// Listing these keeps the shell busy after each status, with the agent's question about a slow command still unread.
			agent.Do(t, proto.ExecRequest{Session: "s", Script: "for i in $(seq 3000); do export V$i=$i; done; IFS='#'"})
			for i := range 10 {
				harness.Must(agent.Detach(harness.Context(t), proto.ExecRequest{Session: "s", Script: "sleep 0.1"}))(t)
				got := agent.Do(t, proto.ExecRequest{Session: "s", Script: "echo x; (exit 9)", Timeout: proto.MillisOf(harness.WaitLimit / 4)})
				if got.Stdout != "x\n" || got.ExitStatus() != 9 || got.Session.Fresh {
					t.Fatalf("round %d: %+v, %+v", i, got, got.Session)
				}
			}
		})
	}
	t.Run("no shell", func(t *testing.T) {
		t.Parallel()
		agent := harness.StartAgent(t, harness.Static, harness.AgentOptions{})
		sessionRefused(t, agent.Do(t, req).Error, proto.CodeShellNotFound)
		harness.Must(agent.WriteFile(harness.Context(t), proto.FileQuery{Path: "f"}, strings.NewReader("hi")))(t)
		if got := agent.Run(t, "/busybox", "cat", "f"); got.Stdout != "hi" {
			t.Errorf("%+v", got)
		}
	})
	t.Run("an agent that was started with SIGINT ignored", func(t *testing.T) {
		t.Parallel()
		box := harness.StartAgent(t, harness.Busybox, harness.AgentOptions{})
		// The second agent listens beside the first, where the test can reach it.
		box.Sh(t, fmt.Sprintf("trap '' INT; %s --listen unix://%s2 >/dev/null 2>&1 &", harness.AgentPath, harness.AgentSocket))
		inner := harness.Must(client.NewAgent("unix://" + box.Socket + "2"))(t)
		var id string
		harness.Eventually(t, "the second agent", func() error {
			started, err := inner.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"tail", "-f", "/dev/null"}, Terminal: &proto.WindowSize{}})
			if err == nil {
				id = started.ID
			}
			return err
		})
		harness.Check(t, inner.SendInput(harness.Context(t), id, proto.InputRequest{Data: "\x03"}))
		if got := harness.Must(inner.Wait(harness.Context(t), id))(t); got.ExitStatus() != 130 {
			t.Errorf("%+v", got)
		}
	})
}

func TestSessionWakesAStoppedShell(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, harness.Busybox, proto.Spec{})
	sessionOK("V=kept", "").check(t, box, "s", true)
	box.Sh(t, "kill -STOP -1")
	sessionOK("echo $V", "kept\n").check(t, box, "s", false)
}
