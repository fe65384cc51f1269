package sandbox

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Rm() *cobra.Command {
	var yes bool
	ch := change{kind: proto.OpDelete, done: "Removed", submit: (*client.Sandbox).Delete}
	cmd := &cobra.Command{
		Use:     "rm NAME...",
		Aliases: []string{"delete"},
		Short:   "Remove a sandbox and its workspace",
		Long:    "Remove a sandbox and its workspace. Its history, events and logs stay readable until retention ends.",
		Example: `  bulkhead rm box
  bulkhead rm --yes box1 box2`,
		Args:              cmdline.Takes("NAME..."),
		ValidArgsFunction: v.CompleteSandboxes,
		RunE: v.Action(func(ctx context.Context, c *client.Client, names []string) error {
			if err := v.Confirm(ctx, yes, "remove "+strings.Join(names, ", "), "All files go, the workspace too."); err != nil {
				return err
			}
			return v.apply(ctx, c, &ch, names)
		}),
	}
	cmdline.YesFlag(cmd, &yes)
	ch.addFlags(cmd)
	return cmd
}
