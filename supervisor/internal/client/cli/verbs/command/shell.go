package command

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Shell() *cobra.Command {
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
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.AttachedAction(func(ctx context.Context, c *client.Client, args []string) error {
			if render.IsTerminal(v.Stdin) {
				req.Terminal = v.WindowSize()
			}
			return v.execute(ctx, c.Sandbox(args[0]), req)
		}),
	}
	cmdline.CwdFlag(cmd, &req.Cwd)
	cmdline.EnvFlag(cmd, &req.Env)
	cmdline.UserFlag(cmd, &req.User)
	return app.ExitsAsCommand(cmd)
}
