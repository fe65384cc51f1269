package wait

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// slack is added to each of a watchdog's deadlines, so that a loaded host does not miss them.
const slack = time.Minute

// A Watchdog tells whether a loop has outlasted the time limit of its present call. The zero value is idle.
type Watchdog struct{ deadline atomic.Pointer[time.Time] }

// Expect says that the loop will report again within d.
func (w *Watchdog) Expect(d time.Duration) { w.deadline.Store(new(time.Now().Add(d + slack))) }

// Idle says that the loop may wait for any length of time.
func (w *Watchdog) Idle() { w.deadline.Store(nil) }

// Overdue returns how late the loop is, which is not positive while all is well.
func (w *Watchdog) Overdue() time.Duration {
	if deadline := w.deadline.Load(); deadline != nil {
		return time.Since(*deadline)
	}
	return 0
}

// WithTimeout is [context.WithTimeout] for a call that the loop makes.
func (w *Watchdog) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	w.Expect(d)
	return context.WithTimeout(ctx, d)
}

// WhileProgressing returns a context for a long call, which ends once progressed has not been
// called for timeout. doing completes "cannot" in the error that is then the context's cause.
func (w *Watchdog) WhileProgressing(ctx context.Context, timeout time.Duration, doing string) (_ context.Context, progressed, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() {
		cancel(proto.CodeDeadline.Errorf("cannot %s: no progress in %s", doing, human.Duration(timeout)).
			WithHint("check the engine and the network, and try again"))
	})
	// The lock keeps a late call of progressed from setting a deadline after done has returned.
	var mu sync.Mutex
	progressed = func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil {
			timer.Reset(timeout)
			w.Expect(timeout)
		}
	}
	w.Expect(timeout)
	return ctx, progressed, func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		cancel(nil)
	}
}
