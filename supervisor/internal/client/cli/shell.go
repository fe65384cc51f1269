package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) shellCommand() *cobra.Command {
	// Shell text runs in the best shell that the sandbox has, and $0 is that shell. The
	// comment is for those who read the history.
	req := proto.ExecRequest{Script: `exec "$0" # bulkhead shell`, OpenStdin: true}
	cmd := &cobra.Command{
		Use:   "shell NAME",
		Short: "Open a terminal in a sandbox",
		Long: `Open bash, or sh where there is none, on a terminal in a sandbox. If stdin is not a
terminal, the shell reads it as a script.

` + exitStatusHelp,
		Example: `  bulkhead shell box
  bulkhead shell box --user root`,
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runAttached(func(ctx context.Context, c *client.Client, args []string) error {
			if isTerminal(a.stdin) {
				req.Terminal = a.windowSize()
			}
			return a.execute(ctx, c.Sandbox(args[0]), req)
		}),
	}
	cwdFlag(cmd, &req.Cwd)
	envFlag(cmd, &req.Env)
	userFlag(cmd, &req.User)
	return standIn(cmd)
}
