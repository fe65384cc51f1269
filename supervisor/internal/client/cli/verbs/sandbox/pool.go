package sandbox

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Pool() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:   "pool",
		Short: "Keep sandboxes started, and take one without waiting",
		Long: `A pool keeps a number of sandboxes started, all made from one image or snapshot.
Each goes to one caller only, and is then an ordinary sandbox. The pool makes
another in its place.`,
		Example: `  bulkhead pool create warm --size 8 --image python:3.13 --ttl 1h --on-expiry delete
  box=$(bulkhead pool take warm --quiet --label run=42)`,
	}, v.poolCreateCommand(), v.poolTakeCommand(), v.poolLsCommand(), v.poolRmCommand())
}

func (v Verbs) poolCreateCommand() *cobra.Command {
	var req proto.PoolRequest
	var wait bool
	cmd := &cobra.Command{
		Use:   "create POOL --size N --image REF [flags] [-- COMMAND...]",
		Short: "Make a pool",
		Long: `Make a pool, which fills in the background. It takes every flag of ` + "`bulkhead create`" + `.
A sandbox's TTL and timeouts start when it is taken.`,
		Example: `  bulkhead pool create warm --size 8 --image python:3.13 --memory 1g
  bulkhead pool create task --size 16 --from prepared --network none --wait`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			if err := cmdline.Takes("POOL")(cmd, args); err != nil {
				return err
			}
			if !cmd.Flags().Changed("size") {
				return cmdline.UsageErrorf(cmd, "--size is missing: say how many sandboxes to keep waiting")
			}
			return cmdline.NeedsImage(cmd, req.Spec)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			req.Name, req.Spec.Command = args[0], args[1:]
			pool, err := c.CreatePool(ctx, req)
			if err == nil && wait {
				pool, err = v.awaitFull(ctx, c, pool)
			}
			if err != nil {
				return err
			}
			return v.printPool(pool, fmt.Sprintf("Created the pool %s, with %d of %d ready.", pool.Name, pool.Ready, pool.Size))
		}),
	}
	cmd.Flags().IntVar(&req.Size, "size", 0, "the `number` of sandboxes to keep waiting")
	cmd.Flags().BoolVar(&wait, "wait", false, "return once the pool is full, or a create has failed")
	cmdline.SpecFlags(cmd, &req.Spec)
	return cmd
}

func (v Verbs) awaitFull(ctx context.Context, c *client.Client, pool *proto.Pool) (_ *proto.Pool, err error) {
	line := v.StartProgress()
	defer line.Clear()
	for err == nil && pool.Ready < pool.Size {
		if pool.Failures > 0 {
			return nil, fmt.Errorf("the pool %s exists and keeps trying, but cannot fill: %w", pool.Name, pool.Problem)
		}
		line.Show(fmt.Sprintf("%d of %d ready", pool.Ready, pool.Size))
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
		pool, err = c.Pool(ctx, pool.ID)
	}
	return pool, err
}

func (v Verbs) printPool(pool *proto.Pool, sentence string) error {
	return v.Print(pool, func() error {
		for _, warning := range pool.Warnings {
			v.Warn(warning)
		}
		return v.Say("%s", sentence)
	})
}

func (v Verbs) poolTakeCommand() *cobra.Command {
	var req proto.TakeRequest
	var quiet bool
	cmd := &cobra.Command{
		Use:   "take POOL",
		Short: "Take a running sandbox out of a pool",
		Long: `Take a running sandbox out of a pool, and print its status. If none is ready, one
is created. Remove it like any other when you are done.`,
		Example: `  bulkhead pool take warm --label run=42 -o json | jq -r .name
  bulkhead exec "$(bulkhead pool take warm --quiet --id episode-7)" -- pytest`,
		Args:              cmdline.Takes("POOL"),
		ValidArgsFunction: v.CompletePool,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			box, err := c.Take(ctx, args[0], req)
			if err != nil {
				return err
			}
			return v.Print(box, func() error {
				if quiet {
					return v.Say("%s", box.Name)
				}
				return v.ShowStatus(box)
			})
		}),
	}
	cmdline.LabelFlag(cmd, &req.Labels, "add a label to the sandbox (repeatable)")
	cmd.Flags().StringVar(&req.ID, "id", "", "make a retry safe: a take with the same `id` gets the same sandbox")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only its name")
	return cmd
}

func (v Verbs) poolLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "ls",
		Aliases:           []string{"list"},
		Short:             "List pools, and why one is not filling",
		Example:           "  bulkhead pool ls",
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			pools, err := c.Pools(ctx)
			if err != nil {
				return err
			}
			return v.Print(pools, func() error { return v.ShowPools(pools) })
		}),
	}
}

func (v Verbs) poolRmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rm POOL",
		Aliases:           []string{"delete", "remove"},
		Short:             "Remove a pool and the sandboxes that wait in it",
		Long:              "Remove a pool and the sandboxes that wait in it. Those that were taken stay.",
		Example:           "  bulkhead pool rm warm",
		Args:              cmdline.Takes("POOL"),
		ValidArgsFunction: v.CompletePool,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			pool, err := c.DeletePool(ctx, args[0])
			if err != nil {
				return err
			}
			return v.printPool(pool, "Removed the pool "+pool.Name+".")
		}),
	}
	cmd.Flags().BoolP("yes", "y", false, "has no effect: it never asks, since a waiting sandbox holds nobody's work")
	return cmd
}
