package sandbox

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/admission"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A Caller is who asked for a change.
type Caller struct {
	RequestID string
	Who       string
}

func (h *handle) newOperation(by Caller, req plan.Request, warnings []string) inbox.Operation {
	req.Operation = ident.New("op")
	return inbox.Operation{Who: by.Who, Request: req, Operation: proto.Operation{
		ID: req.Operation, Kind: req.Kind, Sandbox: h.Name, SandboxID: h.ID, RequestID: by.RequestID,
		State: proto.OpQueued, Warnings: warnings, CreatedAt: time.Now(),
	}}
}

func (h *handle) submit(ctx context.Context, by Caller, req plan.Request, warnings []string) (proto.Operation, error) {
	return h.inbox.Submit(ctx, h.newOperation(by, req, warnings), nil)
}

// Create records a sandbox, and returns the operation that makes it.
func (m *Manager) Create(ctx context.Context, by Caller, s proto.Spec) (proto.Operation, error) {
	record, release, err := m.prepare(ctx, s)
	if err != nil {
		return proto.Operation{}, err
	}
	defer release()
	return m.create(ctx, by, record)
}

// prepare checks a spec and fills it in. The snapshot that it names, if any, stays until release.
func (m *Manager) prepare(ctx context.Context, s proto.Spec) (record stored, release func(), err error) {
	if s.From != "" {
		return m.prepareFrom(ctx, s)
	}
	record.Spec, err = spec.Prepare(s, m.config.Defaults)
	return record, func() {}, err
}

// create takes a record that has a prepared spec, and no ids yet.
func (m *Manager) create(ctx context.Context, by Caller, record stored) (proto.Operation, error) {
	s := record.Spec
	warnings, err := m.check(s)
	if err != nil {
		return proto.Operation{}, err
	}
	// What an earlier store left under this name is adopted first, so that a failed create never removes it.
	taken := m.sandboxes.get(s.Name) != nil
	if !taken {
		if taken, err = m.adopt(ctx, s.Name); err != nil {
			return proto.Operation{}, err
		}
	}
	warnings = append(warnings, record.Warnings...)
	record.ID, record.RunID, record.CreatedAt, record.Warnings = ident.New(spec.IDPrefix), ident.New("run"), time.Now(), warnings
	h := m.newHandle(record)
	if taken || !m.sandboxes.reserve(h) {
		return proto.Operation{}, hint.With(proto.CodeSandboxExists.Errorf("cannot create %s: a sandbox has that name", s.Name),
			proto.Step{Action: proto.ActionStatus, Sandbox: s.Name, Note: "that shows it, or choose another name"})
	}
	op, err := h.inbox.Submit(ctx, h.newOperation(by, plan.Request{Kind: proto.OpCreate}, warnings), record.row())
	if err != nil {
		m.sandboxes.release(h)
		return op, err
	}
	m.launch(h)
	return op, nil
}

// check refuses a new sandbox that the engine or the host could never run.
func (m *Manager) check(s proto.Spec) (warnings []string, err error) {
	warnings, err = validate(m.engine, s)
	return warnings, cmp.Or(err, m.config.Admission.Refuse(s.Name, admission.ShareOf(s.Limits)))
}

// CheckGroup implements [snapshot.Sandboxes].
func (m *Manager) CheckGroup(verb string, count int, each proto.Limits) error {
	return m.config.Admission.RefuseGroup(verb, count, admission.ShareOf(each))
}

// validate refuses a spec that the engine cannot honour, and warns of what may surprise its author.
func validate(engine driver.Engine, s proto.Spec) (warnings []string, err error) {
	warnings, err = engine.Validate(s)
	return append(warnings, spec.Warnings(s)...), err
}

// Change begins a start, stop, pause or delete.
func (m *Manager) Change(ctx context.Context, by Caller, ref string, kind proto.OperationKind) (proto.Operation, error) {
	h, err := m.find(ref)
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
			return proto.Operation{}, hint.With(proto.CodeUnsupported.Errorf("cannot pause %s: the engine cannot pause", h.Name),
				proto.Step{Action: proto.ActionStop, Sandbox: h.Name, Note: "that ends its processes"})
		}
		req.Why = proto.Reason{Code: proto.ReasonPausedByUser, Message: "paused by " + who}
	default:
		return proto.Operation{}, proto.CodeInvalidRequest.Errorf("cannot %s a sandbox without its settings", kind)
	}
	return h.submit(ctx, by, req, nil)
}

// Rebuild begins a rebuild.
func (m *Manager) Rebuild(ctx context.Context, by Caller, ref string, req proto.RebuildRequest) (proto.Operation, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Operation{}, err
	}
	req.Image, req.Limits = strings.TrimSpace(req.Image), spec.RaiseToSafe(req.Limits)
	rebuilt := plan.Rebuilt(h.view.Get().record.Spec, req)
	warnings, err := validate(m.engine, rebuilt)
	if err = cmp.Or(spec.CheckLimits(req.Limits), err); err != nil {
		return proto.Operation{}, err
	}
	var unsaved proto.Unsaved
	if req.Keep, unsaved, err = m.checkKeep(ctx, h, req.Keep); err != nil {
		return proto.Operation{}, err
	}
	warnings = append(warnings, spec.BeyondHost(req.Limits, m.capacity(ctx, req.Limits))...)
	warnings = append(warnings, "files outside "+strings.Join(append([]string{rebuilt.WorkspacePath()}, req.Keep...), " and ")+" are not kept")
	if unsaved.Dir != "" {
		warnings = append(warnings, hint.Unsaved(unsaved))
	}
	return h.submit(ctx, by, plan.Request{Kind: proto.OpRebuild, Rebuild: req}, warnings)
}

// Operation returns an operation once it has ended, or as it is when ctx ends, which is not an error.
func (m *Manager) Operation(ctx context.Context, id string) (proto.Operation, error) {
	return m.operations.Wait(ctx, id)
}

// Extend moves a sandbox's deadlines later.
func (m *Manager) Extend(ctx context.Context, ref string, req proto.ExtendRequest) (proto.Sandbox, error) {
	h, err := m.find(ref)
	if err = cmp.Or(err, spec.CheckDuration("an extension", req.By)); err != nil {
		return proto.Sandbox{}, err
	}
	err = h.inbox.Do(ctx, inbox.Task{Verb: "extend", Run: func(_ context.Context, record *plan.Record, facts plan.Facts) error {
		if refusal := record.Extend(req.By.Duration(), h.activity(), facts); refusal != nil {
			return refusal
		}
		return nil
	}})
	return h.status(), err
}

// Commit makes an image of a sandbox.
func (m *Manager) Commit(ctx context.Context, ref string, req proto.CommitRequest) (image proto.Image, err error) {
	h, err := m.find(ref)
	if err != nil {
		return image, err
	}
	committer, ok := m.engine.(driver.Committer)
	if !ok {
		return image, hint.With(proto.CodeUnsupported.Errorf("cannot commit %s: the engine cannot make images", h.Name),
			proto.Step{Action: proto.ActionBackup, Sandbox: h.Name, Path: h.Name + ".tar", Note: "that saves its workspace"})
	}
	defer h.probes.Activity.BeginCall()(true)
	err = h.inbox.Do(ctx, inbox.Task{Verb: "commit", PausesContainer: true, Run: func(ctx context.Context, record *plan.Record, facts plan.Facts) error {
		c, err := record.FilesIn("commit", facts)
		if err != nil {
			return err
		}
		ctx, cancel := h.watchdog.WithTimeout(ctx, imageTimeout)
		defer cancel()
		image, err = committer.Commit(ctx, c.Ref, strings.TrimSpace(req.Image))
		image.Warnings = append(image.Warnings, spec.CommitWarnings(record.Spec)...)
		return err
	}})
	return image, err
}
