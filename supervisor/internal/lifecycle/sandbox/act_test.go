package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// A slowEngine pulls for an hour, and tells of progress once in each gap.
type slowEngine struct {
	driver.Puller
	gap time.Duration
	// watchdog is asked at each step.
	watchdog func()
}

func (e slowEngine) Pull(ctx context.Context, _ string, progress func(string)) error {
	for range time.Hour / e.gap {
		if !sleep(ctx, e.gap) {
			return ctx.Err()
		}
		e.watchdog()
		progress("more")
	}
	return nil
}

func TestAPullMayTakeAnyTimeWhileItMakesProgress(t *testing.T) {
	config := DefaultConfig()
	for gap, want := range map[time.Duration]error{
		config.PendingDeadline - time.Second: nil,
		config.PendingDeadline + time.Second: proto.CodeDeadline,
	} {
		synctest.Test(t, func(t *testing.T) {
			m := &Manager{config: config, log: slog.New(slog.DiscardHandler)}
			b := m.newBox(stored{Record: plan.Record{Swap: &plan.Swap{}}})
			engine := slowEngine{gap: gap, watchdog: func() {
				if late := b.due.missedBy(); late > 0 {
					t.Errorf("the watchdog takes the loop for %s overdue", late)
				}
			}}
			if err := b.pull(t.Context(), engine, "image"); !errors.Is(err, want) {
				t.Errorf("with progress every %s, the pull gave %v, want %v", gap, err, want)
			}
		})
	}
}
