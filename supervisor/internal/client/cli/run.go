package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// orphanTimeout is how long the sandbox of a `run` that was killed outright may idle before it is deleted.
const orphanTimeout = 10 * time.Minute

func (a *app) runCommand() *cobra.Command {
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
			req, err = options.request(cmd, words, a.windowSize())
			return cmp.Or(needsImage(cmd, spec), err)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.runAttached(func(ctx context.Context, c *client.Client, _ []string) error {
			return a.runOnce(ctx, c, spec, req)
		}),
	}
	cmd.Flags().StringVar(&spec.Name, "name", "", "`name` of the sandbox (default: a new one)")
	specFlags(cmd, &spec)
	options.addFlags(cmd)
	cmd.Flag("on-expiry").Usage = "what to do when it expires, as after this program was killed (default delete)"
	return standIn(cmd)
}

func (a *app) runOnce(ctx context.Context, c *client.Client, spec proto.Spec, req proto.ExecRequest) error {
	spec.Name = cmp.Or(spec.Name, ident.New("once"))
	spec.IdleTimeout = cmp.Or(spec.IdleTimeout, proto.MillisOf(orphanTimeout))
	spec.OnExpiry = cmp.Or(spec.OnExpiry, proto.ExpiryDelete)
	// Signals wait for this short call, since a sandbox must be known to be removed.
	asking, cancel := withinProbe(ctx)
	defer cancel()
	created, err := c.Create(asking, spec, client.NoWait())
	if err != nil {
		return err
	}
	// By id, so that a namesake is never removed.
	defer a.discard(ctx, c.Sandbox(created.SandboxID), spec.Name)
	err = untilSignal(ctx, a.signals, func(ctx context.Context) error {
		_, err := a.finish(ctx, c, created)
		return err
	})
	if err != nil {
		return err
	}
	return a.execute(ctx, c.Sandbox(spec.Name), req)
}

// discard removes a run's sandbox. A failure is told, and leaves the command's status as it is.
func (a *app) discard(ctx context.Context, box *client.Sandbox, name string) {
	err := untilSignal(ctx, a.signals, func(ctx context.Context) error {
		_, err := box.Delete(ctx)
		return err
	})
	if err != nil && !errors.Is(err, proto.CodeSandboxNotFound) {
		a.notef("sandbox %s may be left: %s", name, err)
		a.hint("`bulkhead rm --yes " + name + "` removes it")
	}
}
