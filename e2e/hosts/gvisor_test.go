package hosts

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestGVisor(t *testing.T) {
	t.Parallel()
	lab := startEngineLab(t, rig.GVisor, "[defaults]\nruntime = \"runsc\"\n")
	t.Run("the choice of runtime", lab.testRuntimeChoice)
	t.Run("timeouts end whole trees", lab.testTimeouts)
	t.Run("a session loses no command", lab.testSessionOfLateAgent)
	t.Run("a fork storm", lab.testForkStorm)
	t.Run("memory", lab.testMemory)
	t.Run("an update spares a workspace in memory", lab.testUpdateOfTmpfsWorkspace)
	t.Run("a command that kills the agent", lab.testKilledFromInside)
	lab.testFeatures(t, "Docker 26.", proto.NetworkProxy, "copies")
	t.Run("copies", lab.testCopies)
	t.Run("a reboot", lab.testReboot)
}

func (lab *engineLab) testRuntimeChoice(t *testing.T) {
	contains(t, lab.Create(t, harness.Busybox, proto.Spec{}).Sh(t, "dmesg"), "gVisor")
	lab.CLI(t, "create", "plain", "--image", lab.Image(t, harness.Busybox), "--network", "none", "--runtime", "runc").OK(t)
	same(t, lab.Sandbox(t, "plain").Sh(t, "uname -r"), lab.host.Sh(t, "uname -r"))

	lab.expectRefusal(t, proto.Spec{Runtime: "absent"}, proto.CodeUnsupported, "has only", "runsc")
	lab.expectRefusal(t, proto.Spec{Runtime: "runsc-plain"}, proto.CodeUnsupported, "add --host-uds=open and --overlay2=none")
	contains(t, lab.CLI(t, "doctor").Stdout, "runsc-plain", "add --host-uds=open and --overlay2=none")
}

func (lab *engineLab) testTimeouts(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{})
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"sleep", "700"}}))(t)
	for _, req := range []proto.ExecRequest{{}, {User: "1000"}, {Session: "s"}} {
		req.Script, req.Timeout = "(setsid env -i sleep 600 &); echo escaped; sleep 600", 3000
		result := box.Do(t, req)
		same(t, result.Outcome, proto.OutcomeTimedOut)
		contains(t, result.Stdout, "escaped")
		same(t, box.Sh(t, "ps -o args | grep '^sleep'"), "sleep 700\n")
	}
	same(t, box.Do(t, proto.ExecRequest{Session: "s", Script: "echo alive"}).Stdout, "alive\n")
}

// The slow prompt holds the shell at a line that it has read in part. The agent is stopped while the
// shell reports, as a busy host may stop it, so it wakes up due to ask about a command that has ended.
func (lab *engineLab) testSessionOfLateAgent(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{})
	in := func(script string) *proto.Result { return box.Do(t, proto.ExecRequest{Session: "s", Script: script}) }
	in("PS1='$(sleep 0.3)'")
	for i := range 5 {
		in("sleep 0.03; kill -STOP 1; (sleep 0.2; kill -CONT 1) &")
		if got := in("echo ran; false"); got.Stdout != "ran\n" || got.ExitStatus() != 1 || got.Session.Fresh {
			t.Fatalf("round %d gave %q, status %d, %+v", i, got.Stdout, got.ExitStatus(), got.Session)
		}
	}
}

func (lab *engineLab) testForkStorm(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{PIDs: 64}})
	const sleepers = "for i in $(seq 100); do sleep 600 & done"
	result := box.Do(t, proto.ExecRequest{ID: "sleepers", Argv: []string{"sh", "-c", sleepers}})
	if !slices.Contains(result.LimitsHit, proto.LimitPIDs) || result.Fault != proto.FaultWorkload {
		t.Errorf("too many processes gave %+v", result)
	}
	anydriver.AwaitFinding(t, box, proto.CausePIDLimit, "sleepers")
	lab.CLI(t, "kill", box.Name(), "sleepers").OK(t)

	bomb := box.Do(t, proto.ExecRequest{Argv: []string{"sh", "-c", "f() { f | f & }; f; exec sleep 600"}, Timeout: 5000})
	same(t, bomb.Fault, proto.FaultWorkload)
	box.Sh(t, "true")

	lab.update(t, box, proto.Limits{PIDs: 200})
	box.Sh(t, sleepers)
	status := box.Info(t)
	same(t, status.Restarts, 0)
	same(t, status.Resources.PIDs, 200)
	harness.Must(box.Delete(harness.Context(t)))(t)
}

func (lab *engineLab) testMemory(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{Memory: 96 << 20}})
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"sleep", "700"}}))(t)
	// It holds the memory for a while, since the agent only sees what is there when it looks.
	const hog = "dd if=/dev/zero bs=160M count=1 | { sleep 2; cat > /dev/null; }"
	for range 3 {
		result := box.Do(t, proto.ExecRequest{Argv: []string{"sh", "-c", "set -o pipefail; " + hog}})
		same(t, result.Outcome, proto.OutcomeOOMKilled)
		contains(t, result.Message, "at its limit of 96 MiB")
	}
	same(t, box.Sh(t, "ps -o args | grep '^sleep'"), "sleep 700\n")

	contains(t, anydriver.AwaitFinding(t, box, proto.CauseOOM, "").Next, "--memory")
	lab.update(t, box, proto.Limits{Memory: 256 << 20})
	box.Sh(t, "set -o pipefail; "+hog)
	same(t, box.Info(t).Restarts, 0)
}

// testCopies leaves out pipes and holes. gVisor keeps a named pipe in its own memory, and the containerd store's archives fill holes in.
func (lab *engineLab) testCopies(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Storage: proto.StorageEphemeral})
	const look, want = "stat -c '%n %u:%g %h' *; cat link", "file 7:8 2\nhard 7:8 2\nlink 0:0 1\nsaved\n"
	box.Sh(t, "echo saved > file; chown 7:8 file; ln file hard; ln -s file link")
	backup := filepath.Join(harness.Dir(t), "backup.tar")
	lab.CLI(t, "backup", box.Name(), backup).OK(t)
	box.Sh(t, "rm hard; echo changed > file")
	lab.CLI(t, "restore", "--yes", box.Name(), backup).OK(t)
	same(t, box.Sh(t, look), want)
	harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
	same(t, box.Sh(t, look), want)
}

// update follows the hint of the refusal, since this runsc cannot change a sandbox that runs.
func (lab *engineLab) update(t *testing.T, box *harness.Sandbox, limits proto.Limits) {
	t.Helper()
	_, err := box.Update(harness.Context(t), proto.UpdateRequest{Limits: limits})
	if !errors.Is(err, proto.CodeUnsupported) {
		t.Fatalf("an update gave %v", err)
	}
	lab.Shell(t, hint.Line(*proto.ErrorOf(err).Step)).OK(t)
}

// A stop, which the refusal otherwise advises, would empty this workspace.
func (lab *engineLab) testUpdateOfTmpfsWorkspace(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 8 << 20}}})
	box.Sh(t, "echo kept > file")
	lab.update(t, box, proto.Limits{PIDs: 200})
	same(t, box.Sh(t, "cat file"), "kept\n")
	same(t, box.Info(t).Spec.Limits.PIDs, 200)
}

// gVisor does not shield PID 1 from SIGKILL, as Linux does.
func (lab *engineLab) testKilledFromInside(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{})
	box.Sh(t, "echo kept > file")
	_, _ = box.Exec(harness.Context(t), proto.ExecRequest{ID: "killer", Argv: []string{"sh", "-c", "kill -9 1; sleep 600"}}) // It is lost with its sandbox.
	box.Await(t, "a restart", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts == 1 })
	same(t, box.Sh(t, "cat file"), "kept\n")
	same(t, anydriver.AwaitFinding(t, box, proto.CauseAgentCrashed, "killer").Fault, proto.FaultWorkload)
}
