package file

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup NAME [FILE]",
		Short: "Save a sandbox's workspace as a tar file",
		Long: `Save the workspace as a tar file, or to stdout, from a sandbox that is running, paused,
stopped or crashed. It keeps links, holes, owners and extended attributes. FILE appears
only once it is whole, and is compressed if its name ends in .gz or .tgz. A warning
names changed files that are left out because commands start outside the workspace.`,
		Example: `  bulkhead backup box box.tar
  bulkhead backup box box.tar.gz
  bulkhead backup box | tar t`,
		Args:              cmdline.Takes("NAME", "[FILE]"),
		ValidArgsFunction: v.CompleteSandboxAndFile,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			file := app.FileOrStream(args)
			if file == app.StandardStream && (v.JSON() || render.IsTerminal(v.Stdout)) {
				return cmdline.LocalError("cannot write an archive to a terminal, or beside JSON").WithHint("name a file: `bulkhead backup %[1]s %[1]s.tar`", box.Name())
			}
			archive, err := box.Backup(ctx)
			if err != nil {
				return err
			}
			defer archive.Close()
			for _, warning := range client.BackupWarnings(archive) {
				v.Warn(warning)
			}
			return explainBackup(ctx, box, v.Save(box, "the workspace", file, archive))
		}),
	}
}

// explainBackup does not blame the connection while the supervisor answers: once an
// archive has begun, breaking it off is the only way to say that it failed.
func explainBackup(ctx context.Context, box *client.Sandbox, err error) error {
	if !errors.Is(err, proto.CodeUnreachable) {
		return err
	}
	if _, statusErr := box.Status(ctx); statusErr != nil {
		return err
	}
	return proto.CodeBackupFailed.Errorf("cannot back up %s: the copy broke off, as it does when a file shrinks while it is read", box.Name()).
		WithHint("if files are changing, run `bulkhead pause %[1]s` first; `bulkhead history %[1]s` has the cause", box.Name())
}
