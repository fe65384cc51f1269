package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A taskBox is a sandbox of a benchmark's image, with work in the directory that commands start in.
type taskBox struct {
	*harness.Sandbox
	sup *harness.Supervisor
}

// expectWork checks that the marker is there, and that the sandbox's user can still change it.
func (b taskBox) expectWork(t *testing.T, after string) {
	t.Helper()
	b.AwaitState(t, proto.StateRunning)
	if got := b.Run(t, "sh", "-c", "cat marker && touch marker new"); got.Stdout != "work\n" || got.ExitStatus() != 0 {
		t.Fatalf("after %q the work is gone: %+v", after, got)
	}
}

// followStatus runs the hint of a state.
func (b taskBox) followStatus(t *testing.T, state proto.State) {
	t.Helper()
	hint := b.AwaitState(t, state).Hint
	b.sup.Shell(t, hint).OK(t)
	b.expectWork(t, hint)
}

// followDiagnosis runs script, which must fail for the cause. After the hint, it must succeed.
func (b taskBox) followDiagnosis(t *testing.T, cause proto.Cause, action proto.Action, script string) {
	t.Helper()
	if result := b.Do(t, proto.ExecRequest{Script: script}); result.ExitStatus() == 0 {
		t.Fatalf("%q did not fail", script)
	}
	findings := harness.Must(b.Diagnose(harness.Context(t), proto.DiagnoseQuery{}))(t).Findings
	if len(findings) == 0 || findings[0].Cause != cause || findings[0].Step.Action != action {
		t.Fatalf("want %s, mended by %s; got %+v", cause, action, findings)
	}
	b.sup.Shell(t, findings[0].Next).OK(t)
	b.expectWork(t, findings[0].Next)
	b.Sh(t, script)
}

func TestEveryHintKeepsTheWorkInRealImages(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: "[lifecycle]\nbackoff = '1ms'\ncrash_limit = 2"})
	for name, image := range map[string]harness.Image{"SWE-bench": harness.SWEBench, "Terminal-Bench": harness.TerminalBench} {
		for _, workspace := range []string{"", proto.WorkspaceWorkDir} {
			t.Run(fmt.Sprintf("%s with workspace %q", name, workspace), func(t *testing.T) {
				t.Parallel()
				spec := proto.Spec{Workspace: workspace, Recover: proto.RecoverManual, Limits: proto.Limits{Memory: 96 << 20, PIDs: 96}}
				b := taskBox{sup.Create(t, image, spec), sup}
				b.Sh(t, "echo work > marker")
				inPlaceHints(t, b)
				rebuildHints(t, b)
				stateHints(t, b)
			})
		}
	}
}

func inPlaceHints(t *testing.T, b taskBox) {
	t.Helper()
	b.Do(t, proto.ExecRequest{Session: "dev", Script: "V=kept; sleep 600 &"})
	b.followDiagnosis(t, proto.CauseOOM, proto.ActionUpdate, `python3 -c 'b"x" * (120 << 20)'`)
	b.followDiagnosis(t, proto.CausePIDLimit, proto.ActionUpdate, `python3 -c '
import threading
barrier = threading.Barrier(111)
for _ in range(110):
    threading.Thread(target=barrier.wait, daemon=True).start()
barrier.wait()'`)
	if got := b.Do(t, proto.ExecRequest{Session: "dev", Script: "kill -0 $! && echo $V"}).Stdout; strings.TrimSpace(got) != "kept" {
		t.Errorf("the session or its job did not outlive the hints: %q", got)
	}
}

func rebuildHints(t *testing.T, b taskBox) {
	t.Helper()
	b.followDiagnosis(t, proto.CauseDiskFull, proto.ActionRebuild, `python3 -c '
import mmap, tempfile
file = tempfile.TemporaryFile(dir="/dev/shm")
file.truncate(100 << 20)
pages = mmap.mmap(file.fileno(), 0)
for offset in range(0, len(pages), 4096):
    pages[offset] = 1'`)
	b.Do(t, proto.ExecRequest{Script: "rm /lib/*-linux-gnu/libselinux.so*", User: "0"})
	b.followDiagnosis(t, proto.CauseSystemDamage, proto.ActionRebuild, "ls")
}

func stateHints(t *testing.T, b taskBox) {
	t.Helper()
	b.sup.Docker(t, "pause", b.Container(t))
	b.followStatus(t, proto.StatePaused)
	harness.Must(b.Stop(harness.Context(t)))(t)
	b.followStatus(t, proto.StateStopped)
	b.sup.Docker(t, "kill", b.Container(t))
	b.followStatus(t, proto.StateCrashed)

	if b.Sh(t, "id -un") == "dev\n" {
		t.Log("without its user, the container cannot start again")
		b.Do(t, proto.ExecRequest{Argv: []string{"rm", "/etc/passwd"}, User: "0"})
		harness.Must(b.Stop(harness.Context(t)))(t)
		_, err := b.Start(harness.Context(t))
		if failure, status := proto.ErrorOf(err), b.Info(t); err == nil || failure.Step == nil || status.Step == nil || fmt.Sprint(*failure.Step) != fmt.Sprint(*status.Step) {
			t.Fatalf("the start gave %+v, and the status hints at %+v", failure, status.Step)
		}
		b.followStatus(t, proto.StateFailed)
	}

	b.sup.Docker(t, "rm", "--force", b.Container(t))
	if status := b.AwaitState(t, proto.StateMissing); status.Spec.WorkspacePath() == status.WorkDir {
		b.followStatus(t, proto.StateMissing)
	} else if !strings.Contains(status.Hint, status.WorkDir) {
		t.Errorf("%s went with the container, and the hint does not say so: %q", status.WorkDir, status.Hint)
	} else {
		b.sup.Shell(t, status.Hint).OK(t)
	}
}
