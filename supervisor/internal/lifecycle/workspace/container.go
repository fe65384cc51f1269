// Package workspace copies a sandbox's workspace, and other directories that a rebuild keeps, out of
// and into containers, and holds the copies on the host meanwhile. Nothing here unpacks an
// archive, so no name in one is ever followed on the host.
package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const bufferSize = 128 << 10

// enginePaths are mounted in every container. They belong to no copy.
var enginePaths = []string{"/.bulkhead", driver.LogDir, "/proc", "/sys", "/dev", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// A Container is one of a sandbox's containers, in any state.
type Container struct {
	Engine driver.Driver
	Ref    driver.Ref
	Spec   proto.Spec
	// Agent is set if the workspace exists only while the container runs, when the engine's archives miss it.
	Agent Agent
}

// An Agent moves archives in and out of its own container.
type Agent interface {
	Download(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error)
	Upload(ctx context.Context, q proto.FileQuery, archive io.Reader) error
}

// A Backup is a tar archive of a directory, whose first entry is "./". It must be closed.
type Backup struct {
	io.ReadCloser
	// Warnings say what it leaves out, or may have lost.
	Warnings []string
}

// excluded lists what is no part of a copy of dir: all that is mounted inside it.
func (c Container) excluded(dir string) []string {
	paths := append(slices.Clone(enginePaths), c.Spec.WorkspacePath())
	for _, mount := range c.Spec.Mounts {
		paths = append(paths, mount.Target)
	}
	for _, tmpfs := range c.Spec.Tmpfs {
		paths = append(paths, tmpfs.Path)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == dir || !treecopy.Within(path, dir) })
}

func (c Container) start(ctx context.Context, job treecopy.Job, archive io.Reader) (io.ReadCloser, error) {
	copier, ok := c.Engine.(driver.Copier)
	if !ok {
		return nil, proto.CodeUnsupported.Errorf("the driver cannot run a copy")
	}
	job.Exclude = append(job.Exclude, c.excluded(job.Dir)...)
	return copier.Copy(ctx, c.Ref, job, archive)
}

// Backup saves the workspace. It takes the engine's archive even if our own copy only failed to
// start, as on a full disk, since a backup drops nothing and may be a rescue.
func (c Container) Backup(ctx context.Context) (*Backup, error) {
	return c.save(ctx, c.Spec.WorkspacePath(), proto.CodeUnsupported, proto.CodeStartFailed)
}

// save fails at once if the copy fails before its first byte. For the given codes it turns to the engine's archive.
func (c Container) save(ctx context.Context, dir string, fallBackOn ...proto.Code) (*Backup, error) {
	output, err := c.start(ctx, treecopy.Job{Action: treecopy.Save, Dir: dir}, nil)
	var warnings []string
	if err != nil && slices.Contains(fallBackOn, proto.ErrorOf(err).Code) {
		warnings = []string{fmt.Sprintf("the copy of %s may lack holes, extended attributes, sockets and paths of over 4,096 bytes: %v", dir, err)}
		output, err = c.saveByEngine(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(output, bufferSize)
	if _, err := buffered.Peek(1); err != nil {
		_ = output.Close()
		return nil, err
	}
	return &Backup{readCloser{buffered, output}, warnings}, nil
}

// Restore unpacks an archive that has passed [Check] in the workspace. Files of the archive's owner go to the workspace's.
func (c Container) Restore(ctx context.Context, archive io.ReadSeeker, q proto.RestoreQuery) error {
	return c.restore(ctx, treecopy.Job{Action: treecopy.Restore, Dir: c.Spec.WorkspacePath(), Exact: q.Exact}, archive)
}

// fill makes dir the same as it was in the container that the archive is from.
func (c Container) fill(ctx context.Context, dir string, archive io.ReadSeeker) error {
	// A tmpfs starts empty, so what it holds already was written by the main command.
	inMemory := slices.ContainsFunc(c.Spec.Tmpfs, func(t proto.Tmpfs) bool { return treecopy.Within(dir, t.Path) })
	return c.restore(ctx, treecopy.Job{Action: treecopy.Restore, Dir: dir, Exact: !inMemory, KeepOwners: true}, archive)
}

func (c Container) restore(ctx context.Context, job treecopy.Job, archive io.ReadSeeker) error {
	output, err := c.start(ctx, job, archive)
	if errors.Is(err, proto.CodeUnsupported) {
		if job.Exact && !job.KeepOwners {
			return proto.CodeUnsupported.Errorf("cannot restore exactly: %w", err).
				WithHint("stop and start the sandbox and try again, or restore into a new one")
		}
		return c.restoreByEngine(ctx, job, archive)
	}
	if err != nil {
		return err
	}
	defer output.Close()
	const mostOutput = 1 // a restore has none
	if n, err := io.CopyN(io.Discard, output, mostOutput); n > 0 {
		return proto.CodeBadAgentReply.Errorf("cannot restore %s: the agent replied with data", job.Dir)
	} else if err != io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		return err
	}
	return nil
}

// Check copies a backup up to its end marker, and fails if it is cut short, damaged or names a path outside the workspace.
func Check(w io.Writer, backup io.Reader) error {
	return treecopy.Check(io.TeeReader(bufio.NewReaderSize(backup, bufferSize), namedErrors{w}))
}

// namedErrors keeps a failure to write from being taken for a fault of the archive.
type namedErrors struct{ io.Writer }

func (w namedErrors) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		return n, proto.ErrorOf(err)
	}
	return n, nil
}
