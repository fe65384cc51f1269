package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) rmCommand() *cobra.Command {
	var yes bool
	ch := change{kind: proto.OpDelete, done: "Removed", submit: (*client.Sandbox).Delete}
	cmd := &cobra.Command{
		Use:     "rm NAME...",
		Aliases: []string{"delete"},
		Short:   "Remove a sandbox and its workspace",
		Long:    "Remove a sandbox and its workspace. Its history, events and logs stay readable until retention ends.",
		Example: `  bulkhead rm box
  bulkhead rm --yes box1 box2`,
		Args:              takes("NAME..."),
		ValidArgsFunction: a.completeSandboxes,
		RunE: a.run(func(ctx context.Context, c *client.Client, names []string) error {
			if err := a.confirm(ctx, yes, "remove "+strings.Join(names, ", "), "All files go, the workspace too."); err != nil {
				return err
			}
			return a.apply(ctx, c, &ch, names)
		}),
	}
	yesFlag(cmd, &yes)
	ch.addFlags(cmd)
	return cmd
}
