package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

const poolName = "warm"

// byPool gives the step of any member the name of the pool, since a member's own name is random.
func byPool(step fake.Step) fake.Step {
	if strings.HasPrefix(step.Sandbox, poolName+"-") {
		step.Sandbox = poolName
	}
	return step
}

// A poolUser creates and deletes one pool, takes from it, and remembers what it was given.
type poolUser struct {
	*user
	// given has the id of the take that each sandbox answered, by the sandbox's id.
	given map[string]string
	// held are the sandboxes that it has not tried to delete, oldest first.
	held []*proto.Sandbox
}

func newPoolUser(f *faults, pods bool) *poolUser {
	return &poolUser{user: newUser(f, poolName, pods), given: map[string]string{}}
}

func (u *poolUser) work() {
	for sleep(u.stormy, u.upTo(20*time.Second)) == nil {
		switch {
		case u.chance(0.1):
			u.note("delete the pool: %v", u.deletePool())
		case len(u.held) > 1:
			u.checkHeld()
			_, err := u.deleteSandbox(u.held[0].ID)
			u.note("delete %s: %v", u.held[0].Name, err)
			u.held = u.held[1:]
		case len(u.held) == 1 && u.chance(0.3):
			u.take(u.held[0].Pool.TakeID)
		default:
			u.take(u.fresh("take-"))
		}
	}
}

func (u *poolUser) deletePool() error {
	return errorOf(persist(u.user, func(ctx context.Context) (*proto.Pool, error) { return u.client.DeletePool(ctx, poolName) }))
}

func (u *poolUser) deleteSandbox(id string) (*proto.Operation, error) {
	return persist(u.user, func(ctx context.Context) (*proto.Operation, error) { return u.client.Sandbox(id).Delete(ctx) })
}

func (u *poolUser) take(id string) {
	box, err := persist(u.user, func(ctx context.Context) (*proto.Sandbox, error) {
		return u.client.Take(ctx, poolName, proto.TakeRequest{ID: id, Labels: map[string]string{"take": id}})
	})
	if errors.Is(err, proto.CodePoolNotFound) {
		req := proto.PoolRequest{Name: poolName, Size: 1 + u.IntN(2), Spec: proto.Spec{Image: pick(u.random, fake.Image, fake.Image, fake.RemoteImage, fake.BrokenImage)}}
		_, err = persist(u.user, func(ctx context.Context) (*proto.Pool, error) { return u.client.CreatePool(ctx, req) })
		u.note("create the pool of %s: %v", req.Spec.Image, err)
		return
	}
	if err != nil {
		u.note("%s: %v", id, err)
		return
	}
	u.note("%s got %s", id, box.Name)
	u.counts.add("takes that succeeded")
	if earlier, known := u.given[box.ID]; known && earlier != id {
		u.fail("%s was given to %s and to %s", box.Name, earlier, id)
	}
	for _, held := range u.held {
		if held.Pool.ID == box.Pool.ID && held.Pool.TakeID == id {
			if held.ID != box.ID {
				u.fail("%s got %s, and its retry %s", id, held.Name, box.Name)
			}
			return
		}
	}
	u.given[box.ID], u.held = id, append(u.held, box)
}

func (u *poolUser) checkHeld() {
	for _, held := range u.held {
		box, err := persist(u.user, u.client.Sandbox(held.ID).Status)
		if err != nil || box.State == proto.StateDeleted || box.Pool.Waiting() || box.Spec.Labels["take"] != held.Pool.TakeID {
			u.fail("%s was taken, and now is %+v: %v", held.Name, box, err)
		}
	}
}

// checkAndDelete removes the pool and all that was taken from it. Whatever else the engine then has is a leak.
func (u *poolUser) checkAndDelete() {
	time.Sleep(restLimit / 2) // Stalled calls end meanwhile.
	u.checkHeld()
	if err := u.deletePool(); err != nil && !errors.Is(err, proto.CodePoolNotFound) {
		u.fail("the pool cannot be deleted: %v", err)
	}
	taken, err := persist(u.user, func(ctx context.Context) ([]proto.Sandbox, error) {
		return u.client.Sandboxes(ctx, proto.SandboxQuery{Labels: []string{"take"}})
	})
	for _, box := range taken {
		err = errors.Join(err, errorOf(u.deleteSandbox(box.ID)))
	}
	if err != nil {
		u.fail("what was taken cannot be deleted: %v", err)
	}
}

// fillPool makes the pool, and gives it time to fill.
func (s *script) fillPool(size int, spec proto.Spec) {
	must(s.client.CreatePool(s.Context(), proto.PoolRequest{Name: poolName, Size: size, Spec: spec}))(s.T)
	time.Sleep(10 * time.Second)
}

func (s *script) pool() *proto.Pool { return must(s.client.Pool(s.Context(), poolName))(s.T) }

func (s *script) take(id string) *proto.Sandbox {
	s.Helper()
	return must(s.client.Take(s.Context(), poolName, proto.TakeRequest{ID: id}))(s.T)
}

func (s *script) listed() int {
	return len(must(s.client.Sandboxes(s.Context(), proto.SandboxQuery{}))(s.T))
}

func TestPoolMemberLivesFromItsTake(t *testing.T) {
	scripted(t, func(s *script) {
		minute := proto.MillisOf(time.Minute)
		s.fillPool(1, proto.Spec{Image: fake.Image, TTL: 2 * minute, IdleTimeout: minute, OrphanTimeout: minute, OnExpiry: proto.ExpiryDelete})
		time.Sleep(10 * time.Minute)
		want(s, "creates", len(s.times(fake.Step{Call: "Create", Sandbox: poolName})), 1)
		box := s.client.Sandbox(s.take("").ID)
		for range 2 {
			time.Sleep(55 * time.Second)
			s.sh(box, "true")
		}
		expired := s.await(box, 15*time.Second, inState(proto.StateDeleted))
		want(s, "the reason", expired.StateReason.Message, "its TTL of 2m ran out")
	})
}

func TestPoolGivesEachCallerItsOwnAndEachRetryTheSame(t *testing.T) {
	scripted(t, func(s *script) {
		s.fillPool(2, proto.Spec{Image: fake.Image})
		const takes = 5
		var callers sync.WaitGroup
		var got [2 * takes]string
		for i := range got {
			callers.Go(func() { got[i] = s.take(fmt.Sprint("take-", i%takes)).ID })
		}
		callers.Wait()
		want(s, "the retries", [takes]string(got[takes:]), [takes]string(got[:takes]))
		want(s, "sandboxes", s.listed(), takes)
		time.Sleep(10 * time.Second)
		want(s, "ready", s.pool().Ready, 2)
		want(s, "containers", len(s.engine.State()), takes+2)
	})
}

func TestPoolTakeOutlivesACrashAtEachStep(t *testing.T) {
	t.Parallel()
	for _, step := range []fake.Step{{Call: "Update", Sandbox: poolName}, {Call: "Update", Sandbox: poolName, Done: true}, {Call: commitCall, Done: true}} {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			scripted(t, func(s *script) {
				s.fillPool(2, proto.Spec{Image: fake.Image})
				s.crashAt(step, func() { _, _ = s.client.Take(s.Context(), poolName, proto.TakeRequest{ID: "first"}) })
				other, retried := s.take("second"), s.take("first")
				s.restart()
				s.client.Close() // Its idle connections are to the supervisor before.
				want(s, "a later retry", s.take("first").ID, retried.ID)
				want(s, "the two takes got one sandbox", other.ID == retried.ID, false)
				want(s, "sandboxes", s.listed(), 2)
			})
		})
	}
}

func TestPoolBacksOffAndRecovers(t *testing.T) {
	scripted(t, func(s *script) {
		create := fake.Step{Call: "Create", Sandbox: poolName}
		s.at(create, func(context.Context) error { return proto.CodeStartFailed.Errorf("the disk is on fire") })
		s.fillPool(1, proto.Spec{Image: fake.Image})
		time.Sleep(5 * time.Minute)
		// The waits are 1, 2, 4, 8, 16 and 32 s, and then a minute each.
		if p := s.pool(); p.Failures < 9 || p.Failures > 11 || !strings.Contains(p.Problem.Message, "on fire") {
			s.Errorf("got %+v", p)
		}
		s.wantError(errorOf(s.client.Take(s.Context(), poolName, proto.TakeRequest{})), proto.CodeStartFailed)
		s.at(create, nil)
		time.Sleep(70 * time.Second)
		if p := s.pool(); p.Ready != 1 || p.Problem != nil || p.Failures != 0 {
			s.Errorf("got %+v", p)
		}
	})
}

func TestPoolYieldsToOtherCreates(t *testing.T) {
	scripted(t, func(s *script) {
		var releases []func()
		var callers sync.WaitGroup
		for i := range 8 {
			name := fmt.Sprint("box", i)
			releases = append(releases, s.stall(fake.Step{Call: "Create", Sandbox: name}))
			callers.Go(func() { s.create(proto.Spec{Name: name}) })
		}
		time.Sleep(time.Second)
		s.fillPool(1, proto.Spec{Image: fake.Image})
		if p := s.pool(); p.Ready+p.Starting != 0 || p.Problem == nil || p.Problem.Code != proto.CodeBusy {
			s.Errorf("got %+v", p)
		}
		want(s, "a take meanwhile", s.take("").State, proto.StateRunning)
		for _, release := range releases {
			release()
		}
		callers.Wait()
		time.Sleep(5 * time.Second)
		want(s, "ready", s.pool().Ready, 1)
	})
}

func TestPoolDeleteWaitsForARefillThatIsNotYetRecorded(t *testing.T) {
	scripted(t, func(s *script) {
		// A create asks the engine about its name before it is recorded.
		look := fake.Step{Call: "Observe", Sandbox: poolName}
		release := s.stall(look)
		must(s.client.CreatePool(s.Context(), proto.PoolRequest{Name: poolName, Size: 1, Spec: proto.Spec{Image: fake.Image}}))(s.T)
		time.Sleep(time.Second)
		want(s, "stalled refills", len(s.times(look)), 1)
		time.AfterFunc(time.Second, release)
		must(s.client.DeletePool(s.Context(), poolName))(s.T)
		want(s, "containers", len(s.engine.State()), 0)
		looks := len(s.times(look))
		time.Sleep(time.Minute)
		want(s, "looks at a member after the answer", len(s.times(look))-looks, 0)
	})
}
