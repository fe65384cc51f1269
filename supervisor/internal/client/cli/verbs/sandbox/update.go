package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Update() *cobra.Command {
	var req proto.UpdateRequest
	cmd := v.changeCommand(&cobra.Command{
		Use:   "update NAME...",
		Short: "Change limits or labels while a sandbox runs",
		Long: `Change a sandbox's limits or labels in place, in any state. Its processes, sessions
and files stay. The change lasts through crashes and rebuilds.

A memory or process limit below what the sandbox uses now is refused.`,
		Example: `  bulkhead update box --memory 4g
  bulkhead update box --cpus 2 --pids 4096 --disk 20g
  bulkhead update box web --label verdict=passed --remove-label attempt`,
	}, &change{kind: proto.OpUpdate, done: "Updated", submit: func(box *client.Sandbox, ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
		return box.Update(ctx, req, options...)
	}})
	cmdline.LimitFlags(cmd, &req.Limits)
	cmdline.LabelFlag(cmd, &req.Labels, "add a label, or change its value (repeatable)")
	cmd.Flags().StringArrayVar(&req.RemoveLabels, "remove-label", nil, "remove the label with this `key` (repeatable)")
	return cmd
}
