package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Create() *cobra.Command {
	var spec proto.Spec
	ch := change{kind: proto.OpCreate, done: "Created"}
	cmd := &cobra.Command{
		Use:   "create NAME --image REF [flags] [-- COMMAND...]",
		Short: "Make a sandbox from any image",
		Long: `Make a sandbox, and return once it takes commands. The image needs nothing
installed: no shell, no libc, no particular user.

A command after -- is the sandbox's main command. It is run each time the sandbox
starts, and the sandbox outlives it. The image's own ENTRYPOINT and CMD run only
with --image-command; a command after -- then replaces the CMD.

Only the workspace outlasts a rebuild, and only it is backed up. If the image
works somewhere other than /workspace, say so with --workspace.`,
		Example: `  bulkhead create box --image python:3.13
  bulkhead create box --image debian:13 --memory 512m --pids 256 --network none
  bulkhead create task --image python:3.13 --workspace workdir --image-command --shm 512m
  bulkhead create try --from prepared --memory 4g
  bulkhead create db --image postgres:18 --image-command --health-cmd pg_isready --wait-healthy
  bulkhead create web --image node:24 --mount ./site:/site:ro --ttl 2h -- npx serve /site`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			if err := cmdline.Takes("NAME")(cmd, args); err != nil {
				return err
			}
			return cmdline.NeedsImage(cmd, spec)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			spec.Name, spec.Command = args[0], args[1:]
			ch.submit = func(_ *client.Sandbox, ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
				return c.Create(ctx, spec, options...)
			}
			return v.apply(ctx, c, &ch, args[:1])
		}),
	}
	cmdline.SpecFlags(cmd, &spec)
	_ = cmd.RegisterFlagCompletionFunc("from", v.CompleteSnapshots) // The flag exists.
	ch.addFlags(cmd)
	return cmd
}
