package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

func TestQueueKeepsItsOrderThroughACrash(t *testing.T) {
	scripted(t, func(s *script) {
		ctx, box := s.Context(), s.create(proto.Spec{Name: "a"})
		release := s.stall(fake.Step{Call: "Stop", Sandbox: "a"})
		queued := []*proto.Operation{
			must(box.Stop(ctx, client.NoWait()))(s.T), must(box.Start(ctx, client.NoWait()))(s.T), must(box.Pause(ctx, client.NoWait()))(s.T),
		}
		time.Sleep(time.Second)
		s.restart()
		time.Sleep(time.Second)
		release()
		for _, op := range queued {
			want(s, string(op.Kind), must(s.client.Operation(ctx, op.ID, time.Minute))(s.T).State, proto.OpSucceeded)
		}
		want(s, "the state", s.status(box).State, proto.StatePaused)
		want(s, "starts", len(s.times(fake.Step{Call: "Start", Sandbox: "a"})), 2)
	})
}

func TestQueueBoundsCreatesAndLetsOtherWorkPast(t *testing.T) {
	scripted(t, func(s *script) {
		ctx, workers := s.Context(), sandbox.DefaultConfig().Workers
		box, pull := s.create(proto.Spec{Name: "a"}), fake.Step{Call: "Pull"}
		release := s.stall(pull)
		var last *proto.Operation
		for i := range workers + 1 {
			last = must(s.client.Create(ctx, proto.Spec{Name: fmt.Sprint("slow", i), Image: fake.RemoteImage}, client.NoWait()))(s.T)
			time.Sleep(10 * time.Millisecond)
		}
		want(s, "the create past the bound", must(s.client.Operation(ctx, last.ID, time.Second))(s.T).State, proto.OpQueued)
		want(s, "pulls under way", len(s.times(pull)), workers)

		s.engine.Kill("a")
		s.await(box, time.Second, restarted(1))
		s.within(time.Second, box.Stop)
		// A delete interrupts a pull, and so frees a worker.
		s.within(time.Second, s.client.Sandbox("slow0").Delete)
		want(s, "the create past the bound, after a delete", must(s.client.Operation(ctx, last.ID, time.Second))(s.T).State, proto.OpRunning)
		release()
		want(s, "that create in the end", must(s.client.Operation(ctx, last.ID, time.Second))(s.T).State, proto.OpSucceeded)
	})
}

func TestQueueTakesStopAndDeleteOnAFullDisk(t *testing.T) {
	scripted(t, func(s *script) {
		a, b := s.create(proto.Spec{Name: "a"}), s.create(proto.Spec{Name: "b"})
		s.stop()
		s.restart()
		s.await(a, time.Second, inState(proto.StateRunning))
		// Whatever fills the disk also takes the room that each of them frees.
		s.fillDisk()
		s.within(10*time.Second, a.Stop)
		s.fillDisk()
		s.within(10*time.Second, b.Delete)
		want(s, "what the engine has of the deleted one", s.engine.State()["b"].Empty(), true)
	})
}
