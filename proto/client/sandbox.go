package client

import (
	"context"
	"io"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Sandbox is one sandbox of a supervisor. Its Agent is reached through the supervisor.
type Sandbox struct {
	Agent
	name string
}

// Sandbox names a sandbox by name or id. It makes no call.
func (c *Client) Sandbox(name string) *Sandbox {
	return &Sandbox{Agent: Agent{c.base.sandbox(name)}, name: name}
}

// Name is the name or id that s was made with.
func (s *Sandbox) Name() string { return s.name }

// Status returns where the sandbox stands. It changes nothing.
func (s *Sandbox) Status(ctx context.Context) (*proto.Sandbox, error) {
	return one[proto.Sandbox](ctx, s.base, request{route: proto.RouteSandbox})
}

// Start brings the sandbox up by whichever step it needs, and returns once its agent answers.
func (s *Sandbox) Start(ctx context.Context, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RouteStart}, options)
}

// Stop ends the sandbox's processes and keeps its workspace.
func (s *Sandbox) Stop(ctx context.Context, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RouteStop}, options)
}

// Pause freezes the sandbox's processes until Start.
func (s *Sandbox) Pause(ctx context.Context, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RoutePause}, options)
}

// Update changes limits or labels in place. Processes, sessions and files stay.
func (s *Sandbox) Update(ctx context.Context, req proto.UpdateRequest, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RouteUpdate, json: req}, options)
}

// Rebuild replaces the container and keeps the workspace. Files outside it go.
func (s *Sandbox) Rebuild(ctx context.Context, req proto.RebuildRequest, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RouteRebuild, json: req}, options)
}

// Delete removes the sandbox and its workspace. Its record stays until retention ends.
func (s *Sandbox) Delete(ctx context.Context, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, s.base, request{route: proto.RouteDelete}, options)
}

// Extend moves the sandbox's TTL and idle deadlines later.
func (s *Sandbox) Extend(ctx context.Context, by time.Duration) (*proto.Sandbox, error) {
	return one[proto.Sandbox](ctx, s.base, request{route: proto.RouteExtend, json: proto.ExtendRequest{By: proto.MillisOf(by)}})
}

// Commit makes an image of the sandbox's files outside its volumes.
func (s *Sandbox) Commit(ctx context.Context, image string) (*proto.Image, error) {
	return one[proto.Image](ctx, s.base, request{route: proto.RouteCommit, json: proto.CommitRequest{Image: image}})
}

// Backup returns the workspace as a tar archive, which the caller must close.
func (s *Sandbox) Backup(ctx context.Context) (io.ReadCloser, error) {
	return s.base.open(ctx, request{route: proto.RouteBackup})
}

// BackupWarnings says what an archive from [Sandbox.Backup] leaves out. It can be called before any of that is read.
func BackupWarnings(archive io.Reader) []string {
	if reply, ok := archive.(*replyBody); ok {
		return reply.header.Values(proto.HeaderWarning)
	}
	return nil
}

// Unsaved finds the changed files that a backup or rebuild would leave out, under the directory that commands start in.
func (s *Sandbox) Unsaved(ctx context.Context, q proto.UnsavedQuery) (*proto.Unsaved, error) {
	return one[proto.Unsaved](ctx, s.base, request{route: proto.RouteUnsaved, query: q})
}

// RestoreExact is Restore, and also removes what the backup lacks.
func (s *Sandbox) RestoreExact(ctx context.Context, archive io.Reader) error {
	return s.base.send(ctx, request{route: proto.RouteRestore, query: proto.RestoreQuery{Exact: true}, body: archive, media: proto.MediaTar})
}

// Restore puts all of a backup into the workspace, or none of it. Files that the backup lacks stay.
func (s *Sandbox) Restore(ctx context.Context, archive io.Reader) error {
	return s.base.send(ctx, request{route: proto.RouteRestore, body: archive, media: proto.MediaTar})
}
