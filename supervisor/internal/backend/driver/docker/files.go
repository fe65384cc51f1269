package docker

import (
	"cmp"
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

// linkCheckInterval is the time between looks at the link of a container whose archive is open.
const linkCheckInterval = 250 * time.Millisecond

// ReadArchive implements [driver.Files].
func (d *Driver) ReadArchive(ctx context.Context, ref driver.Ref, path string) (io.ReadCloser, error) {
	_, _ = d.restoreMounts(ctx, ref) // The copy may work all the same, and says why if not.
	facts, err := d.facts(ctx)
	if err != nil {
		return nil, err
	}
	reading, cancel := context.WithCancelCause(ctx)
	if err := d.archives.open(reading, cancel, ref.ID, d.inspector(ctx, ref.ID)); err != nil {
		cancel(nil)
		return nil, err
	}
	if host := d.links.get(ref.Sandbox); host != nil && host.container == ref.ID && host.Linked() {
		go cancelOnUnlink(reading, host, func() { cancel(archiveCutOff(ref, "its agent has ended")) })
	}
	reply, err := d.engine.CopyFromContainer(reading, ref.ID, client.CopyFromContainerOptions{SourcePath: path})
	if err != nil {
		cause := context.Cause(reading)
		cancel(nil)
		return nil, cmp.Or(cause, d.copyFailure(ctx, ref, "read "+path, err))
	}
	return facts.Remap.unmapped(archiveReader{reply.Content, reading, cancel}), nil
}

// cancelOnUnlink lets the engine notice a crash, which it cannot while an archive is open. It returns when ctx ends.
func cancelOnUnlink(ctx context.Context, host *linkHost, cancel func()) {
	for host.Linked() {
		select {
		case <-time.After(linkCheckInterval):
		case <-ctx.Done():
			return
		}
	}
	cancel()
}

// An archiveReader frees its container when it ends, and says why if it was cut off.
type archiveReader struct {
	content io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

func (r archiveReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if err != nil {
		r.cancel(err)
		err = context.Cause(r.ctx)
	}
	return n, err
}

func (r archiveReader) Close() error {
	r.cancel(nil)
	return r.content.Close()
}

// WriteArchive implements [driver.Files].
func (d *Driver) WriteArchive(ctx context.Context, ref driver.Ref, dir string, archive io.Reader) error {
	done, err := d.archives.excludeOrFail(ctx, ref, "write to")
	if err != nil {
		return err
	}
	defer done()
	_, _ = d.restoreMounts(ctx, ref) // The copy may work all the same, and says why if not.
	source := &watchedReader{Reader: archive}
	_, err = d.engine.CopyToContainer(ctx, ref.ID, client.CopyToContainerOptions{
		DestinationPath: dir, Content: source, AllowOverwriteDirWithFile: true,
	})
	if failed := source.failed.Load(); failed != nil {
		return *failed // The client would report this as a failure of the engine.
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
	done, err := d.archives.excludeOrFail(ctx, ref, "read the agent's output in")
	if err != nil {
		return nil, err
	}
	defer done()
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true}
	console := driver.Console{After: after}
	if !after.IsZero() {
		options.Since = console.Since().Format(time.RFC3339)
	}
	logs, err := d.engine.ContainerLogs(ctx, ref.ID, options)
	if err != nil {
		return nil, d.failure("read the agent's output", proto.CodeInternal, err)
	}
	defer logs.Close()
	_, err = stdcopy.StdCopy(consoleStream{&console, proto.Stdout}, consoleStream{&console, proto.Stderr}, logs)
	return console.Lines, d.failure("read the agent's output", proto.CodeInternal, err)
}

// A consoleStream gets one piece of the log in each write, which is how the engine frames them.
type consoleStream struct {
	console *driver.Console
	stream  proto.Stream
}

func (s consoleStream) Write(line []byte) (int, error) {
	s.console.Add(s.stream, string(line))
	return len(line), nil
}
