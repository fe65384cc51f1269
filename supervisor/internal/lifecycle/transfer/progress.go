package transfer

import (
	"cmp"
	"context"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// A watcher wraps a stream so that each read of it counts as progress.
type watcher func(io.Reader) io.Reader

// A watchedReader calls progressed before each read. If ctx ends, its cause is the error.
type watchedReader struct {
	io.Reader
	ctx        context.Context
	progressed func()
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.progressed()
	n, err := r.Reader.Read(p)
	if err != nil {
		err = cmp.Or(context.Cause(r.ctx), err)
	}
	return n, err
}

// onLoop runs a copy of the workspace for as long as it makes progress.
func (s *Service) onLoop(ctx context.Context, t Target, watchdog *wait.Watchdog, verb string, run func(context.Context, access, watcher) error) error {
	a, err := s.workspaceOf(t)
	if err != nil {
		return err
	}
	ctx, progressed, done := watchdog.WhileProgressing(ctx, s.ProgressTimeout, verb+" "+t.Record.Spec.Name)
	defer done()
	if err := run(ctx, a, func(r io.Reader) io.Reader { return watchedReader{r, ctx, progressed} }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// forClient opens archives that are closed if the client stops reading them.
func (s *Service) forClient(ctx context.Context, a access) workspace.Files {
	return func(path string) (io.ReadCloser, error) {
		// No loop waits for a client, so nobody reads this watchdog.
		ctx, progressed, done := new(wait.Watchdog).WhileProgressing(ctx, s.ProgressTimeout, "read from "+a.container.Sandbox)
		archive, err := a.files(ctx)(path)
		if err != nil {
			done()
			return nil, err
		}
		return clientArchive{watchedReader{archive, ctx, progressed}, archive, done}, nil
	}
}

type clientArchive struct {
	watchedReader
	archive io.Closer
	done    func()
}

func (a clientArchive) Close() error {
	defer a.done()
	return a.archive.Close()
}
