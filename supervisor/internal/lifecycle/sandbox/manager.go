// Package sandbox keeps each sandbox in the state that is wanted of it.
//
// A sandbox has one loop, which alone changes it: observe, plan, act, record. Package plan
// makes the decisions. Requests reach the loop as operations, and everyone else reads the
// view that it publishes. While the container runs, a prober watches its agent.
package sandbox

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// maxListedDeleted bounds the deleted sandboxes in a list. Older ones are still found by name or id.
const maxListedDeleted = 10_000

// A Manager keeps the sandboxes of one namespace. A ref is a sandbox's name or id.
type Manager struct {
	config   Config
	policy   plan.Policy
	engine   driver.Driver
	db       *store.Store
	spool    workspace.Spool
	observer Observer
	log      *slog.Logger
	claim    net.Listener

	// life is the context of every loop. It ends with Run.
	life  context.Context
	end   context.CancelFunc
	loops sync.WaitGroup
	// raising and lowering hold a token for each operation that runs.
	raising, lowering chan struct{}
	// restarting holds one for each start that no operation asked for.
	restarting chan struct{}
	ready      chan struct{}
	// rescan asks for a full look soon.
	rescan    chan struct{}
	scanner   deadline
	engineErr atomic.Pointer[error]

	mu sync.RWMutex
	// boxes holds each sandbox that is not deleted, by name and by id.
	boxes      map[string]*box
	operations map[string]*operation
}

// Open claims the namespace on this host and loads the records.
// Lines about one sandbox are logged with the attributes sandbox, sandbox_id and run_id.
func Open(ctx context.Context, config Config, engine driver.Driver, db *store.Store, observer Observer, log *slog.Logger) (*Manager, error) {
	claim, err := claimNamespace(ctx, config.Namespace)
	if err != nil {
		return nil, err
	}
	if !engine.Capabilities().PIDLimit {
		config.Limits.PIDs = 0
	}
	m := &Manager{
		config: config, engine: engine, db: db, observer: observer, log: log, claim: claim,
		policy: plan.Policy{
			PauseGrace: config.PauseGrace, PendingDeadline: config.PendingDeadline, Backoff: config.Backoff, MaxBackoff: config.MaxBackoff,
			CrashLimit: config.CrashLimit, StableAfter: config.StableAfter, KeepsFiles: engine.Capabilities().KeepsFiles,
		},
		spool:   workspace.Spool(filepath.Join(db.Dir(), "workspaces")),
		raising: make(chan struct{}, config.Workers), lowering: make(chan struct{}, config.Workers), restarting: make(chan struct{}, config.Workers),
		ready: make(chan struct{}), rescan: make(chan struct{}, 1),
		boxes: map[string]*box{}, operations: map[string]*operation{},
	}
	m.life, m.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := cmp.Or(m.spool.Tidy(), m.load(ctx)); err != nil {
		m.end()
		_ = claim.Close()
		return nil, err
	}
	return m, nil
}

// claimNamespace binds an abstract socket, which has no file and which the kernel frees with its owner.
func claimNamespace(ctx context.Context, namespace string) (net.Listener, error) {
	claim, err := new(net.ListenConfig).Listen(ctx, "unix", "@bulkhead/namespace/"+namespace)
	if err != nil {
		return nil, proto.CodeBusy.Errorf("cannot claim the namespace %s: another supervisor on this host has it", namespace).
			WithHint("stop that supervisor, or give this one its own --namespace")
	}
	return claim, nil
}

// Run keeps the sandboxes until ctx ends, and then leaves them as they are.
func (m *Manager) Run(ctx context.Context) error {
	context.AfterFunc(ctx, m.end)
	for _, b := range m.all() {
		m.launch(b)
	}
	var helpers sync.WaitGroup
	helpers.Go(func() { m.engine.Watch(m.life, m.changed) })
	helpers.Go(m.expireRecords)
	m.scanForEver()
	helpers.Wait()
	m.mu.Lock() // after this, launch sees that life has ended
	err := m.claim.Close()
	m.mu.Unlock()
	m.loops.Wait()
	return err
}

// launch starts a sandbox's loop, once.
func (m *Manager) launch(b *box) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() == nil && !b.launched {
		b.launched = true
		m.loops.Go(func() { b.run(m.life) })
	}
}

// Ready is closed once the engine has first been asked, whatever it answered.
func (m *Manager) Ready() <-chan struct{} { return m.ready }

// EngineError says why the engine cannot be asked, or is nil.
func (m *Manager) EngineError() error {
	if err := m.engineErr.Load(); err != nil {
		return *err
	}
	return nil
}

// all returns the sandboxes that are not deleted.
func (m *Manager) all() []*box {
	m.mu.RLock()
	defer m.mu.RUnlock()
	boxes := make([]*box, 0, len(m.boxes)/2)
	for ref, b := range maps.All(m.boxes) {
		if ref == b.ID {
			boxes = append(boxes, b)
		}
	}
	return boxes
}

func (m *Manager) current(ref string) *box {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.boxes[ref]
}

// find returns a sandbox. A deleted one comes from the store, and has no loop.
func (m *Manager) find(ref string) (*box, error) {
	if b := m.current(ref); b != nil {
		return b, nil
	}
	body, err := m.db.DeletedSandbox(context.WithoutCancel(m.life), ref)
	if err != nil {
		return nil, err
	}
	if body == nil {
		return nil, proto.CodeSandboxNotFound.Errorf("cannot find a sandbox named %.140q", ref).WithHint("run `bulkhead ls` to see those that exist")
	}
	return m.decode(body)
}

// Identify resolves ref. A name means the sandbox that has it, or else the last that had it.
func (m *Manager) Identify(ref string) (Identity, error) {
	b, err := m.find(ref)
	if err != nil {
		return Identity{}, err
	}
	return b.Identity, nil
}

// Status says where a sandbox stands, deleted ones included.
func (m *Manager) Status(ref string) (proto.Sandbox, error) {
	b, err := m.find(ref)
	if err != nil {
		return proto.Sandbox{}, err
	}
	return b.status(), nil
}

// List returns the sandboxes that match, by name.
func (m *Manager) List(q proto.SandboxQuery) []proto.Sandbox {
	boxes := m.all()
	if q.All {
		deleted, err := m.deleted(time.Now(), maxListedDeleted)
		if err != nil {
			m.log.Error("cannot list deleted sandboxes", "error", err)
		}
		boxes = append(boxes, deleted...)
	}
	list := make([]proto.Sandbox, 0, len(boxes))
	for _, b := range boxes {
		if status := b.status(); (q.All || status.State != proto.StateDeleted) && spec.Matches(status.Spec, q.Labels) {
			list = append(list, status)
		}
	}
	slices.SortFunc(list, func(a, b proto.Sandbox) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.CreatedAt.Compare(b.CreatedAt))
	})
	return slices.CompactFunc(list, func(a, b proto.Sandbox) bool { return a.ID == b.ID }) // deleted just now
}

// Spec returns a sandbox's settings with nothing masked.
func (m *Manager) Spec(ref string) (proto.Spec, error) {
	b, err := m.find(ref)
	if err != nil {
		return proto.Spec{}, err
	}
	return b.snapshot().Spec, nil
}

// ProbeNow asks for a probe at once. It does not wait.
func (m *Manager) ProbeNow(id string) {
	if b := m.current(id); b != nil {
		signal(b.probeNow)
	}
}

// signal leaves a token in a channel with room for one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
