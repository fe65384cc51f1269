package command

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Ps() *cobra.Command {
	return &cobra.Command{
		Use:   "ps NAME",
		Short: "Show a sandbox's processes, and the command that each belongs to",
		Long: `Show a sandbox's processes as a tree. It starts none, so it works in a sandbox that
is out of memory or PIDs. Give a COMMAND ID to "bulkhead kill" to free them.`,
		Example:           "  bulkhead ps box",
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			processes, err := box.Processes(ctx)
			if err != nil {
				return err
			}
			return v.Print(processes, func() error { return v.ShowProcesses(processes) })
		}),
	}
}
