package command

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Kill() *cobra.Command {
	var req proto.KillRequest
	cmd := &cobra.Command{
		Use:   "kill NAME ID",
		Short: "End a command and all its descendants",
		Long: `Send TERM, then KILL, to a command and all its descendants, and return once they
are gone, with a list of what it ended. It also reaches what a command that has
ended left behind, and it works in a sandbox that is out of memory or PIDs.
"bulkhead ps" shows the ids.`,
		Example: `  bulkhead kill box cmd-5f0c9a1e77b3d204
  bulkhead kill box web --grace 30s`,
		Args:              cmdline.Takes("NAME", "ID"),
		ValidArgsFunction: v.CompleteSandboxAndCommand,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			command, err := box.Kill(ctx, args[0], req)
			if err != nil {
				return err
			}
			return v.Print(command, func() error { return v.ShowKilled(command) })
		}),
	}
	cmd.Flags().Var(cmdline.MillisValue(&req.Grace), "grace", "time between TERM and KILL (default: the agent's)")
	return cmd
}
