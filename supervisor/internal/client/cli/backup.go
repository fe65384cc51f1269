package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup NAME [FILE]",
		Short: "Save a sandbox's workspace as a tar file",
		Long: `Save /workspace as a tar file, or to stdout, from a sandbox that is running, paused,
stopped or crashed. FILE appears only once it is whole, and is compressed if its
name ends in .gz or .tgz.`,
		Example: `  bulkhead backup box box.tar
  bulkhead backup box box.tar.gz
  bulkhead backup box | tar t`,
		Args:              takes("NAME", "[FILE]"),
		ValidArgsFunction: a.completeSandboxAndFile,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			file := fileOrStream(args)
			if file == standardStream && (a.json() || isTerminal(a.stdout)) {
				return localError("cannot write an archive to a terminal, or beside JSON").WithHint("name a file: `bulkhead backup %[1]s %[1]s.tar`", box.Name())
			}
			archive, err := box.Backup(ctx)
			if err != nil {
				return err
			}
			defer archive.Close()
			return explainBackup(ctx, box, a.save(box, "the workspace", file, archive))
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

func fileOrStream(args []string) string {
	if len(args) == 0 {
		return standardStream
	}
	return args[0]
}

// save writes content to a file, with progress, and says so unless stdout is taken by the content.
func (a *app) save(box *client.Sandbox, what, file string, content io.Reader) error {
	if file == standardStream {
		return a.saveTo(file, content)
	}
	line := a.progress()
	metered := line.meter("saving "+what, content)
	err := a.saveTo(file, metered)
	line.clear()
	if err != nil {
		return err
	}
	return a.print(savedFile{box.Name(), file, metered.total.Load()}, func() error {
		return a.say("Saved %s of %s to %s (%s).", what, box.Name(), file, human.Size(metered.total.Load()))
	})
}
