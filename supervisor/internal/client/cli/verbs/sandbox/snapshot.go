package sandbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Snapshot() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:   "snapshot",
		Short: "Save a sandbox's files, to start others from",
		Long: `A snapshot is all of a sandbox's files at one instant, the workspace included, with
its settings. It holds no process, and nothing of a host mount or a tmpfs.`,
		Example: `  bulkhead snapshot create task prepared
  bulkhead create try --from prepared
  bulkhead reset try prepared --yes`,
	}, v.snapshotCreate(), v.snapshotLs(), v.snapshotRm())
}

func (v Verbs) snapshotCreate() *cobra.Command {
	return &cobra.Command{
		Use:   "create NAME SNAPSHOT",
		Short: "Take a snapshot of a sandbox",
		Long: `Take a snapshot of a sandbox, which may be running, paused, stopped or crashed. A
running one is frozen while its files are copied, and its commands then go on.`,
		Example:           "  bulkhead snapshot create task prepared",
		Args:              cmdline.Takes("NAME", "SNAPSHOT"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			line := v.StartProgress()
			line.Show("taking a snapshot of " + box.Name())
			taken, err := box.Snapshot(ctx, args[0])
			if line.Clear(); err != nil {
				return err
			}
			return v.Print(taken, func() error {
				v.warnOf(taken.Warnings)
				return v.Say("Took snapshot %s of %s (%s).", taken.Name, taken.Sandbox, human.Size(taken.Size))
			})
		}),
	}
}

func (v Verbs) warnOf(warnings []string) {
	for _, warning := range warnings {
		v.Warn(warning)
	}
}

func (v Verbs) snapshotLs() *cobra.Command {
	var quiet bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List snapshots, with their sizes and users",
		Long: `List snapshots. The size is what a snapshot adds to the image of the sandbox that it
was taken from. One with no name is a fork's, or was removed, and goes with its last user.`,
		Example:           "  bulkhead snapshot ls",
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			snapshots, err := c.Snapshots(ctx)
			if err != nil {
				return err
			}
			return v.Print(snapshots, func() error { return v.ShowSnapshots(snapshots, quiet) })
		}),
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the names of those that have one")
	return cmd
}

func (v Verbs) snapshotRm() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm SNAPSHOT...",
		Aliases: []string{"delete", "remove"},
		Short:   "Remove snapshots",
		Long: `Remove snapshots. A name is free at once. Sandboxes that were made from a snapshot
keep working, and its files go with the last of them.`,
		Example:           "  bulkhead snapshot rm prepared",
		Args:              cmdline.Takes("SNAPSHOT..."),
		ValidArgsFunction: v.CompleteSnapshots,
		RunE: v.Action(func(ctx context.Context, c *client.Client, names []string) error {
			if len(names) == 1 {
				removed, err := c.DeleteSnapshot(ctx, names[0])
				if err != nil {
					return err
				}
				return v.Print(removed, func() error { return v.showRemoved(removed) })
			}
			return v.removeSnapshots(ctx, c, names)
		}),
	}
	cmd.Flags().BoolP("yes", "y", false, "has no effect, since this verb never asks")
	return cmd
}

// removeSnapshots goes on after a failure.
func (v Verbs) removeSnapshots(ctx context.Context, c *client.Client, names []string) error {
	var status app.ExitStatus
	all := []*proto.Snapshot{}
	for _, name := range names {
		if removed, err := c.DeleteSnapshot(ctx, name); err != nil {
			v.ShowError(proto.ErrorOf(err))
			status = app.ExitFailed
		} else {
			all = append(all, removed)
		}
	}
	return cmp.Or[error](v.Print(all, func() (err error) {
		for _, removed := range all {
			err = cmp.Or(err, v.showRemoved(removed))
		}
		return err
	}), status)
}

func (v Verbs) showRemoved(s *proto.Snapshot) error {
	if len(s.Users) == 0 {
		return v.Say("Removed snapshot %s.", cmp.Or(s.Name, s.ID))
	}
	return v.Say("Removed snapshot %s. Its files stay until these sandboxes are gone: %s.", cmp.Or(s.Name, s.ID), human.Cut(strings.Join(s.Users, ", "), 200))
}

func (v Verbs) Fork() *cobra.Command {
	var req proto.ForkRequest
	cmd := &cobra.Command{
		Use:   "fork NAME",
		Short: "Make sandboxes that start with another's files",
		Long: `Make sandboxes that start with all the files and settings that a sandbox has now,
and print their names once all of them run. If one cannot be made, none is.

Forks share the files that they have not changed, so a large workspace is copied once
and not for each. No process is carried over: the main command starts afresh.`,
		Example: `  bulkhead fork task --count 8 --label group=42
  bulkhead fork task --storage persistent -o json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if req.Count < 1 {
				return cmdline.UsageErrorf(cmd, "--count must be 1 or more")
			}
			return cmdline.Takes("NAME")(cmd, args)
		},
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			line := v.StartProgress()
			line.Show("forking " + box.Name())
			forks, err := box.Fork(ctx, req)
			if line.Clear(); ctx.Err() != nil {
				v.Notef("stopped waiting; the fork goes on, and `bulkhead ls` shows how far it is")
			}
			if err != nil {
				return err
			}
			return v.Print(forks, func() error {
				for _, fork := range forks {
					v.warnOf(fork.Warnings)
				}
				return v.ShowSandboxes(forks, true, false)
			})
		}),
	}
	cmd.Flags().IntVarP(&req.Count, "count", "n", 1, "make this `number` of forks")
	cmd.Flags().StringVar(&req.ID, "id", "", "make a retry safe: a second fork with this `id` prints the forks of the first")
	cmdline.LabelFlag(cmd, &req.Labels, "add a label to those that the forks inherit (repeatable)")
	cmdline.ChoiceVar(cmd, &req.Storage, "storage", "share the workspace's files, or copy them to a volume (default ephemeral)", proto.StorageEphemeral, proto.StoragePersistent)
	return cmd
}

func (v Verbs) Reset() *cobra.Command {
	var yes bool
	ch := change{kind: proto.OpReset, done: "Reset"}
	cmd := &cobra.Command{
		Use:   "reset NAME SNAPSHOT",
		Short: "Return a sandbox's files to a snapshot",
		Long: `Return all of a sandbox's files, the workspace included, to those of a snapshot, and
start it afresh. Its name, id, settings and history stay. If the reset fails or is cut
short, the sandbox keeps the files that it had.`,
		Example:           "  bulkhead reset try prepared --yes",
		Args:              cmdline.Takes("NAME", "SNAPSHOT"),
		ValidArgsFunction: v.CompleteSandboxAndSnapshot,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			if err := v.Confirm(ctx, yes, "reset "+args[0], "All its processes end, and all changes to its files go, in the workspace too."); err != nil {
				return err
			}
			ch.submit = func(box *client.Sandbox, ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
				return box.Reset(ctx, args[1], options...)
			}
			return v.apply(ctx, c, &ch, args[:1])
		}),
	}
	cmdline.YesFlag(cmd, &yes)
	ch.addFlags(cmd)
	return cmd
}
