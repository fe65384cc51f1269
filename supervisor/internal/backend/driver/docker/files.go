package docker

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// ReadArchive implements [driver.Files].
func (d *Driver) ReadArchive(ctx context.Context, ref driver.Ref, path string) (io.ReadCloser, error) {
	_, _ = d.restoreMounts(ctx, ref) // the copy may work all the same, and says why if not
	reply, err := d.engine.CopyFromContainer(ctx, ref.ID, client.CopyFromContainerOptions{SourcePath: path})
	return reply.Content, d.copyFailure(ctx, ref, "read "+path, err)
}

// WriteArchive implements [driver.Files].
func (d *Driver) WriteArchive(ctx context.Context, ref driver.Ref, dir string, archive io.Reader) error {
	_, _ = d.restoreMounts(ctx, ref) // as for ReadArchive
	source := &watchedReader{Reader: archive}
	_, err := d.engine.CopyToContainer(ctx, ref.ID, client.CopyToContainerOptions{
		DestinationPath: dir, Content: source, AllowOverwriteDirWithFile: true,
	})
	if failed := source.failed.Load(); failed != nil {
		return *failed // the client would blame the engine
	}
	if err != nil {
		return d.copyFailure(ctx, ref, "write to "+dir, err)
	}
	return flush(ctx)
}

// flush puts what the engine has written on disk, since the only other copy may be dropped next.
// The engine has no call for that, and only root may open its directories, so it takes all file systems.
func flush(ctx context.Context) error {
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		syscall.Sync()
	}()
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type watchedReader struct {
	io.Reader
	failed atomic.Pointer[error]
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.failed.Store(&err)
	}
	return n, err
}

func (d *Driver) copyFailure(ctx context.Context, ref driver.Ref, doing string, err error) error {
	if !errdefs.IsNotFound(err) {
		return d.failure(doing, proto.CodeBackupFailed, err)
	}
	// Engines give one answer for a missing path and a missing container.
	if _, err := d.inspect(ctx, ref.ID); err != nil {
		return err
	}
	return proto.CodeFileNotFound.Errorf("cannot %s: no such file or directory", doing)
}

// Console implements [driver.Files].
func (d *Driver) Console(ctx context.Context, ref driver.Ref, after time.Time) ([]driver.ConsoleLine, error) {
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true}
	if !after.IsZero() {
		options.Since = after.Format(time.RFC3339Nano)
	}
	logs, err := d.engine.ContainerLogs(ctx, ref.ID, options)
	if err != nil {
		return nil, d.failure("read the agent's output", proto.CodeInternal, err)
	}
	defer logs.Close()
	console := driver.Console{After: after}
	_, err = stdcopy.StdCopy(consoleStream{&console, proto.Stdout}, consoleStream{&console, proto.Stderr}, logs)
	return console.Lines, d.failure("read the agent's output", proto.CodeInternal, err)
}

// A consoleStream gets one line in each write, which is how the engine frames them.
type consoleStream struct {
	console *driver.Console
	stream  proto.Stream
}

func (s consoleStream) Write(line []byte) (int, error) {
	s.console.Add(s.stream, string(line))
	return len(line), nil
}
