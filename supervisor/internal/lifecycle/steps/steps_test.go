package steps

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// A slowEngine pulls for an hour, and reports progress after each gap.
type slowEngine struct {
	driver.Engine
	driver.Puller
	gap time.Duration
	// beforeProgress is called at the end of each gap.
	beforeProgress func()
}

func (e slowEngine) Pull(ctx context.Context, _ string, progress func(string)) error {
	for range time.Hour / e.gap {
		if !wait.Sleep(ctx, e.gap) {
			return ctx.Err()
		}
		e.beforeProgress()
		progress("more")
	}
	return nil
}

func TestAPullMayTakeAnyTimeWhileItMakesProgress(t *testing.T) {
	const timeout = 2 * time.Minute
	for gap, want := range map[time.Duration]error{timeout - time.Second: nil, timeout + time.Second: proto.CodeDeadline} {
		synctest.Test(t, func(t *testing.T) {
			r := Runner{Inbox: inbox.NewRegistry(nil, 1, 1).New("box"), Watchdog: new(wait.Watchdog), ProgressTimeout: timeout}
			r.Engine = slowEngine{gap: gap, beforeProgress: func() {
				if late := r.Watchdog.Overdue(); late > 0 {
					t.Errorf("the watchdog takes the loop for %s overdue", late)
				}
			}}
			if err := r.Run(t.Context(), plan.Step{Action: plan.Pull}, &plan.Record{}, nil); !errors.Is(err, want) {
				t.Errorf("with progress every %s, the pull gave %v, want %v", gap, err, want)
			}
		})
	}
}
