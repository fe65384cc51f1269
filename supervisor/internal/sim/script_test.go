package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

// A script is a world in which nothing goes wrong but what a test says. Times in it are exact,
// since the clock is virtual: each step takes a millisecond, and computing takes none.
type script struct {
	*world
	mu    sync.Mutex
	rules map[fake.Step]func(context.Context) error
	// seen holds the times of each step.
	seen map[fake.Step][]time.Time
}

func scripted(t *testing.T, test func(*script)) {
	t.Parallel()
	s := &script{rules: map[fake.Step]func(context.Context) error{}, seen: map[fake.Step][]time.Time{}}
	repeat := fmt.Sprintf("go test ./supervisor/internal/sim -run '^%s$'", t.Name())
	inWorld(t, false, repeat, func(w *world) fake.Hook {
		s.world = w
		return s.atStep
	}, func(*world) { test(s) })
}

func (s *script) atStep(ctx context.Context, step fake.Step) error {
	step = byPool(step)
	s.mu.Lock()
	rule := s.rules[step]
	s.seen[step] = append(s.seen[step], time.Now())
	s.mu.Unlock()
	if rule != nil {
		return rule(ctx)
	}
	if step.Call != commitCall {
		time.Sleep(time.Millisecond)
	}
	return nil
}

// at runs rule at each occurrence of a step, until it is called again. A nil rule removes it.
func (s *script) at(step fake.Step, rule func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules[step] = rule
}

// stall holds each occurrence of a step until release is called.
func (s *script) stall(step fake.Step) (release func()) {
	released := make(chan struct{})
	s.at(step, func(ctx context.Context) error {
		select {
		case <-released:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return sync.OnceFunc(func() { close(released) })
}

// crashAt does work until it reaches a step, crashes the supervisor there, and starts the next.
func (s *script) crashAt(step fake.Step, work func()) {
	s.at(step, func(context.Context) error {
		s.crash()
		return fake.ErrCrashed
	})
	var working sync.WaitGroup
	working.Go(work)
	select {
	case <-s.supervisor.Load().down:
	case <-time.After(time.Minute):
		s.Errorf("the step %+v never came", step)
	}
	s.at(step, nil)
	left := s.bury()
	working.Wait()
	s.start(left)
}

// crashAheadOf is like crashAt, but the call of the step still reaches the engine, a second after the crash.
func (s *script) crashAheadOf(step fake.Step, work func()) {
	s.at(step, func(context.Context) error {
		s.at(step, nil)
		s.crash()
		time.Sleep(time.Second)
		return nil
	})
	work()
	<-s.supervisor.Load().down
	s.restart()
}

// times returns when a step has occurred.
func (s *script) times(step fake.Step) []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[step]
}

// create makes a sandbox with the file "kept" in its workspace.
func (s *script) create(spec proto.Spec) *client.Sandbox {
	s.Helper()
	spec.Image = fake.Image
	must(s.client.Create(s.Context(), spec))(s.T)
	box := s.client.Sandbox(spec.Name)
	s.sh(box, "echo kept > kept")
	return box
}

func (s *script) sh(box *client.Sandbox, text string) string {
	s.Helper()
	return must(box.Exec(s.Context(), proto.ExecRequest{Script: text}))(s.T).Stdout
}

func (s *script) status(box *client.Sandbox) *proto.Sandbox {
	s.Helper()
	return must(box.Status(s.Context()))(s.T)
}

// await returns the first status that ok accepts, which must come within limit.
func (s *script) await(box *client.Sandbox, limit time.Duration, ok func(*proto.Sandbox) bool) *proto.Sandbox {
	s.Helper()
	for began := time.Now(); ; time.Sleep(limit / 20) {
		status := s.status(box)
		if ok(status) {
			return status
		}
		if time.Since(began) >= limit {
			s.Fatalf("after %s, %s is %s and %q with %d restarts: %+v", limit, status.Name, status.State, status.Health, status.Restarts, status.StateReason)
		}
	}
}

func inState(state proto.State) func(*proto.Sandbox) bool {
	return func(status *proto.Sandbox) bool { return status.State == state }
}

func restarted(times int) func(*proto.Sandbox) bool {
	return func(status *proto.Sandbox) bool {
		return status.State == proto.StateRunning && status.Health == proto.Healthy && status.Restarts == times
	}
}

// within fails unless an operation succeeds within limit.
func (s *script) within(limit time.Duration, operation func(context.Context, ...client.OperationOption) (*proto.Operation, error)) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), limit)
	defer cancel()
	must(operation(ctx))(s.T)
}

// runs is how many times a command was started.
func (s *script) runs(box *client.Sandbox, id string) int {
	return s.engine.Runs()[fake.Run{SandboxID: s.status(box).ID, CommandID: id}]
}

func (s *script) wantError(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Errorf("got the error %v, want %v", got, want)
	}
}

func want[T comparable](s *script, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }
