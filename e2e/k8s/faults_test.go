package k8s

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// wantBack waits for a sandbox to return in a new pod, with its workspace.
func wantBack(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	status := box.Await(t, "a recovery", func(b *proto.Sandbox) bool { return b.State == proto.StateRunning && b.Restarts == 1 })
	want(t, "recovered via", status.RecoveredVia, proto.RecoveryRecreated)
	want(t, "marker", box.Sh(t, "cat marker"), "kept\n")
}

func wantPreempted(t *testing.T, box *harness.Sandbox, says string) {
	t.Helper()
	wantBack(t, box)
	events := harness.Must(box.Events(harness.Context(t), proto.TimelineQuery{Kinds: []string{string(proto.EventPreempted)}}))(t)
	if len(events) != 1 || events[0].Reason.Code != proto.ReasonPreempted {
		t.Fatalf("want one preemption, got %+v", events)
	}
	wantText(t, events[0].Reason.Message, says)
}

func (s scene) podDeletion(t *testing.T) {
	box := s.create(t, proto.Spec{})
	// An old kill for memory stays in the pod's status, and must not be blamed.
	want(t, "outcome", box.Run(t, "dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1").Outcome, proto.OutcomeOOMKilled)
	s.kubectl(t, "delete", "pod", box.Container(t), "--wait=false")
	wantPreempted(t, box, "deleted")
	anydriver.AwaitFinding(t, box, proto.CausePreempted, "")
}

// eviction uses the call that `kubectl drain` makes.
func (s scene) eviction(t *testing.T) {
	box := s.create(t, proto.Spec{})
	pod := box.Container(t)
	request := s.write(t, "eviction.json", fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, pod))
	s.kubectl(t, "create", "--raw", "/api/v1/namespaces/bulkhead/pods/"+pod+"/eviction", "-f", request)
	wantPreempted(t, box, "evicted")
	anydriver.AwaitFinding(t, box, proto.CausePreempted, "")
}

func (s scene) kubeletEviction(t *testing.T) {
	box := s.create(t, proto.Spec{Limits: proto.Limits{Disk: 32 << 20}})
	want(t, "enforcement", box.Info(t).Resources.DiskEnforcement, proto.DiskEviction)
	box.Sh(t, "dd if=/dev/zero of=/tmp/big bs=1M count=48")
	wantPreempted(t, box, "ephemeral")
}

// wholeContainerOOM has the kernel kill the agent for a command's hunger, as it does
// where memory.oom.group is set. Only cgroup v2 has that file, so the agent is made the
// first victim instead. The kubelet reports both cases alike.
func (s scene) wholeContainerOOM(t *testing.T) {
	box := s.create(t, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: "/memory", Size: 1 << 30}}})
	s.Sh(t, fmt.Sprintf(`for p in /proc/[0-9]*; do
		if [ "$(cat $p/comm)" = bulkhead-agent ] && grep -q %s $p/cmdline; then echo 1000 > $p/oom_score_adj; fi
	done 2>/dev/null`, box.Name()))
	box.Sh(t, "echo innocent")
	hog := box.Do(t, proto.ExecRequest{ID: "hog", Argv: []string{"dd", "if=/dev/zero", "of=/memory/file", "bs=64k"}})
	want(t, "outcome", hog.Outcome, proto.OutcomeLost)
	wantBack(t, box)
	wantText(t, anydriver.AwaitFinding(t, box, proto.CauseOOM, "hog").Next, "--memory")
}

// startWaiter starts a command that lasts until finish is called, which checks that nothing disturbed it.
func startWaiter(t *testing.T, box *harness.Sandbox) (finish func()) {
	script := "until [ -e go ]; do sleep 0.1; done; cat marker"
	command := harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"sh", "-c", script}}))(t)
	return func() {
		t.Helper()
		want(t, "restarts", box.AwaitState(t, proto.StateRunning).Restarts, 0)
		box.Sh(t, "touch go")
		want(t, "the command's output", harness.Must(box.Wait(harness.Context(t), command.ID))(t).Stdout, "kept\n")
	}
}

func (s scene) replacedSupervisor(t *testing.T) {
	box := s.create(t, proto.Spec{})
	finish := startWaiter(t, box)
	s.kubectl(t, "delete", "pod", supervisorPod)
	s.awaitSupervisorPod(t)
	finish()
	calls := harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t)
	if !slices.ContainsFunc(calls, func(c proto.Call) bool { return c.Route == proto.RouteDetach.Name }) {
		t.Errorf("the history from before is gone: %+v", calls)
	}
}

func (s scene) supervisorRestart(t *testing.T) {
	busy, deleted := s.create(t, proto.Spec{}), s.create(t, proto.Spec{})
	finish, pod := startWaiter(t, busy), deleted.Container(t)
	s.sup.Kill()
	s.kubectl(t, "delete", "pod", pod)
	s.sup.Start(t)
	finish()
	wantPreempted(t, deleted, "deleted")
}

func (s scene) lostStore(t *testing.T) {
	busy, stopped := s.create(t, proto.Spec{}), s.create(t, proto.Spec{Env: map[string]string{"KEY": "value"}})
	finish, id := startWaiter(t, busy), busy.Info(t).ID
	harness.Must(stopped.Stop(harness.Context(t)))(t)
	s.loseStore(t, func() {})

	finish()
	want(t, "id", busy.Info(t).ID, id)
	want(t, "recovered via", busy.Info(t).RecoveredVia, proto.RecoveryAdopted)
	stopped.AwaitState(t, proto.StateStopped)
	harness.Must(stopped.Start(harness.Context(t)))(t)
	want(t, "marker and environment", stopped.Sh(t, "cat marker; echo $KEY"), "kept\nvalue\n")
}

func (s scene) outage(t *testing.T) {
	box := s.create(t, proto.Spec{})
	finish := startWaiter(t, box)
	s.apiServer.Kill()
	status := box.AwaitState(t, proto.StateUnknown)
	want(t, "reason", status.StateReason.Code, proto.ReasonEngineUnreachable)
	if _, err := box.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"true"}}); !errors.Is(err, proto.CodeEngineUnreachable) {
		t.Errorf("exec during the outage: %v", err)
	}
	s.startAPIServer(t)
	finish()
}
