// Package anydriver holds the scenarios that must give the same results on every driver.
// They use the API alone, and work out what to expect without asking any sandbox.
package anydriver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Run runs them all, most in one sandbox. Each sandbox is made from spec, whose image must be Busybox.
// It leaves out those named in except.
func Run(t *testing.T, sup *harness.Supervisor, spec proto.Spec, except ...string) {
	spec.Limits.Memory = 128 << 20
	t.Run("pool", func(t *testing.T) { Pool(t, sup, spec) })
	// Kubernetes would expand the first in an argument or a plain value, and halve the second.
	const awkward = "$(PATH) $$ 'a b'"
	spec.Env = map[string]string{"AWKWARD": awkward}
	spec.Command = []string{"sh", "-c", `printf %s "$0" > main-argument`, awkward}
	box := sup.Create(t, harness.Busybox, spec)

	t.Run("settings", func(t *testing.T) {
		box.Await(t, "the main command's end", func(s *proto.Sandbox) bool { return s.Main != nil && s.Main.Result != nil })
		want(t, box.Sh(t, `cat main-argument; echo; echo "$AWKWARD"; pwd; cat /proc/1/comm; env | grep -c BULKHEAD_TOKEN || true`),
			awkward+"\n"+awkward+"\n/workspace\nbulkhead-agent\n0\n")
	})
	// The later ones look for the traces of the earlier.
	for _, s := range []struct {
		name string
		run  func(*testing.T, *harness.Sandbox)
	}{
		{"exec", exec}, {"caps", caps}, {"stream", stream}, {"session", session}, {"files", files}, {"signals", signals},
		{"oom", oom}, {"history", history}, {"diagnose", diagnose}, {"stop", stop}, {"copies", copies},
	} {
		if !slices.Contains(except, s.name) {
			t.Run(s.name, func(t *testing.T) { s.run(t, box) })
		}
	}
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %.300q, want %.300q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func exec(t *testing.T, box *harness.Sandbox) {
	result := box.Do(t, proto.ExecRequest{ID: "first", Argv: []string{"sh", "-c", "cat; echo err >&2; exit 3"}, Stdin: "in"})
	want(t, fmt.Sprintln(result.Outcome, result.ExitStatus(), result.Stdout, result.Stderr), "exited 3 in err\n\n")
	want(t, box.Run(t, "absent").ExitStatus(), proto.ExitNotFound)
	want(t, box.Do(t, proto.ExecRequest{Argv: []string{"sleep", "600"}, Timeout: 100}).Outcome, proto.OutcomeTimedOut)
}

// The flood is 50 MB in which no two places look alike, so a window from the middle cannot pass for the start.
const (
	floodSize   = 50_000_000
	floodScript = `seq 100000 199999 > /tmp/block; for i in $(seq 72); do echo "block $i"; cat /tmp/block; done | head -c 50000000`
)

func flood() string {
	var block, all strings.Builder
	for n := 100000; n <= 199999; n++ {
		block.WriteString(strconv.Itoa(n) + "\n")
	}
	for i := 1; all.Len() < floodSize; i++ {
		all.WriteString("block " + strconv.Itoa(i) + "\n" + block.String())
	}
	return all.String()[:floodSize]
}

func caps(t *testing.T, box *harness.Sandbox) {
	result, all := box.Run(t, "sh", "-c", floodScript), flood()
	want(t, result.Stdout, all[:proto.DefaultMaxOutput])
	want(t, result.StdoutTail, all[floodSize-proto.TailSize:])
	want(t, fmt.Sprint(result.ExitStatus(), result.StdoutBytes, result.StderrBytes, result.Truncated), "0 50000000 0 true")
}

// A watchedWriter restarts a timer at each write.
type watchedWriter struct {
	io.Writer
	stalled *time.Timer
}

func (w watchedWriter) Write(p []byte) (int, error) {
	w.stalled.Reset(harness.WaitLimit)
	return w.Writer.Write(p)
}

func stream(t *testing.T, box *harness.Sandbox) {
	// An emulated guest can take minutes for all of it, so only a stall ends the wait.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stalled := time.AfterFunc(harness.WaitLimit, cancel)
	defer stalled.Stop()
	s := harness.Must(box.Stream(ctx, proto.ExecRequest{Argv: []string{"sh", "-c", floodScript}}))(t)
	defer s.Close()
	var stdout strings.Builder
	result, err := s.Copy(watchedWriter{&stdout, stalled}, io.Discard)
	if err != nil {
		t.Fatalf("the stream stopped after %d bytes: %v", stdout.Len(), err)
	}
	want(t, result.ExitStatus(), 0)
	want(t, stdout.String(), flood())
}

func session(t *testing.T, box *harness.Sandbox) {
	in := func(script string) *proto.Result { return box.Do(t, proto.ExecRequest{Session: "s", Script: script}) }
	in("cd /tmp; greet() { echo hi $1; }")
	want(t, in("false").ExitStatus(), 1)
	want(t, in(`greet "$PWD"`).Stdout, "hi /tmp\n")
}

func files(t *testing.T, box *harness.Sandbox) {
	content, at := bytes.Repeat([]byte("\x00\xff\r\nbinary"), 300_000), proto.FileQuery{Path: "dir/data.bin"}
	want(t, harness.Must(box.WriteFile(harness.Context(t), at, bytes.NewReader(content)))(t).Size, int64(len(content)))
	read := harness.Must(box.ReadFile(harness.Context(t), at))(t)
	defer read.Close()
	want(t, string(harness.Must(io.ReadAll(read))(t)), string(content))
}

func signals(t *testing.T, box *harness.Sandbox) {
	boot := harness.Must(box.Health(harness.Context(t)))(t).Boot
	box.Sh(t, "kill 1; kill -INT 1; kill -HUP 1")
	want(t, box.Sh(t, "echo alive"), "alive\n")
	want(t, harness.Must(box.Health(harness.Context(t)))(t).Boot, boot)
}

func oom(t *testing.T, box *harness.Sandbox) {
	result := box.Do(t, proto.ExecRequest{ID: "hog", Argv: []string{"tail", "/dev/zero"}})
	want(t, result.Outcome, proto.OutcomeOOMKilled)
	want(t, box.Run(t, "sh", "-c", "kill -9 $$").Outcome, proto.OutcomeSignaled)
	want(t, box.Info(t).Restarts, 0)
}

func history(t *testing.T, box *harness.Sandbox) {
	calls := harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t)
	for id, outcome := range map[string]proto.Outcome{"first": proto.OutcomeExited, "hog": proto.OutcomeOOMKilled} {
		if !slices.ContainsFunc(calls, func(c proto.Call) bool { return c.CommandID == id && c.Result != nil && c.Result.Outcome == outcome }) {
			t.Errorf("none of %d calls is %s with the outcome %s", len(calls), id, outcome)
		}
	}
}

func diagnose(t *testing.T, box *harness.Sandbox) { AwaitFinding(t, box, proto.CauseOOM, "hog") }

// AwaitFinding waits until the newest finding has the cause and, if one is given, the first suspect.
func AwaitFinding(t *testing.T, box *harness.Sandbox, cause proto.Cause, suspect string) proto.Finding {
	t.Helper()
	var newest proto.Finding
	harness.Eventually(t, "a finding of "+string(cause), func() error {
		diagnosis := harness.Must(box.Diagnose(harness.Context(t), proto.DiagnoseQuery{}))(t)
		if len(diagnosis.Findings) > 0 {
			newest = diagnosis.Findings[0]
		}
		if newest.Cause != cause || suspect != "" && (len(newest.Suspects) == 0 || newest.Suspects[0].ID != suspect) {
			return fmt.Errorf("the findings are %+v", diagnosis.Findings)
		}
		return nil
	})
	return newest
}

// stop also saves and restores the workspace while nothing runs.
func stop(t *testing.T, box *harness.Sandbox) {
	box.Sh(t, "echo saved > marker")
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{
		Argv: []string{"sh", "-c", "trap 'echo in order > left; exit' TERM; touch trapped; sleep 600 & wait"},
	}))(t)
	box.Sh(t, "until [ -e trapped ]; do sleep 0.05; done")
	harness.Must(box.Stop(harness.Context(t)))(t)
	want(t, box.Info(t).State, proto.StateStopped)

	backup := harness.Must(box.Backup(harness.Context(t)))(t)
	saved := harness.Must(io.ReadAll(backup))(t)
	harness.Check(t, backup.Close())
	harness.Must(box.Start(harness.Context(t)))(t)
	want(t, box.Sh(t, "cat marker left; echo changed > marker"), "saved\nin order\n")

	harness.Must(box.Stop(harness.Context(t)))(t)
	harness.Check(t, box.Restore(harness.Context(t), bytes.NewReader(saved)))
	harness.Must(box.Start(harness.Context(t)))(t)
	want(t, box.Sh(t, "cat marker"), "saved\n")
}
