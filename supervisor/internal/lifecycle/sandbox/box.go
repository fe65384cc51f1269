package sandbox

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A box is one sandbox.
type box struct {
	Identity
	m   *Manager
	log *slog.Logger
	// launched is guarded by the manager's lock.
	launched bool

	// wake has the loop make a pass, and stale has that pass ask the engine.
	wake     chan struct{}
	stale    atomic.Bool
	tasks    chan func()
	probeNow chan struct{}
	due      deadline
	// retired is closed when the sandbox is deleted.
	retired chan struct{}

	// These belong to the loop.
	record stored
	saved  []byte
	// spooled is true if a copy of the workspace may be on the host.
	spooled bool
	facts   plan.Facts
	// lookedAt is when the latest look at the engine began.
	lookedAt time.Time
	// slot is the pool whose token the loop holds.
	slot   chan struct{}
	link   *link
	prober *prober
	// health is the last that was announced.
	health proto.Reason

	// admitting keeps the queue in the order of the store.
	admitting sync.Mutex

	mu sync.Mutex
	// changed is closed, and replaced, when view or pulse changes.
	changed chan struct{}
	view    *view
	pulse   pulse
	queue   []*operation
	// overrun says why the sandbox must be halted for its use of the disk.
	overrun *proto.Reason
	// interrupt cancels a pull, for a delete that should not wait for it.
	interrupt context.CancelCauseFunc
	calls     int
	loans     int
	activeAt  time.Time
}

// A view is what the loop has published. It never changes, and its Swap must not be read.
type view struct {
	stored
	standing plan.Standing
	facts    plan.Facts
	lookedAt time.Time
	// probed is true while a prober runs.
	probed bool
	// rising is true if the sandbox is expected to answer soon.
	rising bool
}

// A pulse is what the prober has found.
type pulse struct {
	agent plan.Agent
	// link admits calls. It is nil until the agent answers, and again once period has ended.
	link   *agentconn.Agent
	period context.Context

	answer    *proto.AgentHealth
	trouble   *proto.Reason
	disk      measure
	working   bool
	checkedAt time.Time
	// dozing is true if there is a soft disk limit, and the next probe is far off.
	dozing bool
	// awaited is true if the loop wants to hear of the next answer.
	awaited bool
}

func (m *Manager) newBox(record stored) *box {
	now := time.Now()
	record.Resume(m.policy, now)
	b := &box{
		Identity: Identity{Name: record.Spec.Name, ID: record.ID, RunID: record.RunID},
		m:        m, log: m.log.With("sandbox", record.Spec.Name, "sandbox_id", record.ID, "run_id", record.RunID),
		wake: make(chan struct{}, 1), tasks: make(chan func()), probeNow: make(chan struct{}, 1), retired: make(chan struct{}),
		record: record, spooled: !record.Adopted, changed: make(chan struct{}), activeAt: now,
	}
	b.stale.Store(true)
	// What was last shown may no longer be so.
	b.facts.Err = proto.CodeEngineUnreachable.Errorf("the engine has not been asked yet")
	b.view = &view{stored: record, standing: record.Standing(b.facts), facts: b.facts, rising: !record.Gone()}
	if record.Gone() {
		close(b.retired)
	}
	return b
}

// look has the loop ask the engine again.
func (b *box) look() {
	b.stale.Store(true)
	signal(b.wake)
}

func (b *box) snapshot() *view {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.view
}

// update changes what the lock guards, and wakes those who await it.
func (b *box) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	close(b.changed)
	b.changed = make(chan struct{})
}

// await reports whether done, which is called with the lock held, came true before ctx ended.
func (b *box) await(ctx context.Context, done func() bool) bool {
	for {
		b.mu.Lock()
		ok, changed := done(), b.changed
		b.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
		}
	}
}

// activity needs the lock.
func (b *box) activity(state proto.State) plan.Activity {
	a := plan.Activity{Last: b.activeAt, Checked: b.pulse.checkedAt}
	if state != proto.StateRunning {
		a.Last = time.Time{}
	} else if b.calls > 0 || b.pulse.working {
		a.Last = time.Now()
	}
	return a
}

func (b *box) status() proto.Sandbox {
	b.mu.Lock()
	v, p := b.view, b.pulse
	activity := b.activity(v.standing.State)
	b.mu.Unlock()

	s := proto.Sandbox{
		Name: b.Name, ID: b.ID, RunID: b.RunID,
		State: v.standing.State, StateReason: v.standing.Reason, Hint: v.standing.Hint,
		RecoveredVia: v.RecoveredVia, Restarts: v.Restarts, Container: v.Container,
		Image: v.Spec.Image, Storage: v.Spec.Storage, Spec: spec.Masked(v.Spec), ImageEntrypoint: v.Entrypoint,
		Resources: proto.SandboxResources{Limits: v.Spec.Limits, DiskUsed: p.disk.used},
		Endpoints: proto.Endpoints{API: "/v1/sandboxes/" + b.Name},
		Warnings:  v.Warnings, CreatedAt: v.CreatedAt, ChangedAt: cmp.Or(v.ChangedAt, v.CreatedAt),
		ExpiresAt: v.Deadlines(activity).First(),
	}
	if v.Gone() {
		s.Endpoints.API = "/v1/sandboxes/" + b.ID
	}
	if c := v.facts.Current(); c != nil {
		s.Resources.DiskEnforcement = c.DiskEnforcement
		if c.State == driver.Running || c.State == driver.Paused {
			s.Endpoints.IP = c.IP
		}
	}
	if p.answer != nil {
		s.Main, s.AgentVersion, s.Resources.Use = p.answer.Main, p.answer.Version, &p.answer.Resources
		if p.answer.GroupOOM {
			s.Warnings = append([]string{"an OOM kill here takes the whole sandbox, agent included; on Kubernetes, set the kubelet's singleProcessOOMKill"}, s.Warnings...)
		}
	}
	if s.State == proto.StateRunning {
		s.Health, s.StateReason = healthOf(v.standing, p)
	}
	if s.Health == proto.Degraded {
		s.Hint = "bulkhead diagnose " + b.Name
	}
	return s
}

// healthOf judges a running sandbox. It has no health until its agent has been heard.
func healthOf(standing plan.Standing, p pulse) (proto.Health, *proto.Reason) {
	switch {
	case standing.Reason != nil:
		return proto.Unresponsive, standing.Reason
	case p.answer == nil:
		return "", nil
	case p.trouble != nil:
		return proto.Degraded, p.trouble
	}
	return proto.Healthy, nil
}
