package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/mcp"
)

func (v verbs) mcpCommand() *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer sandboxes to a model, over the Model Context Protocol",
		Long: `Serve the Model Context Protocol on stdin and stdout. An MCP client starts this
command, and its model can then make sandboxes, run commands, move files and find
out why something failed.`,
		Example: `  bulkhead mcp
  bulkhead mcp --read-only`,
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRun:            func(*cobra.Command, []string) { v.Caller = "mcp" },
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			err := mcp.Serve(ctx, c, readOnly, v.Stdin, v.Stdout)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "offer only the tools that change nothing")
	return cmd
}
