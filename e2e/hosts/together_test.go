package hosts

import (
	"fmt"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// testTogether follows a task with rules and a moved workspace through a fork, an update, a pool and a reset.
func (lab *engineLab) testTogether(t *testing.T) {
	const look, prepared = "cat /testbed/file; wget -qO- http://mirror.example.com/; ! wget -qO- http://other.example.com/", "prepared\nhello"
	ctx, state := harness.Context(t), harness.Name("state")
	task := lab.Create(t, harness.Busybox, proto.Spec{Workspace: "/testbed", Allow: []string{"mirror.example.com"}})
	task.Sh(t, "echo prepared > /testbed/file")
	harness.Must(task.Snapshot(ctx, state))(t)

	fork := lab.Sandbox(t, harness.Must(task.Fork(ctx, proto.ForkRequest{}))(t)[0].Name)
	same(t, fork.Sh(t, look), prepared)
	fork.Sh(t, "echo patched > /testbed/patch")
	lab.setMemory(t, fork, 300<<20)
	same(t, fork.Info(t).Resources.Memory, 300<<20)
	same(t, fork.Sh(t, "cat /testbed/patch; "+look), "patched\n"+prepared)

	lab.CLI(t, "pool", "create", state, "--size", "1", "--from", state).OK(t)
	taken := lab.Sandbox(t, harness.Must(lab.Client.Take(ctx, state, proto.TakeRequest{}))(t).Name)
	harness.Must(lab.Client.DeletePool(ctx, state))(t)
	same(t, taken.Sh(t, look), prepared)
	same(t, taken.Info(t).Spec.Runtime, task.Info(t).Spec.Runtime)

	task.Sh(t, "echo spoiled > /testbed/file")
	harness.Must(task.Reset(harness.Context(t), state))(t)
	same(t, task.Sh(t, look), prepared)
	lab.CLI(t, "rm", "--yes", task.Name(), fork.Name(), taken.Name()).OK(t)
}

func (lab *engineLab) testE2BReplay(t *testing.T) {
	made := harness.CallE2B[struct{ SandboxID string }](t, lab.Supervisor, "POST", "/sandboxes", fmt.Sprintf(`{"templateID":%q}`, lab.Image(t, harness.Busybox)))
	box := lab.Sandbox(t, made.SandboxID)
	box.Do(t, proto.ExecRequest{User: "user", Login: true, Script: "whoami > file"})
	replay := harness.Must(box.Replay(harness.Context(t), proto.ReplayQuery{}))(t)
	same(t, replay.FirstDifference, nil)
	same(t, lab.Sandbox(t, replay.Sandbox).Sh(t, "cat /home/user/file"), "user\n")
	lab.CLI(t, "rm", "--yes", box.Name(), replay.Sandbox).OK(t)
}
