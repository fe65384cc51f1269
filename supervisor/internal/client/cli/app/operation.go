package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// loggedProgressPeriod is how often progress is reported where it cannot be redrawn.
const loggedProgressPeriod = 3 * time.Second

// Await follows op to its end, showing its progress. It returns no error for an operation that failed.
func (a *App) Await(ctx context.Context, c *client.Client, op *proto.Operation) (*proto.Operation, error) {
	line := a.StartProgress()
	defer line.Clear()
	period, logged := loggedProgressPeriod, ""
	if line.Live {
		period = render.ProgressPeriod
	}
	for !op.State.Ended() {
		next, err := c.Operation(ctx, op.ID, period)
		if errors.Is(err, proto.CodeUnreachable) {
			return nil, proto.ErrorOf(err).WithHint("the operation outlives the supervisor; once that is back, run `bulkhead operation %s --wait`", op.ID)
		}
		if err != nil {
			return nil, err
		}
		op = next
		doing := fmt.Sprintf("%s %s: %s", op.Kind, op.Sandbox, op.State)
		if op.Progress != "" {
			doing = fmt.Sprintf("%s %s: %s", op.Kind, op.Sandbox, op.Progress)
		}
		line.Show(doing)
		if !line.Live && !a.JSON() && !op.State.Ended() && doing != logged {
			a.Notef("%s", doing)
			logged = doing
		}
	}
	return op, nil
}

// AwaitSuccess is Await that also prints op's warnings, and returns its failure as an error.
func (a *App) AwaitSuccess(ctx context.Context, c *client.Client, op *proto.Operation) (*proto.Operation, error) {
	ended, err := a.Await(ctx, c, op)
	if err != nil {
		return nil, err
	}
	if !a.JSON() {
		for _, warning := range ended.Warnings {
			a.Warn(warning)
		}
	}
	if ended.Error != nil {
		return ended, ended.Error
	}
	return ended, nil
}

// Warn prints a warning, unless this run has printed it already.
func (a *App) Warn(warning string) {
	if !slices.Contains(a.warned, warning) {
		a.warned = append(a.warned, warning)
		a.Notef("warning: %s", warning)
	}
}
