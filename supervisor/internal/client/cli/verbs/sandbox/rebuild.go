package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Rebuild() *cobra.Command {
	var yes bool
	var req proto.RebuildRequest
	ch := change{kind: proto.OpRebuild, done: "Rebuilt", submit: func(box *client.Sandbox, ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
		return box.Rebuild(ctx, req, options...)
	}}
	cmd := &cobra.Command{
		Use:   "rebuild NAME",
		Short: "Replace a sandbox's container and keep its workspace",
		Long: `Replace a sandbox's container, from any state, with a new image or limits if you
like. The workspace is kept, and all other files go. If the new container does not
come up, the old one is put back.`,
		Example: `  bulkhead rebuild box --memory 4g
  bulkhead rebuild box --image python:3.14 --yes`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.Action(func(ctx context.Context, c *client.Client, names []string) error {
			consequence := "Files outside the workspace go."
			if req.Force {
				consequence = "Files outside the workspace go, and so does the workspace if it cannot be backed up."
			}
			if err := v.Confirm(ctx, yes, "rebuild "+names[0], consequence); err != nil {
				return err
			}
			return v.apply(ctx, c, &ch, names)
		}),
	}
	cmd.Flags().StringVar(&req.Image, "image", "", "use this `image` from now on")
	cmd.Flags().BoolVar(&req.Force, "force", false, "go on with an empty workspace if the old one cannot be had")
	cmdline.LimitFlags(cmd, &req.Limits)
	cmdline.ShmFlag(cmd, &req.Limits)
	cmdline.YesFlag(cmd, &yes)
	ch.addFlags(cmd)
	return cmd
}
