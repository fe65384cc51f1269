// Package sandbox keeps each sandbox in the state that is wanted of it.
//
// Each sandbox has one loop, which alone changes it: observe, plan, act, record. Package plan
// decides, package steps acts, and package probe watches the agent. Requests reach the loop
// only through its inbox, and everyone else reads the view that the loop publishes.
//
// New work does not change the loop. Work of one call, such as a commit, is an [inbox.Task].
// Work that must survive a crash, such as a rebuild, is an operation with steps in package plan.
package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/admission"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/probe"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/snapshot"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/steps"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/transfer"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// A Manager keeps the sandboxes of one namespace. A ref is a sandbox's name or id.
type Manager struct {
	config Config
	policy plan.Policy
	engine driver.Driver
	db     *store.Store
	log    *slog.Logger

	sandboxes  index
	operations *inbox.Registry
	groups     *groups
	admission  *admission.Queue
	transfers  *transfer.Service
	snapshots  *snapshot.Catalog

	// unlaunched holds the sandboxes whose loops Run has yet to start, and launches wakes it for them.
	mu         sync.Mutex
	unlaunched []*handle
	launches   wait.Signal

	// These belong to the scan of the engine.
	ready     chan struct{}
	rescan    wait.Signal
	watchdog  wait.Watchdog
	engineErr atomic.Pointer[error]
	// scanned is true once every sandbox on the engine has had a record.
	scanned atomic.Bool
}

// Open loads the records. No other Manager may use the engine's namespace.
// Lines about one sandbox are logged with the attributes sandbox, sandbox_id and run_id.
func Open(ctx context.Context, config Config, engine driver.Driver, db *store.Store, log *slog.Logger) (*Manager, error) {
	if !engine.Capabilities().PIDLimit {
		config.Limits.PIDs = 0
	}
	_, pulls := engine.(driver.Puller)
	m := &Manager{
		config: config, engine: engine, db: db, log: log,
		policy: plan.Policy{
			PauseGrace: config.PauseGrace, PendingDeadline: config.PendingDeadline, Backoff: config.Backoff, MaxBackoff: config.MaxBackoff,
			CrashLimit: config.CrashLimit, StableAfter: config.StableAfter, KeepsFiles: engine.Capabilities().KeepsFiles, Pulls: pulls,
			AdmissionDeadline: config.AdmissionDeadline,
		},
		sandboxes:  index{reserved: map[string]*handle{}, visible: map[string]*handle{}},
		operations: inbox.NewRegistry(db, config.Workers, config.MaxQueued),
		groups:     newGroups(),
		admission:  admission.NewQueue(config.Admission),
		transfers:  &transfer.Service{Engine: engine, Spool: workspace.Spool(filepath.Join(db.Dir(), "workspaces")), ProgressTimeout: config.PendingDeadline},
		launches:   wait.NewSignal(), ready: make(chan struct{}), rescan: wait.NewSignal(),
	}
	if _, ok := engine.(driver.Updater); ok {
		m.policy.HostCPUs = float64(runtime.NumCPU()) // Only a container on this host is ever seen to be throttled.
	}
	var err error
	m.snapshots, err = snapshot.Open(ctx, engine, m, db, log)
	if err := cmp.Or(err, m.transfers.Spool.Tidy(), m.load(ctx)); err != nil {
		return nil, err
	}
	return m, nil
}

// Run keeps the sandboxes until ctx ends, and then leaves them as they are. Call it once.
func (m *Manager) Run(ctx context.Context, observer Observer) error {
	var group sync.WaitGroup
	defer group.Wait()
	m.snapshots.Unpause(ctx) // This comes first, or the loops would take that pause for one from outside.
	group.Go(func() { m.sweepSnapshots(ctx) })
	group.Go(func() { m.engine.Watch(ctx, m.changed) })
	group.Go(func() { m.scanUntilDone(ctx) })
	group.Go(func() { m.applyRetention(ctx, observer) })
	recoveries := make(chan struct{}, m.config.Workers)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-m.launches:
		}
		m.mu.Lock()
		handles := m.unlaunched
		m.unlaunched = nil
		m.mu.Unlock()
		for _, h := range handles {
			group.Go(func() { m.newLoop(h, observer, recoveries).run(ctx) })
		}
	}
	return nil
}

// launch lets callers find a sandbox whose name is reserved, and has Run start its loop.
func (m *Manager) launch(h *handle) {
	if v := h.view.Get(); v.record.Goal == "" {
		m.admission.Join(h.ID, v.record.CreatedAt, admission.ShareOf(v.record.Spec.Limits), h.inbox.Wake)
	} else {
		m.admission.Hold(h.ID, admission.ShareOf(v.record.Demand(v.facts)))
	}
	m.groups.add(h)
	m.sandboxes.show(h)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unlaunched = append(m.unlaunched, h)
	m.launches.Raise()
}

func (m *Manager) newLoop(h *handle, observer Observer, recoveries chan struct{}) *loop {
	c, v := m.config, h.view.Get()
	log := m.log.With("sandbox", h.Name, "sandbox_id", h.ID, "run_id", h.RunID)
	events := &timeline{sandbox: h, observer: observer, log: log}
	probes := probe.Config{Interval: c.ProbeInterval, Timeout: c.ProbeTimeout, FailureThreshold: c.FailureThreshold, UnresponsiveGrace: c.UnresponsiveGrace}
	return &loop{
		sandbox: h, record: v.record.clone(), facts: v.facts, engine: m.engine, timeline: events, log: log, recoveries: recoveries,
		monitor:   probe.NewMonitor(probes, h.Identity, m.engine, h.probes, probeListener{observer, events}, log),
		steps:     steps.Runner{Engine: m.engine, Transfers: m.transfers, Inbox: h.inbox, Watchdog: &h.watchdog, ProgressTimeout: c.PendingDeadline},
		saver:     saver{inbox: h.inbox, spool: m.transfers.Spool, saved: v.record.body, mayHaveCopy: !v.record.Adopted},
		admission: m.admission, snapshots: m.snapshots, snapshot: v.record.Spec.From,
		releaseName: func() {
			m.sandboxes.release(h)
			m.groups.remove(h)
		},
	}
}

// Alive returns nil while every loop makes progress, whether or not the engine is up.
// A loop gives each of its calls a time limit, and is stuck only if it outlasts one.
func (m *Manager) Alive() error {
	if late := m.watchdog.Overdue(); late > 0 {
		return fmt.Errorf("the look at the engine is %s overdue", human.Duration(late))
	}
	for _, h := range m.sandboxes.all() {
		_ = h.view.Get() // If its lock is never released, this blocks the caller, which systemd notices.
		if late := h.watchdog.Overdue(); late > 0 {
			return fmt.Errorf("the loop of %s is %s overdue", h.Name, human.Duration(late))
		}
	}
	return nil
}

// find returns a sandbox. A deleted one comes from the store, and has no loop.
func (m *Manager) find(ref string) (*handle, error) {
	if h := m.sandboxes.get(ref); h != nil {
		return h, nil
	}
	body, err := m.db.DeletedSandbox(context.Background(), ref)
	if err != nil {
		return nil, err
	}
	if body == nil {
		return nil, hint.With(proto.CodeSandboxNotFound.Errorf("cannot find a sandbox named %.140q", ref),
			proto.Step{Action: proto.ActionList, Note: "that shows those that exist"})
	}
	return m.decode(body)
}

// Identify resolves ref. A name means the sandbox that has it, or else the last that had it.
func (m *Manager) Identify(ref string) (Identity, error) {
	h, err := m.find(ref)
	if err != nil {
		return Identity{}, err
	}
	return h.Identity, nil
}
