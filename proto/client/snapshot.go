package client

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Snapshot saves all of the sandbox's files and its settings under a name. Give that as
// [proto.Spec.From] to make a sandbox from it.
func (s *Sandbox) Snapshot(ctx context.Context, name string) (*proto.Snapshot, error) {
	return one[proto.Snapshot](ctx, s.base, request{route: proto.RouteCreateSnapshot, json: proto.SnapshotRequest{Name: name}})
}

// Fork makes sandboxes that start with this one's files and settings, and returns once all of them run.
// If one cannot be made, none is.
func (s *Sandbox) Fork(ctx context.Context, req proto.ForkRequest) ([]proto.Sandbox, error) {
	return list[proto.Sandbox](ctx, s.base, request{route: proto.RouteFork, json: req})
}

// Reset returns the sandbox's files to those of a snapshot. If it fails, the sandbox keeps the files that it had.
func (s *Sandbox) Reset(ctx context.Context, snapshot string, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RouteReset, json: proto.ResetRequest{Snapshot: snapshot}}, options)
}

// Snapshots lists snapshots, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]proto.Snapshot, error) {
	return list[proto.Snapshot](ctx, c.base, request{route: proto.RouteSnapshots})
}

// Snapshot returns the snapshot that has a name or an id.
func (c *Client) Snapshot(ctx context.Context, name string) (*proto.Snapshot, error) {
	return one[proto.Snapshot](ctx, c.base, request{route: proto.RouteSnapshot, param: name})
}

// DeleteSnapshot frees a snapshot's name at once, and its files once no sandbox uses them. It returns the snapshot as it was.
func (c *Client) DeleteSnapshot(ctx context.Context, name string) (*proto.Snapshot, error) {
	return one[proto.Snapshot](ctx, c.base, request{route: proto.RouteDeleteSnapshot, param: name})
}
