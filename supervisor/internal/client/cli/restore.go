package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) restoreCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore NAME [FILE]",
		Short: "Put a backup into a sandbox's workspace",
		Long: `Unpack a tar file, or stdin, into /workspace of a sandbox that is running, paused,
stopped or crashed. Files of the same name are overwritten, and the others are kept.
The file may be compressed with gzip.`,
		Example: `  bulkhead restore box box.tar
  bulkhead backup old | bulkhead restore new --yes`,
		Args:              takes("NAME", "[FILE]"),
		ValidArgsFunction: a.completeSandboxAndFile,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			file := fileOrStream(args)
			if file == standardStream && isTerminal(a.stdin) {
				return localError("cannot read an archive from a terminal").WithHint("name a file: `bulkhead restore %[1]s %[1]s.tar`", box.Name())
			}
			source, err := a.openLocal(file)
			if err != nil {
				return err
			}
			defer source.Close()
			if err := a.confirm(ctx, yes, "restore "+box.Name(), "Files of the same name are overwritten, and the others are kept."); err != nil {
				return err
			}
			return a.restore(ctx, box, file, source)
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}

func (a *app) restore(ctx context.Context, box *client.Sandbox, file string, source io.Reader) error {
	archive, err := gunzipped(source)
	if err != nil {
		return proto.CodeBadArchive.Errorf("cannot read the backup, which is empty or damaged: %w", err).WithHint("use a file that `bulkhead backup` wrote")
	}
	line := a.progress()
	metered := line.meter("restoring the workspace", archive)
	err = box.Restore(ctx, metered)
	line.clear()
	if err != nil {
		return err
	}
	return a.print(savedFile{box.Name(), file, metered.total.Load()}, func() error {
		return a.say("Restored the workspace of %s (%s).", box.Name(), human.Size(metered.total.Load()))
	})
}
