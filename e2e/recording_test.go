package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func logMatches(t *testing.T, box *harness.Sandbox, q proto.LogQuery) (matches []proto.LogMatch) {
	t.Helper()
	for match, err := range box.SearchLogs(harness.Context(t), q) {
		harness.Check(t, err)
		matches = append(matches, match)
	}
	return matches
}

// awaitLogLine waits for a line of the main command's.
func awaitLogLine(t *testing.T, box *harness.Sandbox, keyword string) {
	t.Helper()
	harness.Eventually(t, keyword+" in the logs", func() error {
		q := proto.LogQuery{Keywords: []string{keyword}, Filters: []string{"stream=stdout"}}
		if !slices.ContainsFunc(logMatches(t, box, q), func(m proto.LogMatch) bool { return m.Gap == nil }) {
			return errors.New("no such line")
		}
		return nil
	})
}

// checkEachRecordOnce holds the agent's numbers against what is stored: none twice, and none missing but for a gap.
func checkEachRecordOnce(t *testing.T, box *harness.Sandbox) (boots int, lost int64) {
	t.Helper()
	seen, newest := map[string]bool{}, map[string]int64{}
	for _, match := range logMatches(t, box, proto.LogQuery{}) {
		key := fmt.Sprint(match.Boot, "/", match.Seq)
		switch {
		case match.Gap != nil:
			lost += match.Gap.Records
		case match.Seq > 0 && seen[key]:
			t.Fatalf("stored twice: %+v", match)
		case match.Seq > 0:
			seen[key], newest[match.Boot] = true, max(newest[match.Boot], match.Seq)
		}
	}
	var numbered int64
	for _, seq := range newest {
		numbered += seq
	}
	if numbered != int64(len(seen))+lost {
		t.Errorf("the agent numbered %d records; %d are stored and %d in gaps", numbered, len(seen), lost)
	}
	return len(newest), lost
}

func scrapeMetrics(t *testing.T, sup *harness.Supervisor) string {
	t.Helper()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(sup.Address, "unix://"))
	}}
	request := harness.Must(http.NewRequestWithContext(harness.Context(t), http.MethodGet, "http://supervisor/metrics", nil))(t)
	reply, err := transport.RoundTrip(request)
	harness.Check(t, err)
	defer reply.Body.Close()
	return string(harness.Must(io.ReadAll(reply.Body))(t))
}

func TestRecord(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	// The main command's last words come only as the sandbox stops.
	main := []string{"sh", "-c", `trap 'echo farewell; exit' TERM; printf 'hello \033[31mred %s\n' "$KEY"; sleep 600 & wait`}
	box := sup.Create(t, harness.Busybox, proto.Spec{Command: main, Env: map[string]string{"KEY": "a-secret-value"}, Limits: proto.Limits{Memory: 128 << 20}})
	name, marker := box.Name(), harness.Name("marker")
	awaitLogLine(t, box, "^hello")
	harness.Must(box.Exec(client.WithRequestID(harness.Context(t), "req-of-exec"), proto.ExecRequest{Script: "echo " + marker + "; exit 3"}))(t)
	if _, err := box.Command(harness.Context(t), "absent", proto.CommandQuery{}); !errors.Is(err, proto.CodeCommandNotFound) {
		t.Fatal(err)
	}

	searches := func(t *testing.T) {
		for flags, want := range map[string]int{
			name + " -f request_id=req-of-exec":                                     3,
			name + " -f exit_code=3 -k " + strings.ToUpper(marker):                  1,
			name + ` -k nothing\|` + marker + " -f exit_code!=0 -m 30":              1,
			name + " -f status>=400 --log-file access.log -s 10m -e now":            1,
			name + " -f exit_code=3 -e 1h":                                          0,
			name + " -k " + marker + " -f exit_code=3 -C 1 -e now --log-file agent": 0,
			"--all -f exit_code=3 -k " + marker:                                     1,
		} {
			args := append([]string{"log", "search", "-o", "json"}, strings.Fields(flags)...)
			if got := harness.JSON[[]proto.LogMatch](t, sup.CLI(t, args...)); len(got) != want {
				t.Errorf("%s: want %d lines, got %+v", flags, want, got)
			}
		}
		if out := sup.CLI(t, "log", "search", name, "-k", "^hello").OK(t); !strings.Contains(out, `hello \x1b[31mred ***`) {
			t.Errorf("want the escape sequence spelled out and the secret masked, got %q", out)
		}
		if got := harness.JSON[[]proto.LogMatch](t, sup.CLI(t, "log", "search", name, "-f", "exit_code=3", "-C", "1", "-o", "json")); len(got) < 2 || !got[0].Context {
			t.Errorf("want a line of context first, got %+v", got)
		}
		if out := sup.CLI(t, "log", "ls", name).OK(t); !strings.Contains(out, "command.log") || !strings.Contains(out, "supervisor.log") {
			t.Errorf("log ls:\n%s", out)
		}
		dir := t.TempDir()
		sup.CLI(t, "log", "download", name, "--to", dir).OK(t)
		saved := string(harness.Must(os.ReadFile(filepath.Join(dir, "command.log")))(t))
		if raw := sup.CLI(t, "log", "search", name, "--log-file", "command.log", "--raw").OK(t); saved != raw || !strings.Contains(saved, marker) {
			t.Errorf("downloaded:\n%s\nsearched:\n%s", saved, raw)
		}
		if len(harness.Must(box.Samples(harness.Context(t), proto.TimelineQuery{}))(t)) == 0 {
			t.Error("there are no samples")
		}
	}
	t.Run("running", searches)

	t.Run("a mistake is named", func(t *testing.T) {
		if out := sup.CLI(t, "log", "search", name, "-f", "stauts>=500"); out.Code == 0 || !strings.Contains(out.Stderr, "status") {
			t.Error(out)
		}
	})

	t.Run("figures need no agent", func(t *testing.T) {
		harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: "sleep 600 & sleep 600 & wait"}))(t)
		sup.CLI(t, "pause", name).OK(t)
		defer sup.CLI(t, "start", name)
		paused := box.Info(t).ChangedAt
		harness.Eventually(t, "a sample of the frozen sandbox", func() error {
			for _, s := range harness.JSON[[]proto.Sample](t, sup.CLI(t, "top", "-o", "json")) {
				if s.Sandbox == name && s.Time.After(paused) && s.MemoryLimit == 128<<20 && s.Memory > 0 && s.PIDs > 2 {
					return nil
				}
			}
			return errors.New("none in top")
		})
		metrics := scrapeMetrics(t, sup)
		for _, want := range []string{`bulkhead_sandbox_memory_limit_bytes{sandbox="` + name + `"} 1.34217728e+08`, `bulkhead_commands_total{outcome="exited"}`, "bulkhead_recording_degraded 0"} {
			if !strings.Contains(metrics, want) {
				t.Errorf("/metrics lacks %s", want)
			}
		}
	})

	t.Run("events are followed", func(t *testing.T) {
		ctx := harness.Context(t)
		var seen []string
		for event, err := range box.FollowEvents(ctx, proto.TimelineQuery{Kinds: []string{"operation"}, Last: 1}) {
			harness.Check(t, err)
			if seen = append(seen, fmt.Sprint(event.Type, " ", event.Operation.Kind)); len(seen) == 1 {
				harness.Must(box.Stop(client.WithRequestID(ctx, "req-of-stop")))(t)
			} else if len(seen) == 3 {
				break
			}
		}
		if got := strings.Join(seen, ", "); got != "operation.succeeded start, operation.started stop, operation.succeeded stop" {
			t.Errorf("got %s", got)
		}
		events := harness.JSON[[]proto.Event](t, sup.CLI(t, "events", name, "--request", "req-of-stop", "--kind", "sandbox.state_changed", "-o", "json"))
		if len(events) == 0 || events[len(events)-1].To != proto.StateStopped || events[0].Who == "" || events[0].RunID != box.Info(t).RunID {
			t.Errorf("the stop's own events are %+v", events)
		}
		awaitLogLine(t, box, "^farewell")
	})
	t.Run("stopped", searches)
	sup.CLI(t, "rm", "--yes", name).OK(t)
	t.Run("deleted", searches)
	checkEachRecordOnce(t, box)
}

func TestLogsAreFollowedAcrossRotation(t *testing.T) {
	t.Parallel()
	// That budget rotates at 64 KiB.
	sup := harness.StartSupervisor(t, harness.Options{Config: `recorder.sandbox_log_budget = "1m"`})
	script := `until [ -e go ]; do sleep 0.05; done; for i in $(seq 300); do seq -f "$i.%g" 200; sleep 0.02; done; sleep 600`
	box := sup.Create(t, harness.Debian, proto.Spec{Command: []string{"sh", "-c", "echo ready; " + script}})

	tail := sup.Command(t, "log", "tail", box.Name(), "--raw", "-f", "stream=stdout")
	lines := json.NewDecoder(harness.Must(tail.StdoutPipe())(t))
	harness.Check(t, tail.Start())
	defer func() { _, _ = tail.Process.Kill(), tail.Wait() }()
	last, gaps, afterGap := -1, 0, false
	for last < 60_000 {
		var record proto.LogRecord
		harness.Check(t, lines.Decode(&record))
		var batch, line int
		switch {
		case record.Gap != nil:
			gaps, afterGap = gaps+1, true
			continue
		case record.Message == "ready":
			box.Sh(t, "touch go")
			batch = 1
		default:
			harness.Must(fmt.Sscanf(record.Message, "%d.%d", &batch, &line))(t)
		}
		n := (batch-1)*200 + line
		if n != last+1 && (!afterGap || n <= last) {
			t.Fatalf("line %d follows line %d, with no gap between", n, last)
		}
		last, afterGap = n, false
	}
	t.Logf("%d gaps", gaps)

	var size int64
	for _, log := range harness.Must(box.Logs(harness.Context(t)))(t) {
		size += log.Size
	}
	kept := logMatches(t, box, proto.LogQuery{Logs: []string{"agent"}})
	if size > 1<<20 || kept[0].Gap == nil || kept[0].Gap.Bytes == 0 {
		t.Errorf("%d bytes are kept, starting with %+v", size, kept[0])
	}
}

func TestFloodIsBoundedAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: "[recorder]\nlog_rate = \"64k\"\ntotal_log_budget = \"256k\"\nsandbox_log_budget = \"256k\""})
	quiet := sup.Create(t, harness.Busybox, proto.Spec{Command: []string{"sh", "-c", "echo before; until [ -e go ]; do sleep 0.05; done; echo during; sleep 600"}})
	loud := sup.Create(t, harness.Busybox, proto.Spec{Command: []string{"yes", "flood"}, Limits: proto.Limits{CPUs: 0.2}})
	harness.Eventually(t, "the flood to pass its budget", func() error {
		if !slices.ContainsFunc(logMatches(t, loud, proto.LogQuery{Keywords: []string{"absent"}}), func(m proto.LogMatch) bool { return strings.Contains(m.Message, "budget") }) {
			return errors.New("no gap says so")
		}
		return nil
	})
	quiet.Sh(t, "touch go")
	awaitLogLine(t, quiet, "^during")
	if got := logMatches(t, quiet, proto.LogQuery{Keywords: []string{"^(before|during)$"}}); len(got) != 2 || got[0].Gap != nil {
		t.Errorf("the quiet sandbox has %+v", got)
	}
	var size int64
	for _, file := range harness.Must(filepath.Glob(filepath.Join(sup.StateDir, "logs", "*", "*")))(t) {
		if info, err := os.Stat(file); err == nil { // else it has just been dropped
			size += info.Size()
		}
	}
	if size == 0 || size > 300<<10 {
		t.Errorf("the logs take %d bytes", size)
	}
}

func TestLogsSurviveRestartsOfEitherSide(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	script := `while :; do if [ -e say ]; then mv say said; cat said; fi; echo tick; sleep 0.02; done`
	box := sup.Create(t, harness.Busybox, proto.Spec{Command: []string{"sh", "-c", script}, Recover: proto.RecoverManual})
	container := box.Container(t)
	sayUnheard := func(word string) {
		sup.Docker(t, "exec", container, "sh", "-c",
			"echo "+word+" > /workspace/next; mv /workspace/next /workspace/say; until grep -q '\"msg\":\""+word+"' /var/log/bulkhead/agent.log; do sleep 0.05; done")
	}
	awaitLogLine(t, box, "^tick")

	sup.Kill()
	sayUnheard("alone")
	sup.Start(t)
	awaitLogLine(t, box, "^alone")

	// These lines are in a dead container, whose agent never sent them.
	sup.Kill()
	sayUnheard("dying")
	sup.Docker(t, "kill", container)
	sup.Start(t)
	box.AwaitState(t, proto.StateCrashed)
	awaitLogLine(t, box, "^dying")

	sup.CLI(t, "start", box.Name()).OK(t)
	box.Sh(t, "true")
	sup.CLI(t, "rm", "--yes", box.Name()).OK(t)
	if boots, lost := checkEachRecordOnce(t, box); boots != 2 || lost != 0 {
		t.Errorf("%d boots, and %d records lost", boots, lost)
	}
}

func TestFullHostDiskDegradesRecordingAndCommandsStillRun(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	sup := harness.NewSupervisor(t, harness.Options{Host: host, Config: `recorder.sample_interval = "200ms"`})
	host.Sh(t, fmt.Sprintf("mkdir -p %[1]s && mount -t tmpfs -o size=48m tmpfs %[1]s", sup.StateDir))
	sup.Start(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	awaitHealth := func(want proto.Health) {
		harness.Eventually(t, "a supervisor that is "+string(want), func() error {
			if out := box.Sh(t, "seq 500; echo ran"); !strings.HasSuffix(out, "ran\n") {
				t.Fatalf("a command printed %q", out)
			}
			if health := harness.Must(sup.Client.Health(harness.Context(t)))(t); health.Health != want {
				return fmt.Errorf("%+v", health)
			}
			return nil
		})
	}

	host.Sh(t, "cat /dev/zero > "+sup.StateDir+"/ballast 2>/dev/null || true")
	awaitHealth(proto.Degraded)
	harness.Eventually(t, "a diagnosis that warns of it", func() error {
		box.Sh(t, "seq 500")
		if out := sup.CLI(t, "diagnose", box.Name()); out.Code != 0 || !strings.Contains(out.Stderr, "recording is degraded") {
			return errors.New(out.String())
		}
		return nil
	})
	if !strings.Contains(scrapeMetrics(t, sup), "bulkhead_recording_degraded 1") {
		t.Error("/metrics does not show it")
	}

	host.Sh(t, "rm "+sup.StateDir+"/ballast")
	awaitHealth(proto.Healthy)
	if _, lost := checkEachRecordOnce(t, box); lost != 0 {
		t.Errorf("%d records were lost, though the agent had them", lost)
	}
}
