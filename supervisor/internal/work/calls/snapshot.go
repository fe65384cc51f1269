package calls

import (
	"context"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/snapshot"
)

// Snapshot saves the sandbox's files and settings under a name.
func (b *Sandbox) Snapshot(ctx context.Context, req proto.SnapshotRequest) (proto.Snapshot, error) {
	return do(ctx, b, request{route: proto.RouteCreateSnapshot, body: req, about: req.Name}, func(*call) (proto.Snapshot, error) {
		return b.sandboxes.Snapshots().Take(ctx, b.id.ID, req.Name)
	})
}

// Fork makes sandboxes that start with this one's files and settings. It goes on if its caller leaves, so that a retry finds them.
func (b *Sandbox) Fork(ctx context.Context, req proto.ForkRequest) ([]proto.Sandbox, error) {
	return b.fork(ctx, req, func(ctx context.Context, parent proto.Sandbox, create snapshot.Creator) ([]proto.Sandbox, error) {
		return b.sandboxes.Snapshots().Fork(ctx, parent, req, create)
	})
}

// ForkAs is Fork for a caller that chooses the names, and the settings that override this sandbox's.
func (b *Sandbox) ForkAs(ctx context.Context, names []string, given proto.Spec) ([]proto.Sandbox, error) {
	return b.fork(ctx, proto.ForkRequest{Count: len(names)}, func(ctx context.Context, parent proto.Sandbox, create snapshot.Creator) ([]proto.Sandbox, error) {
		return b.sandboxes.Snapshots().ForkAs(ctx, parent, names, given, create)
	})
}

func (b *Sandbox) fork(ctx context.Context, req proto.ForkRequest, work func(context.Context, proto.Sandbox, snapshot.Creator) ([]proto.Sandbox, error)) ([]proto.Sandbox, error) {
	r := request{route: proto.RouteFork, body: req, about: "into " + strconv.Itoa(max(req.Count, 1))}
	return do(ctx, b, r, func(c *call) (forks []proto.Sandbox, err error) {
		parent, err := b.sandboxes.Status(b.id.ID)
		if err != nil {
			return nil, err
		}
		creator := b.For(b.caller)
		creator.RequestID = c.requestID
		type outcome struct {
			forks []proto.Sandbox
			err   error
		}
		ended := make(chan outcome, 1)
		started := b.tracker.background(func(ctx context.Context) {
			forks, err := work(ctx, parent, func(ctx context.Context, s proto.Spec) (*proto.Operation, error) {
				return creator.Create(ctx, s, proto.OperationQuery{NoWait: true})
			})
			ended <- outcome{forks, err}
		})
		if !started {
			return nil, ErrStopping
		}
		select {
		case o := <-ended:
			return o.forks, o.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}

// Reset returns the sandbox's files to those of a snapshot.
func (b *Sandbox) Reset(ctx context.Context, req proto.ResetRequest, q proto.OperationQuery) (*proto.Operation, error) {
	return b.operate(ctx, request{route: proto.RouteReset, body: req, about: "to " + req.Snapshot}, q, func(by sandbox.Caller) (proto.Operation, error) {
		return b.sandboxes.Reset(ctx, by, b.id.ID, req)
	})
}

// Snapshots lists snapshots.
func (c Client) Snapshots(ctx context.Context) ([]proto.Snapshot, error) {
	return c.service.sandboxes.Snapshots().List(ctx), nil
}

// Snapshot returns the snapshot that has ref as its name or id.
func (c Client) Snapshot(ctx context.Context, ref string) (proto.Snapshot, error) {
	return c.service.sandboxes.Snapshot(ctx, ref)
}

// DeleteSnapshot frees a snapshot's name, and its files once no sandbox uses them.
func (c Client) DeleteSnapshot(ctx context.Context, ref string) (proto.Snapshot, error) {
	if err := c.May(proto.RouteDeleteSnapshot); err != nil {
		return proto.Snapshot{}, err
	}
	return c.service.sandboxes.Snapshots().Delete(ctx, ref)
}
