package transfer

import (
	"cmp"
	"context"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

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

// forClient opens an archive that is cut off if the client stops reading it. Closing it calls closed.
func (s *Service) forClient(ctx context.Context, t Target, open func(context.Context) (io.ReadCloser, error), closed func()) (io.ReadCloser, error) {
	// No loop waits for a client, so nobody reads this watchdog.
	ctx, progressed, done := new(wait.Watchdog).WhileProgressing(ctx, s.ProgressTimeout, "read from "+t.Container.Sandbox)
	archive, err := open(ctx)
	if err != nil {
		done()
		return nil, err
	}
	return driver.OnClose(watchedReader{archive, ctx, progressed}, func() {
		_ = archive.Close()
		done()
		closed()
	}), nil
}
