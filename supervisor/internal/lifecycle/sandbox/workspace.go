package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// A holder is where a sandbox's files are reached: the engine, or the agent for
// a workspace that exists only while the sandbox runs.
type holder struct {
	engine    driver.Driver
	container *driver.Container
	agent     *agentconn.Agent
}

func (h holder) files(ctx context.Context) workspace.Files {
	return func(path string) (io.ReadCloser, error) {
		if h.agent != nil {
			return h.agent.Download(ctx, proto.FileQuery{Path: path})
		}
		return h.engine.ReadArchive(ctx, h.container.Ref, path)
	}
}

func (h holder) write(ctx context.Context, dir string, produce func(io.Writer) error) error {
	archive := workspace.Pipe(produce)
	defer archive.Close()
	if h.agent != nil {
		return h.agent.Upload(ctx, proto.FileQuery{Path: dir}, archive)
	}
	return h.engine.WriteArchive(ctx, h.container.Ref, dir, archive)
}

// workspaceOf says how the workspace of c is reached.
func (b *box) workspaceOf(c *driver.Container, volatile bool) (holder, error) {
	h := holder{engine: b.m.engine, container: c}
	if !volatile {
		return h, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.agent = b.pulse.link; h.agent == nil {
		return h, proto.CodeSandboxNotRunning.Errorf("cannot reach the workspace of %s: it exists only while the sandbox runs", b.Name).
			WithHint("run `bulkhead start %s`", b.Name)
	}
	return h, nil
}

// container returns the one that holds the sandbox's files, as of the latest view.
func (b *box) container(verb string) (*driver.Container, *view, error) {
	v := b.snapshot()
	c := v.facts.Current()
	if c == nil || v.facts.Err != nil || v.standing.State == proto.StateDeleting || v.Gone() || codeOf(v.standing.Reason) == proto.ReasonRebuilding {
		return nil, v, v.standing.Refusal(verb, b.Name)
	}
	return c, v, nil
}

// busy keeps the sandbox from being idle until done is called.
func (b *box) busy() (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls++
	return sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.calls, b.activeAt = b.calls-1, time.Now()
	})
}

// Backup returns the workspace as a tar archive.
func (m *Manager) Backup(ctx context.Context, ref string) (io.ReadCloser, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	b.refresh(ctx, recheckWait)
	c, v, err := b.container("back up")
	if v.Carrying && !v.Gone() {
		return os.Open(m.spool.Path(b.ID))
	}
	if err != nil {
		return nil, err
	}
	h, err := b.workspaceOf(c, v.Volatile())
	if err != nil {
		return nil, err
	}
	archive, err := b.lend(ctx, h).Archive(proto.Workspace, true)
	if err != nil {
		return nil, fmt.Errorf("cannot back up %s: %w", b.Name, err)
	}
	done := b.busy()
	return workspace.Pipe(func(w io.Writer) error {
		defer done()
		defer archive.Close()
		err := workspace.Export(w, archive, v.Spec)
		if errors.Is(err, proto.CodeBadArchive) {
			return proto.CodeBackupFailed.Errorf("cannot back up %s: its files changed while they were read, or the engine broke off", b.Name).
				WithHint("pause or stop it, and try again")
		}
		return err
	}), nil
}

// Restore unpacks a backup over the workspace. The whole of it is received and checked first, so a bad one changes nothing.
func (m *Manager) Restore(ctx context.Context, ref string, archive io.Reader) error {
	b, err := m.find(ref)
	if err != nil {
		return err
	}
	defer b.busy()()
	b.refresh(ctx, recheckWait)
	if _, _, err := b.container("restore"); err != nil {
		return err
	}
	backup, err := m.spool.Hold(func(w io.Writer) error { return workspace.Check(w, archive) })
	if err != nil {
		return err
	}
	defer backup.Close()
	// On the loop, no rebuild can replace the container meanwhile. A caller that leaves does not cut it short.
	return b.do(ctx, "restore", func() error {
		c, v, err := b.container("restore")
		if err != nil {
			return err
		}
		h, err := b.workspaceOf(c, v.Volatile())
		if err != nil {
			return err
		}
		return b.transfer(m.life, "restore "+b.Name, func(ctx context.Context, watch watcher) error {
			top, err := h.files(ctx).Stat(proto.Workspace, true)
			if err != nil {
				return err
			}
			return h.write(ctx, proto.Workspace, func(w io.Writer) error {
				return workspace.Import(w, watch(backup), v.Spec, workspace.Owner{UID: top.UID, GID: top.GID})
			})
		})
	})
}

// Commit makes an image of a sandbox.
func (m *Manager) Commit(ctx context.Context, ref string, req proto.CommitRequest) (image proto.Image, err error) {
	b, err := m.find(ref)
	if err != nil {
		return image, err
	}
	committer, ok := m.engine.(driver.Committer)
	if !ok {
		return image, proto.CodeUnsupported.Errorf("cannot commit %s: the engine cannot make images", b.Name).
			WithHint("run `bulkhead backup %s` to save its workspace", b.Name)
	}
	defer b.busy()()
	b.refresh(ctx, recheckWait)
	err = b.do(ctx, "commit", func() error {
		const commitTimeout = time.Hour
		c, _, err := b.container("commit")
		if err != nil {
			return err
		}
		// The engine pauses the container meanwhile, which is neither ill health nor a pause from outside.
		b.stopProber(nil)
		defer b.stale.Store(true)
		b.due.within(commitTimeout)
		ctx, cancel := context.WithTimeout(m.life, commitTimeout)
		defer cancel()
		image, err = committer.Commit(ctx, c.Ref, strings.TrimSpace(req.Image))
		return err
	})
	return image, err
}

// carryOut copies the workspace of a container that is to be replaced.
func (b *box) carryOut(ctx context.Context, c *driver.Container) error {
	h, err := b.workspaceOf(c, b.record.Volatile())
	if err != nil {
		return err
	}
	b.spooled = true
	return b.transfer(ctx, "back up "+b.Name, func(ctx context.Context, watch watcher) error {
		archive, err := h.files(ctx).Archive(proto.Workspace, true)
		if err != nil {
			return err
		}
		defer archive.Close()
		return b.m.spool.Keep(b.ID, func(w io.Writer) error { return workspace.Export(w, watch(archive), b.record.Spec) })
	})
}

func (b *box) carryIn(ctx context.Context, c *driver.Container) error {
	h, err := b.workspaceOf(c, b.record.Volatile())
	if err != nil {
		return err
	}
	backup, err := os.Open(b.m.spool.Path(b.ID))
	if err != nil {
		return proto.CodeBackupFailed.Errorf("cannot restore the workspace of %s: %w", b.Name, err)
	}
	defer backup.Close()
	return b.transfer(ctx, "restore "+b.Name, func(ctx context.Context, watch watcher) error {
		if h.agent != nil {
			return h.write(ctx, proto.Workspace, func(w io.Writer) error { return workspace.Check(w, watch(backup)) })
		}
		// A container that has never run may have no workspace yet.
		return h.write(ctx, "/", func(w io.Writer) error { return workspace.Enclose(w, watch(backup)) })
	})
}

// A watcher makes each read of a stream count as progress.
type watcher func(io.Reader) io.Reader

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

// transfer runs a copy on the loop, for as long as it makes progress.
func (b *box) transfer(ctx context.Context, doing string, move func(context.Context, watcher) error) error {
	ctx, progressed, done := b.patiently(ctx, doing)
	defer done(nil)
	err := move(ctx, func(r io.Reader) io.Reader {
		return readerFunc(func(p []byte) (int, error) {
			progressed()
			return r.Read(p)
		})
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return err
}
