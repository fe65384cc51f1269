package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/mcp"
)

func (v verbs) mcpCommand() *cobra.Command {
	var options mcp.Options
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer sandboxes to a model, over the Model Context Protocol",
		Long: `Serve the Model Context Protocol on stdin and stdout. An MCP client starts this
command, and its model can then make sandboxes, run commands, move files and find
out why something failed.`,
		Example: `  bulkhead mcp
  bulkhead mcp --sandbox box
  bulkhead mcp --label run=42
  bulkhead mcp --read-only`,
		Args: func(cmd *cobra.Command, args []string) error {
			// A variable that is not set must not turn a pinned server into one that reaches every sandbox.
			if cmd.Flags().Changed("sandbox") && options.Sandbox == "" {
				return cmdline.UsageErrorf(cmd, "--sandbox is empty")
			}
			return cmdline.Takes()(cmd, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRun:            func(*cobra.Command, []string) { v.Caller = "mcp" },
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			err := mcp.Serve(ctx, c, options, v.Stdin, v.Stdout)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&options.ReadOnly, "read-only", false, "offer only the tools that change nothing")
	cmd.Flags().StringVar(&options.Sandbox, "sandbox", "", "offer only the sandbox of this `name`, and no tool to make, resize or remove one")
	cmdline.LabelFlag(cmd, &options.Labels, "put this label on each sandbox that the model makes (repeatable)")
	cmd.Flags().Var(cmdline.DurationValue(&options.ReplyWithin), "reply-within", "reply this soon to a call whose work goes on; keep it under the client's timeout (default 50s)")
	_ = cmd.RegisterFlagCompletionFunc("sandbox", v.CompleteSandbox) // fails only for an unknown flag
	cmd.MarkFlagsMutuallyExclusive("sandbox", "label")
	return cmd
}
