package cli

import (
	"bufio"
	"compress/gzip"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A savedFile is the result of moving an archive or an export between a sandbox and a file here.
type savedFile struct {
	Sandbox string `json:"sandbox"`
	File    string `json:"file"`
	Size    int64  `json:"size_bytes"`
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup NAME [FILE]",
		Short: "Save a sandbox's workspace as a tar file",
		Long: `Save /workspace as a tar file, or to stdout, from a sandbox that is running, paused,
stopped or crashed. FILE appears only once it is whole.`,
		Example: `  bulkhead backup box box.tar
  bulkhead backup box | gzip > box.tar.gz`,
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
			return a.save(box, "the workspace", file, archive)
		}),
	}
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

func (a *app) restoreCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore NAME [FILE]",
		Short: "Put a backup into a sandbox's workspace",
		Long: `Unpack a tar file, or stdin, into /workspace of a sandbox that is running, paused,
stopped or crashed. The file may be compressed with gzip.`,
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
			if err := a.confirm(ctx, yes, "restore "+box.Name(), "Files in /workspace are overwritten."); err != nil {
				return err
			}
			return a.restore(ctx, box, file, source)
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}

func (a *app) restore(ctx context.Context, box *client.Sandbox, file string, source io.Reader) error {
	line := a.progress()
	metered := line.meter("restoring the workspace", source)
	archive, err := gunzipped(metered)
	if err == nil {
		err = box.Restore(ctx, archive)
	}
	line.clear()
	if err != nil {
		return err
	}
	return a.print(savedFile{box.Name(), file, metered.total.Load()}, func() error {
		return a.say("Restored the workspace of %s (%s).", box.Name(), human.Size(metered.total.Load()))
	})
}

func gunzipped(source io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(len(gzipMagic))
	var archive io.Reader = buffered
	if string(start) == gzipMagic {
		archive, err = gzip.NewReader(buffered)
	}
	if err != nil {
		return nil, proto.CodeBadArchive.Errorf("cannot read the backup, which is empty or damaged: %w", err).WithHint("use a file that `bulkhead backup` wrote")
	}
	return archive, nil
}
