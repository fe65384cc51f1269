package calls

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// Sandboxes lists sandboxes.
func (c Client) Sandboxes(ctx context.Context, q proto.SandboxQuery) ([]proto.Sandbox, error) {
	boxes, problems := append([]proto.Sandbox{}, c.service.sandboxes.List(q)...), c.service.RecordingProblems()
	c.service.evidence.AddFaults(ctx, boxes)
	for i := range boxes {
		boxes[i].Warnings = slices.Concat(boxes[i].Warnings, problems)
		c.service.network.Describe(&boxes[i])
	}
	return boxes, nil
}

// Status returns where the sandbox stands. It changes nothing.
func (b *Sandbox) Status(ctx context.Context) (*proto.Sandbox, error) {
	return do(ctx, b, request{route: proto.RouteSandbox}, func(*call) (*proto.Sandbox, error) {
		box, err := b.sandboxes.Status(b.id.ID)
		if err != nil {
			return nil, err
		}
		box.Warnings = slices.Concat(box.Warnings, b.RecordingProblems())
		b.network.Describe(&box)
		boxes := []proto.Sandbox{box}
		b.evidence.AddFaults(ctx, boxes)
		return &boxes[0], nil
	})
}

// Operation returns an operation when it has ended, or as it stands after wait.
func (c Client) Operation(ctx context.Context, id string, wait time.Duration) (*proto.Operation, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	op, err := c.service.sandboxes.Operation(ctx, id)
	return &op, err
}

// Create makes a sandbox. It is the one call that is recorded after it has begun, since until then there is no history to hold it.
func (c Client) Create(ctx context.Context, spec proto.Spec, q proto.OperationQuery) (*proto.Operation, error) {
	if err := c.May(proto.RouteCreate); err != nil {
		return nil, err
	}
	c.RequestID = c.requestID()
	op, err := c.createOnce(ctx, spec)
	if err != nil {
		return nil, err
	}
	b := c.Sandbox(op.SandboxID)
	r := request{route: proto.RouteCreate, body: spec, about: b.id.Name + " from " + cmp.Or(spec.From, spec.Image)}
	if b.err != nil {
		// A create that has already failed may have left no sandbox, and then it is not recorded.
		b.err, r.route.Kind = nil, ""
	}
	return b.operate(ctx, r, q, func(sandbox.Caller) (proto.Operation, error) { return op, nil })
}

// Start brings the sandbox up by whichever step it needs.
func (b *Sandbox) Start(ctx context.Context, q proto.OperationQuery) (*proto.Operation, error) {
	return b.change(ctx, proto.RouteStart, proto.OpStart, q)
}

// Stop ends the sandbox's processes and keeps its workspace.
func (b *Sandbox) Stop(ctx context.Context, q proto.OperationQuery) (*proto.Operation, error) {
	return b.change(ctx, proto.RouteStop, proto.OpStop, q)
}

// Pause freezes the sandbox's processes.
func (b *Sandbox) Pause(ctx context.Context, q proto.OperationQuery) (*proto.Operation, error) {
	return b.change(ctx, proto.RoutePause, proto.OpPause, q)
}

// Delete removes the sandbox and its workspace.
func (b *Sandbox) Delete(ctx context.Context, q proto.OperationQuery) (*proto.Operation, error) {
	return b.change(ctx, proto.RouteDelete, proto.OpDelete, q)
}

func (b *Sandbox) change(ctx context.Context, route proto.Route, kind proto.OperationKind, q proto.OperationQuery) (*proto.Operation, error) {
	return b.operate(ctx, request{route: route}, q, func(by sandbox.Caller) (proto.Operation, error) {
		return b.sandboxes.Change(ctx, by, b.id.ID, kind)
	})
}

// Rebuild replaces the container and keeps the workspace.
func (b *Sandbox) Rebuild(ctx context.Context, req proto.RebuildRequest, q proto.OperationQuery) (*proto.Operation, error) {
	return b.operate(ctx, request{route: proto.RouteRebuild, body: req, about: req.Image}, q, func(by sandbox.Caller) (proto.Operation, error) {
		return b.sandboxes.Rebuild(ctx, by, b.id.ID, req)
	})
}

// Update changes the sandbox's limits or labels in place.
func (b *Sandbox) Update(ctx context.Context, req proto.UpdateRequest, q proto.OperationQuery) (*proto.Operation, error) {
	return b.operate(ctx, request{route: proto.RouteUpdate, body: req}, q, func(by sandbox.Caller) (proto.Operation, error) {
		return b.sandboxes.Update(ctx, by, b.id.ID, req)
	})
}

// operate is do for a call that queues an operation. Unless q says otherwise, it waits for the operation's end.
func (b *Sandbox) operate(ctx context.Context, r request, q proto.OperationQuery, queue func(sandbox.Caller) (proto.Operation, error)) (*proto.Operation, error) {
	r.query = q
	return do(ctx, b, r, func(c *call) (*proto.Operation, error) {
		op, err := queue(sandbox.Caller{RequestID: c.requestID, Who: b.caller.Name})
		if err != nil {
			return nil, err
		}
		if q.NoWait {
			if entry := c.takeEntry(); entry != nil {
				entry.Answer(http.StatusAccepted, encode(op))
				b.tracker.background(func(ctx context.Context) { b.recordOutcome(ctx, entry, op.ID) })
			}
			return &op, nil
		}
		return b.await(ctx, op.ID)
	})
}

// await returns an operation once it has succeeded.
func (s *Service) await(ctx context.Context, id string) (*proto.Operation, error) {
	op, err := s.sandboxes.Operation(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case op.Error != nil:
		return nil, op.Error
	case !op.State.Ended():
		return nil, hint.With(proto.ErrorOf(Interrupted(ctx, ctx.Err())), proto.Step{Action: proto.ActionOperation, ID: op.ID, Note: "the operation goes on"})
	}
	return &op, nil
}

// recordOutcome has history show a call that was only accepted as if its caller had waited.
// If the supervisor stops first, it stays accepted.
func (s *Service) recordOutcome(ctx context.Context, entry *history.Entry, operationID string) {
	switch op, err := s.sandboxes.Operation(ctx, operationID); {
	case err != nil || !op.State.Ended():
	case op.Error != nil:
		entry.Refuse(op.Error)
	default:
		entry.Answer(http.StatusOK, encode(op))
	}
}

// Extend moves the sandbox's deadlines later.
func (b *Sandbox) Extend(ctx context.Context, req proto.ExtendRequest) (proto.Sandbox, error) {
	r := request{route: proto.RouteExtend, body: req, about: "by " + human.Duration(req.By.Duration())}
	return do(ctx, b, r, func(*call) (proto.Sandbox, error) { return b.sandboxes.Extend(ctx, b.id.ID, req) })
}

// Commit makes an image of the sandbox's files outside its volumes.
func (b *Sandbox) Commit(ctx context.Context, req proto.CommitRequest) (proto.Image, error) {
	r := request{route: proto.RouteCommit, body: req, about: "as " + req.Image}
	return do(ctx, b, r, func(*call) (proto.Image, error) { return b.sandboxes.Commit(ctx, b.id.ID, req) })
}

// Backup returns the workspace as a tar archive, which the caller must close, and what a person should know of it.
func (b *Sandbox) Backup(ctx context.Context) (archive io.ReadCloser, warnings []string, err error) {
	archive, err = stream(ctx, b, request{route: proto.RouteBackup}, func(*call) (io.ReadCloser, error) {
		backup, err := b.sandboxes.Backup(ctx, b.id.ID)
		if err != nil {
			return nil, err
		}
		warnings = backup.Warnings
		return backup, nil
	})
	return archive, warnings, err
}

// Restore puts a backup into the workspace.
func (b *Sandbox) Restore(ctx context.Context, q proto.RestoreQuery, archive io.Reader) error {
	return doWithoutReply(ctx, b, request{route: proto.RouteRestore, query: q}, func(c *call) error {
		return c.withUpload(ctx, archive, func(archive io.Reader) error { return b.sandboxes.Restore(ctx, b.id.ID, archive, q) })
	})
}

// Unsaved finds the changed files that a rebuild would drop.
func (b *Sandbox) Unsaved(ctx context.Context, q proto.UnsavedQuery) (proto.Unsaved, error) {
	return do(ctx, b, request{route: proto.RouteUnsaved}, func(*call) (proto.Unsaved, error) { return b.sandboxes.Unsaved(ctx, b.id.ID, q) })
}
