package sim

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

var slowCommand = proto.ExecRequest{ID: "once", Script: "sleep 10; echo done"}

func TestExecGivesEveryRetryTheOneResult(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if result, err := box.Exec(s.Context(), slowCommand); err != nil || result.Stdout != "done\n" {
					s.Errorf("got %+v, %v", result, err)
				}
			})
		}
		callers.Wait()
		s.engine.Kill("a")
		s.await(box, time.Second, restarted(1))
		want(s, "a retry after a restart", must(box.Exec(s.Context(), slowCommand))(s.T).Stdout, "done\n")
		other := slowCommand
		other.Cwd = "/tmp"
		s.wantError(errorOf(box.Exec(s.Context(), other)), proto.CodeCommandConflict)
		want(s, "runs", s.runs(box, slowCommand.ID), 1)
	})
}

func TestExecIsLostWithItsSandbox(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		time.AfterFunc(time.Second, func() { s.engine.CrashAgent("a") })
		want(s, "the outcome", must(box.Exec(s.Context(), slowCommand))(s.T).Outcome, proto.OutcomeLost)
		s.await(box, time.Second, restarted(1))
		want(s, "a retry's outcome", must(box.Exec(s.Context(), slowCommand))(s.T).Outcome, proto.OutcomeLost)
		want(s, "runs", s.runs(box, slowCommand.ID), 1)
	})
}

func TestExecOutlivesTheSupervisor(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.crashAt(fake.Step{Call: "exec", Sandbox: "a", Agent: true, Done: true}, func() {
			s.wantError(errorOf(box.Exec(s.Context(), slowCommand)), proto.CodeUnreachable)
		})
		// The next supervisor fetches the result unasked, so it outlives the agent too.
		time.Sleep(5 * time.Second)
		s.engine.Kill("a")
		s.await(box, time.Second, restarted(1))
		want(s, "a retry", must(box.Exec(s.Context(), slowCommand))(s.T).Stdout, "done\n")
		want(s, "runs", s.runs(box, slowCommand.ID), 1)
	})
}

func TestExecIsFollowedAfterItsCallerHasLeft(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		impatient, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		s.wantError(errorOf(box.Exec(impatient, slowCommand)), context.DeadlineExceeded)
		time.Sleep(15 * time.Second)
		s.within(time.Second, box.Stop)
		want(s, "its output", must(box.Wait(s.Context(), slowCommand.ID))(s.T).Stdout, "done\n")
	})
}

func TestExecKeepsItsIDWhenAnotherRequestLeftTheOnlyRow(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		must(box.Exec(s.Context(), slowCommand))(s.T)
		s.damageRecord(0.1, 1)
		s.await(box, time.Second, inState(proto.StateRunning))
		s.sh(box, "true")
		time.Sleep(1500 * time.Millisecond)
		other := slowCommand
		other.Cwd = "/tmp"
		s.crashAt(fake.Step{Call: commitCall, Done: true}, func() { _, _ = box.Exec(s.Context(), other) })
		want(s, "a retry of the first request", must(box.Exec(s.Context(), slowCommand))(s.T).Stdout, "done\n")
	})
}

func TestExecRunsOnceWhateverBecomesOfTheRecord(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]struct{ before, after func(*script) }{
		"full disk": {
			func(s *script) { s.stop(); s.restart(); time.Sleep(time.Second); s.fillDisk() },
			func(*script) {},
		},
		"no second copy, then a damaged record": {
			func(s *script) {
				id := s.status(s.client.Sandbox("a")).ID
				s.stop()
				left := s.bury()
				ids := left.path("command-ids/" + id)
				s.check(errors.Join(os.Remove(ids), os.Symlink("absent/file", ids)))
				s.start(left)
				time.Sleep(time.Second)
			},
			func(s *script) {
				s.check(os.Remove(s.supervisor.Load().disk.path("command-ids/" + s.status(s.client.Sandbox("a")).ID)))
				s.damageRecord(0.1, 1)
			},
		},
		"damaged record": {
			func(*script) {},
			func(s *script) { s.damageRecord(0.1, 1) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				box := s.create(proto.Spec{Name: "a"})
				faults.before(s)
				_, refused := box.Exec(s.Context(), slowCommand)
				faults.after(s)
				s.engine.Kill("a")
				s.await(box, time.Second, restarted(1))
				_, _ = box.Exec(s.Context(), slowCommand)
				if runs := s.runs(box, slowCommand.ID); runs > 1 || runs == 0 && refused == nil {
					s.Errorf("it ran %d times", runs)
				}
			})
		})
	}
}
