package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A job is the body of an operation's row.
type job struct {
	proto.Operation
	Who       string       `json:"who"`
	Request   plan.Request `json:"request"`
	StartedAt time.Time    `json:"started_at,omitzero"`
	EndedAt   time.Time    `json:"ended_at,omitzero"`
}

// row is nil for nil.
func (j *job) row() *store.OperationRow {
	if j == nil {
		return nil
	}
	body, _ := json.Marshal(j) // it came from JSON, or is plain data
	return &store.OperationRow{ID: j.ID, SandboxID: j.SandboxID, EndedAt: j.EndedAt, Body: body}
}

// timed returns the operation with its times as of now.
func (j *job) timed(now time.Time) proto.Operation {
	op, end := j.Operation, cmp.Or(j.EndedAt, now)
	start := cmp.Or(j.StartedAt, end)
	op.QueueWait, op.Duration = proto.Millis(start.Sub(op.CreatedAt).Milliseconds()), proto.MillisOf(end.Sub(start))
	return op
}

// An operation is a job that has not ended. Only its sandbox's loop changes it.
type operation struct {
	// resumedAt is when this supervisor took it over from an earlier one.
	resumedAt time.Time
	done      chan struct{}

	// mu guards all of job but its ids, Kind and Request.
	mu sync.Mutex
	job
}

func newOperation(j job) *operation { return &operation{job: j, done: make(chan struct{})} }

func (op *operation) read() job {
	op.mu.Lock()
	defer op.mu.Unlock()
	return op.job
}

func (op *operation) write(j job) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.State, op.Progress, op.Warnings, op.Error, op.StartedAt, op.EndedAt = j.State, j.Progress, j.Warnings, j.Error, j.StartedAt, j.EndedAt
}

func (b *box) newJob(by Caller, req plan.Request, warnings []string) job {
	req.Operation = ident.New("op")
	return job{Who: by.Who, Request: req, Operation: proto.Operation{
		ID: req.Operation, Kind: req.Kind, Sandbox: b.Name, SandboxID: b.ID, RequestID: by.RequestID,
		State: proto.OpQueued, Warnings: warnings, CreatedAt: time.Now(),
	}}
}

// Create records a sandbox, and returns the operation that makes it.
func (m *Manager) Create(ctx context.Context, by Caller, s proto.Spec) (proto.Operation, error) {
	s, err := spec.Prepare(s, spec.Defaults{Limits: m.config.Limits, Network: m.config.Network})
	if err != nil {
		return proto.Operation{}, err
	}
	warnings, err := m.vet(s)
	if err != nil {
		return proto.Operation{}, err
	}
	// What an earlier store left under this name must never be taken for part of this create, and removed with it.
	taken := m.current(s.Name) != nil
	if !taken {
		if taken, err = m.adopt(ctx, s.Name); err != nil {
			return proto.Operation{}, err
		}
	}
	b := m.newBox(stored{Record: plan.Record{ID: ident.New(spec.IDPrefix), RunID: ident.New("run"), Spec: s, CreatedAt: time.Now()}, Warnings: warnings})
	j := b.newJob(by, plan.Request{Kind: proto.OpCreate}, warnings)
	op := newOperation(j)
	b.queue = []*operation{op}
	b.admitting.Lock()
	defer b.admitting.Unlock()
	if taken || !m.enrol(b) {
		return proto.Operation{}, proto.CodeSandboxExists.Errorf("cannot create %s: a sandbox has that name", s.Name).
			WithHint("choose another, or see it with `bulkhead status %s`", s.Name)
	}
	if err = m.register(op); err == nil {
		err = b.save(ctx, &j)
	}
	if err != nil {
		m.unregister(op)
		m.dismiss(b)
		close(b.retired)
		return proto.Operation{}, err
	}
	m.launch(b)
	return j.Operation, nil
}

// vet refuses what the engine cannot honour, and warns of what may surprise.
func (m *Manager) vet(s proto.Spec) (warnings []string, err error) {
	warnings, err = m.engine.Validate(s)
	return append(warnings, spec.Warnings(s)...), err
}

// Change begins a start, stop, pause or delete.
func (m *Manager) Change(ctx context.Context, by Caller, ref string, kind proto.OperationKind) (proto.Operation, error) {
	b, err := m.find(ref)
	if err != nil {
		return proto.Operation{}, err
	}
	req, who := plan.Request{Kind: kind}, cmp.Or(by.Who, "a caller")
	switch kind {
	case proto.OpStart:
	case proto.OpStop:
		req.Why = proto.Reason{Code: proto.ReasonStoppedByUser, Message: "stopped by " + who}
	case proto.OpDelete:
		req.Why = proto.Reason{Code: proto.ReasonDeletedByUser, Message: "deleted by " + who}
	case proto.OpPause:
		if _, ok := m.engine.(driver.Pauser); !ok {
			return proto.Operation{}, proto.CodeUnsupported.Errorf("cannot pause %s: the engine cannot pause", b.Name).
				WithHint("run `bulkhead stop %s` instead", b.Name)
		}
		req.Why = proto.Reason{Code: proto.ReasonPausedByUser, Message: "paused by " + who}
	default:
		return proto.Operation{}, proto.CodeInvalidRequest.Errorf("cannot %s a sandbox without its settings", kind)
	}
	return b.submit(ctx, by, req, nil)
}

// Rebuild begins a rebuild.
func (m *Manager) Rebuild(ctx context.Context, by Caller, ref string, req proto.RebuildRequest) (proto.Operation, error) {
	b, err := m.find(ref)
	if err != nil {
		return proto.Operation{}, err
	}
	req.Image = strings.TrimSpace(req.Image)
	warnings, err := m.vet(plan.Rebuilt(b.snapshot().Spec, req))
	if err = cmp.Or(spec.CheckLimits(req.Limits), err); err != nil {
		return proto.Operation{}, err
	}
	warnings = append(warnings, "files outside "+proto.Workspace+" are not kept")
	return b.submit(ctx, by, plan.Request{Kind: proto.OpRebuild, Rebuild: req}, warnings)
}

// submit puts an operation on disk, and then in the sandbox's queue.
func (b *box) submit(ctx context.Context, by Caller, req plan.Request, warnings []string) (proto.Operation, error) {
	b.admitting.Lock()
	defer b.admitting.Unlock()
	b.mu.Lock()
	var deletion *operation
	if b.doomed() {
		deletion = b.queue[len(b.queue)-1]
	}
	standing := b.view.standing
	b.mu.Unlock()
	select {
	case <-b.retired:
		return proto.Operation{}, plan.Standing{State: proto.StateDeleted, Reason: standing.Reason}.Refusal(string(req.Kind), b.Name)
	default:
	}
	if deletion != nil && req.Kind == proto.OpDelete {
		j := deletion.read()
		return j.timed(time.Now()), nil
	} else if deletion != nil {
		return proto.Operation{}, plan.Standing{State: proto.StateDeleting}.Refusal(string(req.Kind), b.Name)
	}

	j := b.newJob(by, req, warnings)
	op := newOperation(j)
	err := b.m.register(op)
	if err == nil {
		err = b.m.db.Save(ctx, nil, j.row())
	}
	if err != nil {
		b.m.unregister(op)
		return proto.Operation{}, err
	}
	b.mu.Lock()
	if b.queue = append(b.queue, op); b.doomed() && b.interrupt != nil {
		b.interrupt(errDeleted)
	}
	b.mu.Unlock()
	b.look()
	return j.Operation, nil
}

// register counts an operation against the bound. A delete is always let in: it makes room, and a sandbox has only one.
func (m *Manager) register(op *operation) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.operations) >= m.config.Workers+m.config.MaxQueued && op.Kind != proto.OpDelete {
		return proto.CodeBusy.Errorf("cannot %s %s: %d operations are under way or waiting", op.Kind, op.Sandbox, len(m.operations)).
			WithHint("try again when some have ended")
	}
	m.operations[op.ID] = op
	return nil
}

func (m *Manager) unregister(op *operation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.operations, op.ID)
}

// Operation returns an operation when it has ended, or as it stands when ctx ends, which is no error.
func (m *Manager) Operation(ctx context.Context, id string) (proto.Operation, error) {
	m.mu.RLock()
	op := m.operations[id]
	m.mu.RUnlock()
	var j job
	if op != nil {
		select {
		case <-op.done:
		case <-ctx.Done():
		case <-m.life.Done():
		}
		j = op.read()
		return j.timed(time.Now()), nil
	}
	body, err := m.db.Operation(context.WithoutCancel(ctx), id)
	if err == nil {
		err = json.Unmarshal(body, &j)
	}
	return j.timed(time.Now()), err
}

// Extend moves a sandbox's deadlines later.
func (m *Manager) Extend(ctx context.Context, ref string, req proto.ExtendRequest) (proto.Sandbox, error) {
	b, err := m.find(ref)
	if err = cmp.Or(err, spec.CheckDuration("an extension", req.By)); err != nil {
		return proto.Sandbox{}, err
	}
	err = b.do(ctx, "extend", func() error {
		b.mu.Lock()
		activity := b.activity(b.view.standing.State)
		b.mu.Unlock()
		b.facts.Now = time.Now()
		if refusal := b.record.Extend(req.By.Duration(), activity, b.facts); refusal != nil {
			return refusal
		}
		return b.settle(ctx, nil)
	})
	return b.status(), err
}
