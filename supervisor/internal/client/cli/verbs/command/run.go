package command

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

// orphanTimeout is how long the sandbox of a `run` that was killed outright stays. It outlasts a client's reconnects.
const orphanTimeout = 5 * time.Minute

func (v Verbs) Run() *cobra.Command {
	var spec proto.Spec
	var options execOptions
	var req proto.ExecRequest
	cmd := &cobra.Command{
		Use:   "run --image REF [flags] -- COMMAND...",
		Short: "Run one command in a sandbox of its own",
		Long: `Make a sandbox, run a command in it as exec does, and remove the sandbox, whatever
became of the command. Its history and logs stay readable.

` + exitStatusHelp,
		Example: `  bulkhead run --image python:3.13 --network none -- python -c 'print(6 * 7)'
  bulkhead run --image gcc:15 --mount .:/src:ro --memory 1g --timeout 5m -- make -C /src check
  bulkhead run -it --image debian:13 -- bash`,
		Args: func(cmd *cobra.Command, words []string) (err error) {
			req, err = options.request(cmd, words, v.WindowSize())
			return cmp.Or(cmdline.NeedsImage(cmd, spec), err)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.AttachedAction(func(ctx context.Context, c *client.Client, _ []string) error {
			return v.runOnce(ctx, c, spec, req)
		}),
	}
	cmd.Flags().StringVar(&spec.Name, "name", "", "`name` of the sandbox (default: a new one)")
	cmdline.SpecFlags(cmd, &spec)
	options.addFlags(cmd)
	cmd.Flag("on-expiry").Usage = "what to do when it expires, as after this program was killed (default delete)"
	cmd.Flag("orphan-timeout").Usage = "expire this long after this program was killed (default 5m)"
	return app.ExitsAsCommand(cmd)
}

func (v Verbs) runOnce(ctx context.Context, c *client.Client, spec proto.Spec, req proto.ExecRequest) error {
	spec.Name = cmp.Or(spec.Name, ident.New("once"))
	spec.OrphanTimeout = cmp.Or(spec.OrphanTimeout, proto.MillisOf(orphanTimeout))
	spec.OnExpiry = cmp.Or(spec.OnExpiry, proto.ExpiryDelete)
	// No signal cancels this short call, because its reply has the id that is needed to remove the sandbox.
	asking, cancel := app.WithShortTimeout(ctx)
	defer cancel()
	created, err := c.Create(asking, spec, client.NoWait())
	if err != nil {
		return err
	}
	// It is removed by id, so that a later sandbox of the same name is safe.
	defer v.removeSandbox(ctx, c.Sandbox(created.SandboxID), spec.Name)
	err = app.UntilSignal(ctx, v.Signals, func(ctx context.Context) error {
		_, err := v.AwaitSuccess(ctx, c, created)
		return err
	})
	if err != nil {
		return err
	}
	return v.execute(ctx, c.Sandbox(spec.Name), req)
}

// removeSandbox removes a run's sandbox. A failure is printed, and leaves the command's status as it is.
func (v Verbs) removeSandbox(ctx context.Context, box *client.Sandbox, name string) {
	err := app.UntilSignal(ctx, v.Signals, func(ctx context.Context) error {
		_, err := box.Delete(ctx)
		return err
	})
	if err != nil && !errors.Is(err, proto.CodeSandboxNotFound) {
		v.Notef("sandbox %s may be left: %s", name, err)
		v.ShowHint("`bulkhead rm --yes " + name + "` removes it")
	}
}
