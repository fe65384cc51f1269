package fake

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// archiveGrace is how long a call waits for an open archive, as in the Docker driver.
const archiveGrace = 2 * time.Second

// An archivePolicy says what a call does about an archive that is still open after archiveGrace.
type archivePolicy int

const (
	cutArchive archivePolicy = iota
	failBusy
	keepWaiting
)

// An openArchive holds a container's lock, as one of Docker's does, until it is read, closed or cut.
type openArchive struct {
	process *Process
	content *bytes.Reader
	open    context.Context
	end     context.CancelCauseFunc
}

func (a *openArchive) Read(p []byte) (int, error) {
	if err := a.process.check(); err != nil {
		return 0, err
	}
	if err := context.Cause(a.open); err != nil {
		return 0, err
	}
	n, err := a.content.Read(p)
	if err != nil {
		a.end(err)
	}
	return n, err
}

func (a *openArchive) Close() error {
	a.end(io.ErrClosedPipe)
	return nil
}

func (c *container) cutArchive() {
	if c.archive != nil {
		c.archive.end(proto.CodeBackupFailed.Errorf("cannot read the rest of the archive: the container changed meanwhile"))
	}
}

// afterArchive is withContainer once no archive of the container is open. Pods have no such lock.
func (e *Engine) afterArchive(ctx context.Context, ref driver.Ref, policy archivePolicy, effect func(*container) error) error {
	for waited := false; ; waited = true {
		var open context.Context
		err := e.withContainer(ref, func(c *container) error {
			switch {
			case c.archive == nil || c.archive.open.Err() != nil || e.options.Pods:
			case !waited || policy == keepWaiting:
				open = c.archive.open
				return nil
			case policy == failBusy:
				return proto.CodeBusy.Errorf("cannot use the container: %w", driver.ErrBusy)
			default:
				c.cutArchive()
			}
			return effect(c)
		})
		if open == nil {
			return err
		}
		if sleep(open, archiveGrace); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// reachable refuses the files of a pod that is gone, other than those in its volume.
func (e *Engine) reachable(c *container, path string) error {
	spec := c.Settings.Spec
	if e.options.Pods && c.agent == nil && (spec.Storage == proto.StorageEphemeral || !within(path, spec.WorkspacePath())) {
		return proto.CodeUnsupported.Errorf("cannot reach %s of a sandbox that has no pod", path)
	}
	return nil
}

// ReadArchive implements [driver.Files].
func (d *Driver) ReadArchive(ctx context.Context, ref driver.Ref, path string) (io.ReadCloser, error) {
	archive := &openArchive{process: d.process}
	archive.open, archive.end = context.WithCancelCause(ctx)
	err := d.callContainer(ctx, "ReadArchive", ref, keepWaiting, func(c *container) error {
		if err := d.engine.reachable(c, path); err != nil {
			return err
		}
		content, err := c.pack(path)
		if err == nil {
			archive.content, c.archive = bytes.NewReader(content), archive
		}
		return err
	})
	if err != nil {
		archive.end(err)
		return nil, err
	}
	return archive, nil
}

// WriteArchive implements [driver.Files]. Like a real engine, it keeps the entries that came before a failure.
func (d *Driver) WriteArchive(ctx context.Context, ref driver.Ref, dir string, archive io.Reader) error {
	return d.call(ctx, "WriteArchive", ref.Sandbox, func() error {
		err := d.engine.afterArchive(ctx, ref, failBusy, func(c *container) error {
			_, err := c.stat(dir)
			return errors.Join(d.engine.reachable(c, dir), err)
		})
		if err != nil {
			return err
		}
		return unpack(archive, dir, func(path string, f file) error {
			if err := d.step(ctx, Step{Call: "WriteArchive entry", Sandbox: ref.Sandbox}); err != nil {
				return err
			}
			return d.engine.withContainer(ref, func(c *container) error {
				if f.header.Typeflag != tar.TypeDir {
					c.removeAll(path)
				}
				c.put(path, f)
				return nil
			})
		})
	})
}

// Console implements [driver.Files].
func (d *Driver) Console(ctx context.Context, ref driver.Ref, after time.Time) (lines []driver.ConsoleLine, err error) {
	err = d.callContainer(ctx, "Console", ref, failBusy, func(c *container) error {
		for _, line := range c.console {
			if line.Time.After(after) {
				lines = append(lines, line)
			}
		}
		return nil
	})
	return lines, err
}
