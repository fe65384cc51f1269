package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

func TestLoopBacksOffAndThenQuarantines(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		for i, backoff := range []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second} {
			killed := time.Now()
			s.engine.Kill("a")
			s.await(box, backoff+time.Second, restarted(i+1))
			want(s, "the wait before a start", s.times(fake.Step{Call: "Start", Sandbox: "a"})[i+1].Sub(killed).Round(time.Second), backoff)
		}
		s.engine.Kill("a")
		s.await(box, time.Second, inState(proto.StateQuarantined))
		s.restart()
		time.Sleep(time.Minute)
		want(s, "the state under the next supervisor", s.status(box).State, proto.StateQuarantined)
		s.within(time.Second, box.Start)
		want(s, "the workspace", s.sh(box, "cat kept"), "kept\n")
	})
}

func TestLoopRecoversWithoutTheEnginesEvent(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.at(fake.Step{Call: "Event", Sandbox: "a"}, func(context.Context) error { return fake.ErrDown })
		s.engine.Kill("a")
		s.await(box, 40*time.Second, restarted(1))
	})
}

func TestLoopDoesNothingWhileTheEngineIsAway(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.engine.Down()
		s.await(box, time.Second, inState(proto.StateUnknown))
		time.Sleep(3 * time.Minute)
		want(s, "a call meanwhile", s.sh(box, "cat kept"), "kept\n")
		want(s, "starts", len(s.times(fake.Step{Call: "Start", Sandbox: "a"})), 1)
		s.engine.Up(false)
		s.await(box, time.Second, restarted(1))
	})
}

func TestLoopKeepsEachWantedStateThroughAReboot(t *testing.T) {
	scripted(t, func(s *script) {
		running, paused, stopped := s.create(proto.Spec{Name: "a"}), s.create(proto.Spec{Name: "b"}), s.create(proto.Spec{Name: "c"})
		s.within(time.Second, paused.Pause)
		s.within(time.Second, stopped.Stop)
		s.crash()
		s.engine.Reboot()
		s.restart()
		s.await(running, time.Second, restarted(1))
		s.await(paused, time.Second, inState(proto.StatePaused))
		want(s, "the stopped one", s.status(stopped).State, proto.StateStopped)
	})
}

// An ephemeral workspace has no other copy, so its rebuild has the most to lose.
func TestLoopKeepsTheWorkspaceWhereverARebuildIsCut(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a", Storage: proto.StorageEphemeral})
		for _, call := range []string{"Stop", "ReadArchive", "Park", "Create", "WriteArchive", "Start", "Remove"} {
			var op *proto.Operation
			s.crashAt(fake.Step{Call: call, Sandbox: "a", Done: true}, func() { op, _ = box.Rebuild(s.Context(), proto.RebuildRequest{}, client.NoWait()) })
			// Only a rebuild whose new container had answered is finished. Any other is rolled back.
			op = must(s.client.Operation(s.Context(), op.ID, time.Minute))(s.T)
			want(s, fmt.Sprintf("the rebuild that was cut after %s succeeded (%v)", call, op.Error), op.State == proto.OpSucceeded, call == "Remove")
			want(s, "the workspace after "+call, s.sh(box, "cat kept"), "kept\n")
			want(s, "backup containers after "+call, len(s.engine.State()["a"].Backups), 0)
		}
	})
}

func TestLoopKeepsAWorkspaceInMemoryWhenAStopOutlivesItsSupervisor(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a", Storage: proto.StorageEphemeral, Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 1 << 20}}})
		s.crashAheadOf(fake.Step{Call: "Stop", Sandbox: "a"}, func() {
			must(box.Rebuild(s.Context(), proto.RebuildRequest{}, client.NoWait()))(s.T)
		})
		time.Sleep(time.Minute)
		want(s, "the workspace", s.sh(box, "cat kept"), "kept\n")
	})
}

func TestLoopKeepsTheLaterLimitWhenAnUpdateOutlivesItsSupervisor(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.crashAheadOf(fake.Step{Call: "Update", Sandbox: "a"}, func() {
			_, _ = box.Update(s.Context(), proto.UpdateRequest{Limits: proto.Limits{CPUs: 0.1}}, client.NoWait()) // The crash may cut it off.
		})
		time.Sleep(time.Millisecond) // The client drops its connection to the supervisor that crashed.
		must(box.Update(s.Context(), proto.UpdateRequest{Limits: proto.Limits{CPUs: 0.2}}))(s.T)
		time.Sleep(time.Minute)
		want(s, "the CPU limit", s.status(box).Spec.Limits.CPUs, 0.2)
	})
}

func TestLoopLosesNoWriteThatEndsDuringARebuild(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a", Storage: proto.StorageEphemeral})
		s.at(fake.Step{Call: "ReadArchive", Sandbox: "a", Done: true}, func(ctx context.Context) error { return sleep(ctx, 3*time.Second) })
		time.AfterFunc(time.Second, func() { _, _ = box.Rebuild(s.Context(), proto.RebuildRequest{}) })
		result := must(box.Exec(s.Context(), proto.ExecRequest{Script: "sleep 2; echo late > late"}))(s.T)
		time.Sleep(time.Minute)
		want(s, "the container was replaced", len(s.times(fake.Step{Call: "Create", Sandbox: "a"})), 2)
		want(s, "the file is there, as its command's outcome says", s.sh(box, "cat late") == "late\n", result.Outcome == proto.OutcomeExited)
	})
}
