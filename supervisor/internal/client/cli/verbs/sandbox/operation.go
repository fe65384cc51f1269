package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Operation() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "operation ID",
		Short: "Show a create, start, stop, update, rebuild or removal that was asked for",
		Long:  "Show an operation. With --wait, it exits with 1 if the operation failed.",
		Example: `  id=$(bulkhead create box --image python:3.13 --no-wait)
  bulkhead operation $id --wait`,
		Args:              cmdline.Takes("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			op, err := c.Operation(ctx, args[0], 0)
			if err == nil && wait {
				op, err = v.Await(ctx, c, op)
			}
			if err != nil {
				return err
			}
			err = v.Print(op, func() error { return v.ShowOperation(op) })
			if err == nil && wait && op.State == proto.OpFailed {
				return app.ExitStatus(app.ExitFailed)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until it has ended")
	return cmd
}
