// Package transfer moves a sandbox's files in and out: backups, restores, the copies that a rebuild
// keeps on the host, and reads from a sandbox that is not running. It bounds how long each may
// stall, and package workspace does the copying.
package transfer

import (
	"cmp"
	"context"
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

// askTimeout bounds a question to an agent.
const askTimeout = 5 * time.Second

// A Service runs the transfers of all sandboxes. The methods that take a watchdog run on the
// sandbox's loop, so their speed never depends on a client's.
type Service struct {
	Engine driver.Driver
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

// containerFor refuses a directory that exists only while the sandbox runs, unless it does.
func (s *Service) containerFor(t Target, dir string) (workspace.Container, error) {
	spec := t.Record.Spec
	c := workspace.Container{Engine: s.Engine, Ref: t.Container.Ref, Spec: spec}
	volatile := t.Record.VolatileDir(dir)
	if dir == spec.WorkspacePath() {
		volatile = t.Record.Volatile()
	}
	if !volatile {
		return c, nil
	}
	if t.Agent == nil {
		return c, hint.With(proto.CodeSandboxNotRunning.Errorf("cannot reach %s of %s: it exists only while the sandbox runs", dir, spec.Name),
			proto.Step{Action: proto.ActionStart, Sandbox: spec.Name})
	}
	c.Agent = t.Agent
	return c, nil
}

// Files gives a client the files of a container in any state, through the engine.
func (s *Service) Files(ctx context.Context, t Target) workspace.Files {
	return func(path string) (io.ReadCloser, error) {
		return s.forClient(ctx, t, func(ctx context.Context) (io.ReadCloser, error) {
			return s.Engine.ReadArchive(ctx, t.Container.Ref, path)
		}, func() {})
	}
}

// Backup returns the workspace as a tar archive, and calls done when that is closed.
func (s *Service) Backup(ctx context.Context, t Target, done func()) (*workspace.Backup, error) {
	c, err := s.containerFor(t, t.Record.Spec.WorkspacePath())
	if err != nil {
		return nil, err
	}
	var backup workspace.Backup
	if unsaved := s.Unsaved(ctx, t, nil); unsaved.Dir != "" {
		backup.Warnings = []string{unsaved.Message + "; the backup leaves that directory out, which creating the sandbox with --workspace workdir avoids"}
	}
	backup.ReadCloser, err = s.forClient(ctx, t, func(ctx context.Context) (io.ReadCloser, error) {
		saved, err := c.Backup(ctx)
		if err == nil {
			backup.Warnings = append(backup.Warnings, saved.Warnings...)
		}
		return saved, err
	}, done)
	if err != nil {
		return nil, err
	}
	return &backup, nil
}

// Unsaved returns the changed files that a backup, or a rebuild that keeps some directories, would leave out.
func (s *Service) Unsaved(ctx context.Context, t Target, keep []string) proto.Unsaved {
	workDir := t.Container.WorkDir
	if workDir == "" && t.Agent != nil {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		workDir, _ = t.Agent.WorkDir(asking) // If neither the engine nor the agent says, there is nowhere to look.
	}
	c, err := s.containerFor(t, workDir)
	if err != nil && t.Container.State != driver.Running && t.Container.State != driver.Paused {
		return proto.Unsaved{} // They went when the container stopped.
	}
	return c.Unsaved(ctx, workDir, keep)
}

// CheckKept refuses a directory to keep that does not exist, so that a mistyped path stops
// nothing. If that is the directory that commands start in, it is left out instead, since hints always name it.
func (s *Service) CheckKept(ctx context.Context, t Target, dirs []string) (existing []string, err error) {
	for _, dir := range dirs {
		var missing error
		if c, err := s.containerFor(t, dir); err == nil {
			missing = c.CheckDirectory(ctx, dir)
		}
		if missing == nil {
			existing = append(existing, dir)
		} else if dir != t.Container.WorkDir {
			return nil, missing
		}
	}
	return existing, nil
}

// Receive checks a backup and keeps it in a temporary file, so that a bad or slow upload does not affect the sandbox.
func (s *Service) Receive(archive io.Reader) (*os.File, error) {
	return s.Spool.Hold(func(w io.Writer) error { return workspace.Check(w, archive) })
}

// Restore unpacks a backup from [Service.Receive] in the workspace.
func (s *Service) Restore(ctx context.Context, t Target, backup io.ReadSeeker, q proto.RestoreQuery, watchdog *wait.Watchdog) error {
	return s.onLoop(ctx, t, t.Record.Spec.WorkspacePath(), watchdog, "restore", func(ctx context.Context, c workspace.Container, progressed func()) error {
		return c.Restore(ctx, workspace.Watched(backup, progressed), q)
	})
}

// SaveToHost copies a directory of a container that is about to be replaced. It returns what the copy may have lost.
func (s *Service) SaveToHost(ctx context.Context, t Target, dir string, watchdog *wait.Watchdog) (warnings []string, err error) {
	err = s.onLoop(ctx, t, dir, watchdog, "back up", func(ctx context.Context, c workspace.Container, progressed func()) (err error) {
		warnings, err = s.Spool.Save(ctx, t.Record.ID, c, dir, progressed)
		return err
	})
	return warnings, err
}

// RestoreFromHost puts the copy from [Service.SaveToHost] into a container.
func (s *Service) RestoreFromHost(ctx context.Context, t Target, dir string, watchdog *wait.Watchdog) error {
	return s.onLoop(ctx, t, dir, watchdog, "restore", func(ctx context.Context, c workspace.Container, progressed func()) error {
		return s.Spool.Fill(ctx, t.Record.ID, c, dir, progressed)
	})
}

// onLoop runs a copy of a directory for as long as it makes progress.
func (s *Service) onLoop(ctx context.Context, t Target, dir string, watchdog *wait.Watchdog, verb string, run func(context.Context, workspace.Container, func()) error) error {
	c, err := s.containerFor(t, dir)
	if err != nil {
		return err
	}
	ctx, progressed, done := watchdog.WhileProgressing(ctx, s.ProgressTimeout, verb+" "+t.Record.Spec.Name)
	defer done()
	if err := run(ctx, c, progressed); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
