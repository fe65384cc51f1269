package sandbox

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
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
like. The workspace and each --keep directory are kept, and all other files go. If
files have changed elsewhere under the directory that commands start in, it says so
first. If the new container does not come up, the old one is put back.`,
		Example: `  bulkhead rebuild box --memory 4g
  bulkhead rebuild box --image python:3.14 --yes
  bulkhead rebuild box --keep /testbed --keep /root/.cache`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.Action(func(ctx context.Context, c *client.Client, names []string) error {
			if err := v.confirmRebuild(ctx, c.Sandbox(names[0]), req, yes); err != nil {
				return err
			}
			return v.apply(ctx, c, &ch, names)
		}),
	}
	cmd.Flags().StringVar(&req.Image, "image", "", "use this `image` from now on")
	cmd.Flags().BoolVar(&req.Force, "force", false, "go on with an empty workspace if the old one cannot be had")
	cmd.Flags().StringArrayVar(&req.Keep, "keep", nil, "also carry over the directory at this absolute `path` (repeatable)")
	cmdline.LimitFlags(cmd, &req.Limits)
	cmdline.ShmFlag(cmd, &req.Limits)
	cmdline.YesFlag(cmd, &yes)
	ch.addFlags(cmd)
	return cmd
}

// confirmRebuild says what a rebuild would drop, also if it need not ask.
func (v Verbs) confirmRebuild(ctx context.Context, box *client.Sandbox, req proto.RebuildRequest, yes bool) error {
	consequence := "Files outside " + strings.Join(append([]string{"the workspace"}, req.Keep...), " and ") + " go"
	if req.Force {
		consequence += ", and so does the workspace if it cannot be backed up"
	}
	// If this call fails, the rebuild fails too and says why, or the supervisor is of an earlier release.
	if unsaved, err := box.Unsaved(ctx, proto.UnsavedQuery{Keep: req.Keep}); err == nil && unsaved.Dir != "" {
		if consequence += ". " + hint.Unsaved(*unsaved); yes {
			v.Warn(hint.Unsaved(*unsaved))
		}
	}
	return v.Confirm(ctx, yes, "rebuild "+box.Name(), consequence+".")
}
