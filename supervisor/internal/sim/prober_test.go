package sim

import (
	"context"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

func TestProberRestartsAHungAgentAfterItsGrace(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.engine.HangAgent("a")
		time.Sleep(14 * time.Second)
		want(s, "health after 14 seconds", s.status(box).Health, proto.Healthy)
		s.await(box, 8*time.Second, func(status *proto.Sandbox) bool { return status.Health == proto.Unresponsive })
		time.Sleep(25 * time.Second)
		want(s, "restarts within the grace", s.status(box).Restarts, 0)
		s.await(box, 10*time.Second, restarted(1))
	})
}

func TestProberAsksAnIdleAgentOnceAMinuteAndNoticesAHangAsSoon(t *testing.T) {
	scripted(t, func(s *script) {
		box, probe := s.create(proto.Spec{Name: "a"}), fake.Step{Call: "health", Sandbox: "a", Agent: true}
		probesIn := func(d time.Duration) int {
			before := len(s.times(probe))
			time.Sleep(d)
			return len(s.times(probe)) - before
		}
		time.Sleep(20 * time.Second)
		if n := probesIn(10 * time.Minute); n < 9 || n > 10 {
			s.Errorf("it was probed %d times in ten minutes", n)
		}
		must(box.Detach(s.Context(), proto.ExecRequest{Script: "sleep 60"}))(s.T)
		if n := probesIn(time.Minute); n < 11 {
			s.Errorf("it was probed %d times in a minute of work", n)
		}
		time.Sleep(20 * time.Second)
		s.engine.HangAgent("a")
		s.await(box, 21*time.Second, func(status *proto.Sandbox) bool { return status.Health == proto.Unresponsive })
	})
}

func TestProberLeavesASlowAgentRunning(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.at(fake.Step{Call: "health", Sandbox: "a", Agent: true}, func(ctx context.Context) error { return sleep(ctx, 20*time.Second) })
		time.Sleep(5 * time.Minute)
		want(s, "restarts", s.status(box).Restarts, 0)
	})
}

func TestProberLeavesAPausedSandboxAlone(t *testing.T) {
	scripted(t, func(s *script) {
		box, probe := s.create(proto.Spec{Name: "a"}), fake.Step{Call: "health", Sandbox: "a", Agent: true}
		s.within(time.Second, box.Pause)
		before := len(s.times(probe))
		time.Sleep(2 * time.Minute)
		want(s, "probes", len(s.times(probe)), before)
		s.within(time.Second, box.Start)
		s.await(box, time.Second, restarted(0))
	})
}

func TestProberTakesAStarvedSandboxForDegraded(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a", Limits: proto.Limits{CPUs: 0.05}})
		s.engine.Starve("a", 10*time.Minute)
		time.Sleep(3 * time.Minute)
		s.await(box, 10*time.Second, func(status *proto.Sandbox) bool {
			return status.Health == proto.Degraded && status.StateReason.Code == proto.ReasonCPUStarved && status.Restarts == 0
		})
		s.within(10*time.Second, box.Delete)
	})
}
