package plan

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var killed = driver.End{ExitCode: 137, Signal: 9}

func (w *world) expect(got []Action, want ...Action) {
	w.t.Helper()
	if !slices.Equal(got, want) {
		w.fatalf("steps = %v, want %v", got, want)
	}
}

func (w *world) expectState(state proto.State, code proto.ReasonCode) {
	w.t.Helper()
	got := w.status()
	if got.State != state || (got.Reason == nil) != (code == "") || got.Reason != nil && got.Reason.Code != code {
		w.fatalf("it is %s (%v), want %s (%s)", got.State, got.Reason, state, code)
	}
}

func (w *world) addBackup(id string, age time.Duration) {
	w.containers = append(w.containers, &modelContainer{Container: driver.Container{
		Ref: driver.Ref{Sandbox: "box", ID: id}, State: driver.Exited, ParkedAt: w.now.Add(-age),
	}})
}

func TestRecoveryTable(t *testing.T) {
	for name, row := range map[string]struct {
		fault func(w *world, c *modelContainer)
		steps []Action
		via   proto.Recovery
	}{
		"paused":  {func(_ *world, c *modelContainer) { c.State = driver.Paused }, []Action{Unpause, Confirm}, proto.RecoveryUnpaused},
		"stopped": {func(w *world, c *modelContainer) { w.end(c, killed) }, []Action{Start, Confirm}, proto.RecoveryStarted},
		"only backups": {func(w *world, c *modelContainer) {
			w.end(c, killed)
			c.ParkedAt = w.now
			w.addBackup("older", time.Hour)
		}, []Action{Unpark, Start, Confirm}, proto.RecoveryRestoredBackup},
		"stopped and a backup": {func(w *world, c *modelContainer) {
			w.end(c, killed)
			w.addBackup("backup", 0)
		}, []Action{Start, Confirm}, proto.RecoveryStarted},
		"hung": {func(_ *world, c *modelContainer) { c.agent = Hung }, []Action{Kill, Start, Confirm}, proto.RecoveryStarted},
	} {
		for _, mode := range []proto.Recover{proto.RecoverAuto, proto.RecoverManual} {
			t.Run(name+" "+string(mode), func(t *testing.T) {
				w := newWorld(t, proto.Spec{Recover: mode}, testPolicy)
				original := w.primary()
				row.fault(w, original)
				count := len(w.containers)
				steps := w.settle()
				if mode == proto.RecoverManual {
					w.expect(steps)
					steps = w.mustDo(Request{Kind: proto.OpStart})
				}
				w.expect(steps, row.steps...)
				w.expectState(proto.StateRunning, "")
				if w.record.RecoveredVia != row.via || w.primary() != original || len(w.containers) != count {
					w.fatalf("want the original back via %s, and no container removed", row.via)
				}
			})
		}
	}
}

func TestNothingIsDoneAboutWhatCannotBeSeen(t *testing.T) {
	w := newWorld(t, proto.Spec{}, testPolicy)
	w.down = true
	w.expect(w.settle())
	w.expectState(proto.StateUnknown, proto.ReasonEngineUnreachable)
	w.down = false
	w.expect(w.settle())
	w.expectState(proto.StateRunning, "")

	w.remove(w.primary())
	w.expect(w.settle())
	w.expectState(proto.StateMissing, proto.ReasonRemovedExternally)
}

func TestCrashesBackOffAndEndInQuarantine(t *testing.T) {
	w := newWorld(t, proto.Spec{}, testPolicy)
	crash := func() time.Duration {
		w.end(w.primary(), killed)
		before := w.now
		w.settle()
		return w.now.Sub(before).Round(time.Second)
	}
	for _, want := range []time.Duration{0, time.Second, 2 * time.Second} {
		if got := crash(); got != want {
			t.Fatalf("a restart came after %s, want %s", got, want)
		}
	}
	w.now = w.now.Add(testPolicy.StableAfter)
	if got := crash(); got != 0 {
		t.Fatalf("after a stable run, a restart came after %s", got)
	}
	for range 10 {
		w.reboot()
		w.settle()
	}
	w.expectState(proto.StateRunning, "")
	for range testPolicy.CrashLimit - 1 {
		crash()
	}
	w.expectState(proto.StateQuarantined, proto.ReasonCrashLoop)
	w.reboot()
	w.expect(w.settle())
}

func TestAPauseFromOutsideLastsForItsGrace(t *testing.T) {
	w := newWorld(t, proto.Spec{}, testPolicy)
	w.primary().State = driver.Paused
	if step := w.pass(false); step.Action != Wait || step.At.Sub(w.now) != testPolicy.PauseGrace {
		t.Fatalf("step = %+v, want to wait for the grace", step)
	}
	w.expectState(proto.StatePaused, proto.ReasonPausedExternally)
}

func TestEndsAreToldApart(t *testing.T) {
	for end, want := range map[driver.End]proto.ReasonCode{
		{ExitCode: 137, Signal: 9}:                                 proto.ReasonKilledExternally,
		{ExitCode: 137, Signal: 9, OOM: true}:                      proto.ReasonKilledExternally,
		{ExitCode: 137}:                                            proto.ReasonKilledExternally,
		{ExitCode: 137, OOM: true}:                                 proto.ReasonOOM,
		{ExitCode: 2, OOM: true}:                                   proto.ReasonAgentCrashed,
		{ExitCode: 2, Signal: 15}:                                  proto.ReasonAgentCrashed,
		{ExitCode: 0, Signal: 37}:                                  proto.ReasonStoppedExternally,
		{ExitCode: 0}:                                              proto.ReasonStoppedExternally,
		{ExitCode: 0, Unasked: true}:                               proto.ReasonAgentCrashed,
		{ExitCode: 137, Stopped: true}:                             proto.ReasonStoppedExternally,
		{ExitCode: 0, Stopped: true, EngineRestarted: true}:        proto.ReasonEngineRestart,
		{ExitCode: 255, EngineRestarted: true}:                     proto.ReasonEngineRestart,
		{ExitCode: 255, EngineRestarted: true, HostRebooted: true}: proto.ReasonHostReboot,
		{ExitCode: -1, Preempted: true}:                            proto.ReasonPreempted,
		{ExitCode: -1}:                                             proto.ReasonUnknown,
	} {
		w := newWorld(t, proto.Spec{}, testPolicy)
		w.end(w.primary(), end)
		if got := w.record.Notice(w.facts()); got == nil || got.Reason.Code != want || got.Exit.Code != end.ExitCode {
			t.Errorf("%+v gave %+v, want %s", end, got, want)
		}
	}
}

func TestRebuildOrder(t *testing.T) {
	rebuild := Request{Kind: proto.OpRebuild, Rebuild: proto.RebuildRequest{Image: "new"}}
	w := newWorld(t, proto.Spec{}, testPolicy)
	w.expect(w.mustDo(rebuild), FetchImage, Stop, Park, Create, Start, Confirm, Remove, FinishRebuild)

	w = newWorld(t, proto.Spec{Storage: proto.StorageEphemeral}, testPolicy)
	w.breaks = SaveWorkspace
	w.expect(w.do(rebuild), FetchImage, Stop, SaveWorkspace, SaveWorkspace, SaveWorkspace, FinishRollBack, Start, Confirm)
	if !errors.Is(w.failure, proto.CodeBackupFailed) || w.record.Spec.Image == "new" {
		w.fatalf("a failed backup gave %v", w.failure)
	}
	w.breaks = ""
	w.expect(w.mustDo(rebuild), FetchImage, Stop, SaveWorkspace, Park, Create, RestoreWorkspace, Start, Confirm, Remove, FinishRebuild)

	w.breaks, rebuild.Rebuild.Force = SaveWorkspace, true
	w.expect(w.mustDo(rebuild), FetchImage, Stop, SaveWorkspace, SaveWorkspace, SaveWorkspace, Park, Create, Start, Confirm, Remove, FinishRebuild)
}

func TestARollBackOfTheFirstContainerLeavesNothingMissing(t *testing.T) {
	for _, storage := range []proto.Storage{proto.StorageEphemeral, proto.StoragePersistent} {
		for _, kind := range []proto.OperationKind{proto.OpRebuild, proto.OpReset} {
			for _, failing := range []Action{Start, Confirm} {
				// The engine was lost before the create made a container.
				w := &world{t: t, policy: testPolicy, now: time.Unix(1e9, 0), record: Record{Spec: proto.Spec{Name: "box", Storage: storage}, Goal: Stopped}}
				w.record.Resume(w.policy, w.now)
				w.breaks = failing
				if w.do(Request{Kind: kind, Reset: &proto.Origin{SnapshotID: "snap"}}); w.failure == nil || w.status().State != proto.StateStopped {
					w.fatalf("a %s whose %s failed gave %v, and left it %s", kind, failing, w.failure, w.status().State)
				}
				w.breaks = ""
				w.expect(w.mustDo(Request{Kind: proto.OpStart}), Create, Start, Confirm)
			}
		}
	}
}

func TestAStartThatMakesNoProgressFails(t *testing.T) {
	w := newWorld(t, proto.Spec{}, testPolicy)
	w.mustDo(Request{Kind: proto.OpStop})
	w.begin(Request{Kind: proto.OpStart})
	w.pass(false)
	c := w.primary()
	c.State = driver.Pending
	for _, stage := range []string{"scheduling", "preparing", "pulling"} {
		c.Waiting = proto.Reason{Code: proto.ReasonStarting, Message: stage}
		w.pass(false)
		w.expectState(proto.StatePending, proto.ReasonStarting)
		w.now = w.now.Add(testPolicy.PendingDeadline * 2 / 3)
	}
	// A kubelet goes back and forth between these two for ever.
	for i := 0; i < 10 && w.request != nil; i++ {
		c.Waiting = proto.Reason{Code: []proto.ReasonCode{proto.ReasonStarting, proto.ReasonPullFailed}[i%2], Message: "no such image"}
		w.pass(false)
		w.now = w.now.Add(testPolicy.PendingDeadline / 3)
	}
	w.expectState(proto.StateFailed, proto.ReasonPullFailed)
	if !errors.Is(w.failure, proto.CodeDeadline) || !strings.Contains(w.failure.Message, "no such image") {
		t.Fatalf("the start failed with %v", w.failure)
	}
	c.State, c.agent = driver.Running, Answering
	w.settle()
	w.expectState(proto.StateRunning, "")
}

func TestTheHintWorksForAContainerThatTheEngineWedged(t *testing.T) {
	for _, mode := range []proto.Recover{proto.RecoverAuto, proto.RecoverManual} {
		w := newWorld(t, proto.Spec{Storage: proto.StorageEphemeral, Recover: mode}, testPolicy)
		w.end(w.primary(), killed)
		if w.primary().wedged = true; mode == proto.RecoverManual {
			w.do(Request{Kind: proto.OpStart})
		}
		w.settle()
		w.followHint(w.status())
	}
}

func TestExpiry(t *testing.T) {
	w := newWorld(t, proto.Spec{TTL: proto.MillisOf(time.Hour), IdleTimeout: proto.MillisOf(time.Minute)}, testPolicy)
	r, start := &w.record, w.now
	expired := func(lastActive, checked, now time.Duration) bool {
		_, expired := r.Expired(Activity{Last: start.Add(lastActive), Checked: start.Add(checked)}, start.Add(now))
		return expired
	}
	if expired(0, 0, 2*time.Minute) {
		t.Error("it was idle on the word of an old probe")
	}
	if !expired(0, time.Minute, time.Minute) || !expired(time.Hour, 0, time.Hour) {
		t.Error("it outlived a deadline")
	}
	if err := r.Extend(time.Hour, Activity{Last: start}, w.facts()); err != nil || expired(0, time.Hour, time.Hour) {
		t.Errorf("an extension did not move both deadlines: %v", err)
	}
	w.mustDo(Request{Kind: proto.OpStop})
	if expired(0, 9*time.Hour, 9*time.Hour) {
		t.Error("a stopped sandbox expired, with nothing left to do about it")
	}
}

func TestDeleteAfterCountsFromTheStop(t *testing.T) {
	w := newWorld(t, proto.Spec{DeleteAfter: proto.MillisOf(time.Hour)}, testPolicy)
	deletedAfter := func(d time.Duration) bool {
		w.now = w.now.Add(d)
		req, expired := w.record.Expired(Activity{}, w.now)
		return expired && req.Kind == proto.OpDelete
	}
	stop := func() { w.mustDo(Request{Kind: proto.OpStop}) }
	stop()
	w.mustDo(Request{Kind: proto.OpStart})
	if deletedAfter(2 * time.Hour) {
		t.Error("it is deleted while it runs")
	}
	if stop(); deletedAfter(50 * time.Minute) {
		t.Error("an earlier stop counts")
	}
	if stop(); !deletedAfter(11 * time.Minute) {
		t.Error("it outlives its time, or a second stop starts that again")
	}
	if err := w.record.Extend(time.Hour, Activity{}, w.facts()); err != nil || deletedAfter(59*time.Minute) || !deletedAfter(time.Minute) {
		t.Errorf("an extension did not move it by an hour: %v", err)
	}
}

func TestAStopForDiskUseLeadsToNoDelete(t *testing.T) {
	w := newWorld(t, proto.Spec{DeleteAfter: proto.MillisOf(time.Hour)}, testPolicy)
	deleted := func() bool {
		_, expired := w.record.Expired(Activity{}, w.now.Add(2*time.Hour))
		return expired
	}
	w.mustDo(Request{Kind: proto.OpStop})
	w.mustDo(Request{Kind: proto.OpStart})
	req, _ := w.record.HaltForDisk(proto.Reason{Code: proto.ReasonDiskPressure})
	if w.mustDo(req); w.status().State != proto.StateStopped || deleted() {
		t.Errorf("it is %s, and is to be deleted at %s", w.status().State, w.record.DeleteAt)
	}
	if w.mustDo(Request{Kind: proto.OpStop}); !deleted() {
		t.Error("a stop that was asked for afterwards does not count")
	}
}
