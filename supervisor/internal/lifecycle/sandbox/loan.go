package sandbox

import (
	"context"
	"io"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// lend gives a caller the sandbox's files. Docker answers nothing about a container while an
// archive of it is open, so the loop waits for each, and one that makes no progress is cut off.
func (b *box) lend(ctx context.Context, h holder) workspace.Files {
	return func(path string) (io.ReadCloser, error) {
		ctx, end := context.WithCancelCause(ctx)
		archive, err := h.files(ctx)(path)
		if err != nil {
			end(nil)
			return nil, err
		}
		l := &loan{archive: archive, ctx: ctx, end: end, patience: b.m.config.PendingDeadline}
		l.stalled = time.AfterFunc(l.patience, func() {
			end(proto.CodeDeadline.Errorf("cannot read from %s: no progress in %s", b.Name, human.Duration(l.patience)).
				WithHint("save it to a file, and read that"))
		})
		b.update(func() { b.loans++ })
		context.AfterFunc(ctx, func() { b.update(func() { b.loans-- }) })
		return l, nil
	}
}

// A loan is an archive that a caller reads.
type loan struct {
	archive  io.ReadCloser
	ctx      context.Context
	end      context.CancelCauseFunc
	patience time.Duration
	stalled  *time.Timer
}

func (l *loan) Read(p []byte) (int, error) {
	l.stalled.Reset(l.patience)
	n, err := l.archive.Read(p)
	if err != nil && l.ctx.Err() != nil {
		err = context.Cause(l.ctx)
	}
	return n, err
}

func (l *loan) Close() error {
	defer l.end(nil)
	l.stalled.Stop()
	return l.archive.Close()
}

// awaitLoans keeps a long backup from being taken for an engine that is lost.
func (b *box) awaitLoans(ctx context.Context) {
	b.due.lift()
	b.await(ctx, func() bool { return b.loans == 0 })
}
