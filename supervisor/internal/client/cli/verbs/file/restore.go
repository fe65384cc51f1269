package file

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Restore() *cobra.Command {
	var yes, exact bool
	cmd := &cobra.Command{
		Use:   "restore NAME [FILE]",
		Short: "Put a backup into a sandbox's workspace",
		Long: `Unpack a tar file, or stdin, into the workspace of a sandbox that is running, paused,
stopped or crashed. Files of the same name are overwritten, and the others are kept.
It changes all or nothing, and refuses to put a file where there is a directory.
With --exact it removes all that the file lacks, such a directory too.
The file may be compressed with gzip.`,
		Example: `  bulkhead restore box box.tar
  bulkhead restore box box.tar --exact --yes
  bulkhead backup old | bulkhead restore new --yes`,
		Args:              cmdline.Takes("NAME", "[FILE]"),
		ValidArgsFunction: v.CompleteSandboxAndFile,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			file := app.FileOrStream(args)
			if file == app.StandardStream && render.IsTerminal(v.Stdin) {
				return cmdline.LocalError("cannot read an archive from a terminal").WithHint("name a file: `bulkhead restore %[1]s %[1]s.tar`", box.Name())
			}
			source, err := v.OpenLocal(file)
			if err != nil {
				return err
			}
			defer source.Close()
			send, consequence := box.Restore, "Files of the same name are overwritten, and the others are kept."
			if exact {
				send, consequence = box.RestoreExact, "Files of the same name are overwritten, and all others in the workspace are removed."
			}
			if err := v.Confirm(ctx, yes, "restore "+box.Name(), consequence); err != nil {
				return err
			}
			return v.restore(ctx, box, file, source, send)
		}),
	}
	cmd.Flags().BoolVar(&exact, "exact", false, "also remove the files and directories that the backup lacks")
	cmdline.YesFlag(cmd, &yes)
	return cmd
}

func (v Verbs) restore(ctx context.Context, box *client.Sandbox, file string, source io.Reader, send func(context.Context, io.Reader) error) error {
	archive, err := app.Gunzipped(source)
	if err != nil {
		return proto.CodeBadArchive.Errorf("cannot read the backup, which is empty or damaged: %w", err).WithHint("use a file that `bulkhead backup` wrote")
	}
	line := v.StartProgress()
	metered := line.Meter("restoring the workspace", archive)
	err = send(ctx, metered)
	line.Clear()
	if err != nil {
		return err
	}
	return v.Print(render.SavedFile{Sandbox: box.Name(), Path: file, Size: metered.Total.Load()}, func() error {
		return v.Say("Restored the workspace of %s (%s).", box.Name(), human.Size(metered.Total.Load()))
	})
}
