// Package pool keeps sandboxes started, so that a caller gets one without waiting for a create.
//
// A pool is a name, a size and a spec in the store. Its members are ordinary sandboxes of the
// manager whose records name the pool, so there is no second list that a crash could leave wrong.
// A take is one change to the member's own record. A waiting member whose pool is gone, by a
// delete or with the store, is removed.
package pool

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const maxPools = 1000

// namePattern leaves room in a sandbox's name for the suffix that each member gets.
var namePattern = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,48}[a-zA-Z0-9])?$`)

// A definition is the stored part of a pool. It never changes.
type definition struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Size      int        `json:"size"`
	Spec      proto.Spec `json:"spec"`
	Warnings  []string   `json:"warnings,omitempty"`
	CreatedAt time.Time  `json:"created_at"`
}

type pool struct {
	definition
	backoff
	// unrecorded counts the refills that are decided, and that the manager does not list yet.
	unrecorded int
}

// newMember returns a spec with a name of its own.
func (d *definition) newMember() proto.Spec {
	const digits = 10
	s := d.Spec
	s.Name = ident.New(d.Name)[:len(d.Name)+1+digits]
	return s
}

func (d *definition) membership() proto.Membership { return proto.Membership{Name: d.Name, ID: d.ID} }

// Options are what a Service is made of.
type Options struct {
	Sandboxes *sandbox.Manager
	Store     *store.Store
	// Event adds to a sandbox's timeline.
	Event func(proto.Event)
	Log   *slog.Logger
}

// A Service keeps the pools of one supervisor.
type Service struct {
	Options
	wake wait.Signal
	// storing holds a token while a pool is written to the store or removed from it.
	storing chan struct{}

	mu    sync.Mutex
	pools []*pool
	// claimed has the names of the members that someone is taking or discarding. Nobody else touches those.
	claimed map[string]bool
	// takes makes a retry wait for the take with its id that is under way.
	takes wait.Locks[takeKey]
	// yielding is true while other work keeps the pools from being refilled.
	yielding bool
}

// Open loads the pools.
func Open(ctx context.Context, options Options) (*Service, error) {
	s := &Service{Options: options, wake: wait.NewSignal(), storing: make(chan struct{}, 1), claimed: map[string]bool{}}
	bodies, err := s.Store.Pools(ctx)
	for _, body := range bodies {
		p := new(pool)
		if err := json.Unmarshal(body, &p.definition); err != nil {
			return nil, proto.CodeStoreUnavailable.Errorf("cannot read a pool's record: %w", err)
		}
		s.pools = append(s.pools, p)
	}
	return s, err
}

// Create makes a pool, and does not wait for it to fill.
func (s *Service) Create(ctx context.Context, req proto.PoolRequest) (proto.Pool, error) {
	d, err := s.define(ctx, req)
	if err != nil {
		return proto.Pool{}, err
	}
	s.storing <- struct{}{}
	defer func() { <-s.storing }()
	if _, err := s.find(d.Name); err == nil {
		return proto.Pool{}, proto.CodePoolExists.Errorf("cannot create the pool %s: a pool has that name", d.Name).
			WithHint("choose another name, or remove it with `bulkhead pool rm %s`", d.Name)
	}
	if len(s.List()) >= maxPools {
		return proto.Pool{}, proto.CodeTooLarge.Errorf("cannot keep more than %d pools", maxPools).WithHint("remove one with `bulkhead pool rm`")
	}
	body, _ := json.Marshal(d) // Plain data always encodes.
	if err := s.Store.SavePool(ctx, d.ID, body); err != nil {
		return proto.Pool{}, err
	}
	s.mu.Lock()
	s.pools = append(s.pools, &pool{definition: d})
	s.mu.Unlock()
	s.wake.Raise()
	return s.Get(d.ID)
}

// define refuses a pool whose members could never be made.
func (s *Service) define(ctx context.Context, req proto.PoolRequest) (d definition, err error) {
	d = definition{ID: ident.New("pool"), Name: strings.TrimSpace(req.Name), Size: req.Size, Spec: req.Spec, CreatedAt: time.Now()}
	switch {
	case !namePattern.MatchString(d.Name):
		return d, proto.CodeInvalidRequest.Errorf("cannot name a pool %.80q", d.Name).
			WithHint("use 1 to 50 letters, digits and the marks . _ -, and begin and end with a letter or digit")
	case d.Size < 1 || d.Size > proto.MaxPoolSize:
		return d, proto.CodeInvalidRequest.Errorf("cannot keep a pool of %d sandboxes", d.Size).WithHint("give a --size from 1 to %d", proto.MaxPoolSize)
	case d.Spec.Name != "":
		return d, proto.CodeInvalidRequest.Errorf("cannot name all the sandboxes of a pool %.80q", d.Spec.Name).WithHint("leave the name out of the spec")
	}
	if d.Spec.From != "" {
		// The name may pass to another snapshot, and the members must all be alike.
		snapshot, err := s.Sandboxes.Snapshot(ctx, d.Spec.From)
		if err != nil {
			return d, err
		}
		d.Spec.From = snapshot.ID
	}
	d.Warnings, err = s.Sandboxes.CheckMembers(ctx, d.newMember(), d.Size)
	return d, err
}

// find returns the pool that has ref as its name or id.
func (s *Service) find(ref string) (*pool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.pools, func(p *pool) bool { return p.Name == ref || p.ID == ref }); i >= 0 {
		return s.pools[i], nil
	}
	return nil, proto.CodePoolNotFound.Errorf("cannot find a pool named %.140q", ref).WithHint("`bulkhead pool ls` shows those that exist")
}

// Get returns the pool that has ref as its name or id.
func (s *Service) Get(ref string) (proto.Pool, error) {
	p, err := s.find(ref)
	if err != nil {
		return proto.Pool{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.describe(p, s.available()[p.ID]), nil
}

// List returns the pools, sorted by name.
func (s *Service) List() []proto.Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	list, members := []proto.Pool{}, s.available()
	for _, p := range s.pools {
		list = append(list, s.describe(p, members[p.ID]))
	}
	slices.SortFunc(list, func(a, b proto.Pool) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// describe needs the lock.
func (s *Service) describe(p *pool, members []sandbox.Member) proto.Pool {
	status := proto.Pool{
		Name: p.Name, ID: p.ID, Size: p.Size, Ready: count(members, sandbox.MemberReady), Starting: count(members, sandbox.MemberStarting),
		Problem: p.problem, Failures: p.failures, RetryAt: p.retryAt, Spec: spec.Masked(p.Spec), Warnings: p.Warnings, CreatedAt: p.CreatedAt,
	}
	switch down := s.Sandboxes.EngineError(); {
	case status.Problem != nil || status.Ready >= p.Size:
	case down != nil:
		status.Problem = proto.ErrorOf(down)
	case s.yielding && status.Starting == 0:
		status.Problem = proto.CodeBusy.Errorf("it is refilled once fewer other sandboxes are starting")
	}
	return status
}

// available returns the waiting members that nobody has claimed, by the id of their pool, with the best
// to take first. It needs the lock.
func (s *Service) available() map[string][]sandbox.Member {
	all := slices.DeleteFunc(s.Sandboxes.Members(""), func(m sandbox.Member) bool { return !m.Pool.Waiting() || s.claimed[m.Name] })
	slices.SortFunc(all, func(a, b sandbox.Member) int {
		return cmp.Or(cmp.Compare(a.State, b.State), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name))
	})
	byPool := map[string][]sandbox.Member{}
	for _, m := range all {
		byPool[m.Pool.ID] = append(byPool[m.Pool.ID], m)
	}
	return byPool
}

// Delete removes a pool, and returns it as it was once its waiting members are gone. Their removal goes on if ctx ends first.
func (s *Service) Delete(ctx context.Context, ref string) (proto.Pool, error) {
	p, err := s.find(ref)
	if err != nil {
		return proto.Pool{}, err
	}
	was, err := s.forget(ctx, p.ID)
	if err != nil {
		return was, err
	}
	for ; ; wait.Sleep(ctx, settleDelay) {
		if !s.hasWaiting(p) || ctx.Err() != nil {
			return was, ctx.Err()
		}
		if err := s.Sandboxes.EngineError(); err != nil {
			was.Warnings = append(slices.Clip(was.Warnings), "its sandboxes are removed once the engine answers: "+err.Error())
			return was, nil
		}
	}
}

// hasWaiting reports whether a member of p waits, or is about to be created.
func (s *Service) hasWaiting(p *pool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return p.unrecorded > 0 || slices.ContainsFunc(s.Sandboxes.Members(""), func(m sandbox.Member) bool { return m.Pool.ID == p.ID && m.Pool.Waiting() })
}

func (s *Service) forget(ctx context.Context, ref string) (proto.Pool, error) {
	s.storing <- struct{}{}
	defer func() { <-s.storing }()
	was, err := s.Get(ref)
	if err == nil {
		err = s.Store.DeletePool(ctx, was.ID)
	}
	if err != nil {
		return was, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pools = slices.DeleteFunc(s.pools, func(p *pool) bool { return p.ID == was.ID })
	s.wake.Raise()
	return was, nil
}
