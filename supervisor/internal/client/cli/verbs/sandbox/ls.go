package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Ls() *cobra.Command {
	var q proto.SandboxQuery
	var quiet bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List sandboxes",
		Example: `  bulkhead ls
  bulkhead ls --quiet --label run=42`,
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			boxes, err := c.Sandboxes(ctx, q)
			if err != nil {
				return err
			}
			return v.Print(boxes, func() error { return v.ShowSandboxes(boxes, quiet, q.All) })
		}),
	}
	cmd.Flags().BoolVarP(&q.All, "all", "a", false, "include deleted sandboxes whose records are still kept")
	cmd.Flags().StringArrayVarP(&q.Labels, "label", "l", nil, "list only those with this `key[=value]` (repeatable)")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only names")
	return cmd
}
