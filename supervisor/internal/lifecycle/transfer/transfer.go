// Package transfer moves a sandbox's files in and out: backups, restores, the copy that a rebuild
// keeps on the host, and reads from a sandbox that is not running. Package workspace has the format.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// A Service runs the transfers of all sandboxes. The methods that take a watchdog run on the
// sandbox's loop, so their speed never depends on a client's.
type Service struct {
	Engine driver.Files
	Spool  workspace.Spool
	// ProgressTimeout ends a transfer that makes no progress.
	ProgressTimeout time.Duration
}

// A Target is the container of a sandbox that a transfer reads or writes.
type Target struct {
	// Record is only read.
	Record    *plan.Record
	Container *driver.Container
	// Agent is nil unless the container's agent takes calls.
	Agent *agentconn.Agent
}

// An access reaches a container's files through its agent if that is set, and otherwise through the engine.
type access struct {
	engine    driver.Files
	container driver.Ref
	agent     *agentconn.Agent
}

// workspaceOf uses the agent for a workspace that exists only while the sandbox runs.
func (s *Service) workspaceOf(t Target) (access, error) {
	a := access{engine: s.Engine, container: t.Container.Ref}
	if !t.Record.Volatile() {
		return a, nil
	}
	if a.agent = t.Agent; a.agent == nil {
		name := t.Record.Spec.Name
		return a, hint.With(proto.CodeSandboxNotRunning.Errorf("cannot reach the workspace of %s: it exists only while the sandbox runs", name),
			proto.Step{Action: proto.ActionStart, Sandbox: name})
	}
	return a, nil
}

func (a access) files(ctx context.Context) workspace.Files {
	return func(path string) (io.ReadCloser, error) {
		if a.agent != nil {
			return a.agent.Download(ctx, proto.FileQuery{Path: path})
		}
		return a.engine.ReadArchive(ctx, a.container, path)
	}
}

func (a access) write(ctx context.Context, dir string, produce func(io.Writer) error) error {
	archive := workspace.Pipe(produce)
	defer archive.Close()
	if a.agent != nil {
		return a.agent.Upload(ctx, proto.FileQuery{Path: dir}, archive)
	}
	return a.engine.WriteArchive(ctx, a.container, dir, archive)
}

// Files gives a client the files of a container in any state, through the engine.
func (s *Service) Files(ctx context.Context, t Target) workspace.Files {
	return s.forClient(ctx, access{engine: s.Engine, container: t.Container.Ref})
}

// Backup returns the workspace as a tar archive, and calls done when that has been read or closed.
func (s *Service) Backup(ctx context.Context, t Target, done func()) (io.ReadCloser, error) {
	spec := t.Record.Spec
	a, err := s.workspaceOf(t)
	if err != nil {
		return nil, err
	}
	archive, err := s.forClient(ctx, a).Archive(spec.WorkspacePath(), true)
	if err != nil {
		return nil, fmt.Errorf("cannot back up %s: %w", spec.Name, err)
	}
	return workspace.Pipe(func(w io.Writer) error {
		defer done()
		defer archive.Close()
		err := workspace.Export(w, archive, spec)
		if errors.Is(err, proto.CodeBadArchive) {
			return proto.CodeBackupFailed.Errorf("cannot back up %s: its files changed while they were read, or the engine broke off", spec.Name).
				WithHint("pause or stop it, and try again")
		}
		return err
	}), nil
}

// Receive checks a backup and keeps it in a temporary file, so that a bad or slow upload does not affect the sandbox.
func (s *Service) Receive(archive io.Reader) (*os.File, error) {
	return s.Spool.Hold(func(w io.Writer) error { return workspace.Check(w, archive) })
}

// Restore unpacks a backup from [Service.Receive] over the workspace.
func (s *Service) Restore(ctx context.Context, t Target, backup io.Reader, watchdog *wait.Watchdog) error {
	return s.onLoop(ctx, t, watchdog, "restore", func(ctx context.Context, a access, watch watcher) error {
		spec := t.Record.Spec
		top, err := a.files(ctx).Stat(spec.WorkspacePath(), true)
		if err != nil {
			return err
		}
		return a.write(ctx, spec.WorkspacePath(), func(w io.Writer) error {
			return workspace.Import(w, watch(backup), spec, workspace.Owner{UID: top.UID, GID: top.GID})
		})
	})
}

// SaveToHost copies the workspace of a container that is about to be replaced.
func (s *Service) SaveToHost(ctx context.Context, t Target, watchdog *wait.Watchdog) error {
	return s.onLoop(ctx, t, watchdog, "back up", func(ctx context.Context, a access, watch watcher) error {
		archive, err := a.files(ctx).Archive(t.Record.Spec.WorkspacePath(), true)
		if err != nil {
			return err
		}
		defer archive.Close()
		return s.Spool.Keep(t.Record.ID, func(w io.Writer) error { return workspace.Export(w, watch(archive), t.Record.Spec) })
	})
}

// RestoreFromHost puts the copy from [Service.SaveToHost] into a container.
func (s *Service) RestoreFromHost(ctx context.Context, t Target, watchdog *wait.Watchdog) error {
	return s.onLoop(ctx, t, watchdog, "restore", func(ctx context.Context, a access, watch watcher) error {
		backup, err := os.Open(s.Spool.Path(t.Record.ID))
		if err != nil {
			return proto.CodeBackupFailed.Errorf("cannot restore the workspace of %s: %w", t.Record.Spec.Name, err)
		}
		defer backup.Close()
		if a.agent != nil {
			return a.write(ctx, t.Record.Spec.WorkspacePath(), func(w io.Writer) error { return workspace.Check(w, watch(backup)) })
		}
		// A container that has never run may have no workspace directory yet.
		return a.write(ctx, "/", func(w io.Writer) error { return workspace.Enclose(w, watch(backup)) })
	})
}
