package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// loggedProgressPeriod is how often progress is reported where it cannot be redrawn.
const loggedProgressPeriod = 3 * time.Second

func (a *app) operationCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "operation ID",
		Short: "Show a create, start, stop, rebuild or removal that was asked for",
		Long:  "Show an operation. With --wait, it exits with 1 if the operation failed.",
		Example: `  id=$(bulkhead create box --image python:3.13 --no-wait)
  bulkhead operation $id --wait`,
		Args:              takes("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, c *client.Client, args []string) error {
			op, err := c.Operation(ctx, args[0], 0)
			if err == nil && wait {
				op, err = a.await(ctx, c, op)
			}
			if err != nil {
				return err
			}
			err = a.print(op, func() error { return a.showOperation(op) })
			if err == nil && wait && op.State == proto.OpFailed {
				return exitStatus(exitFailed)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until it has ended")
	return cmd
}

func (a *app) showOperation(op *proto.Operation) error {
	t := a.table()
	t.field("Operation", op.ID)
	t.field("Kind", op.Kind)
	t.field("Sandbox", op.Sandbox)
	t.field("State", op.State)
	t.field("Progress", op.Progress)
	t.field("Asked at", clock(op.CreatedAt))
	t.field("Queued for", human.Duration(op.QueueWait.Duration()))
	t.field("Ran for", human.Duration(op.Duration.Duration()))
	for _, warning := range op.Warnings {
		t.field("Warning", yellow.of(warning))
	}
	if op.Error != nil {
		t.field("Error", red.of(fmt.Sprintf("%s (%s)", op.Error.Message, op.Error.Code)))
		t.field("Hint", op.Error.Hint)
	}
	return t.flush()
}

// await follows op to its end, showing its progress. An operation that failed is no error of await's.
func (a *app) await(ctx context.Context, c *client.Client, op *proto.Operation) (*proto.Operation, error) {
	line := a.progress()
	defer line.clear()
	period, logged := loggedProgressPeriod, ""
	if line.live {
		period = progressPeriod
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
		line.show(doing)
		if !line.live && !a.json() && !op.State.Ended() && doing != logged {
			a.notef("%s", doing)
			logged = doing
		}
	}
	return op, nil
}

// finish is await for the verb that asked for op, whose failure is then its own.
func (a *app) finish(ctx context.Context, c *client.Client, op *proto.Operation) (*proto.Operation, error) {
	ended, err := a.await(ctx, c, op)
	if err != nil {
		return nil, err
	}
	if !a.json() {
		for _, warning := range ended.Warnings {
			a.notef("warning: %s", warning)
		}
	}
	if ended.Error != nil {
		return ended, ended.Error
	}
	return ended, nil
}
