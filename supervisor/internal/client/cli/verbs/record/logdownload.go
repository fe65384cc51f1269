package record

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) logDownloadCommand() *cobra.Command {
	var names []string
	var dest string
	cmd := &cobra.Command{
		Use:   "download NAME [LOG]...",
		Short: "Save a sandbox's logs as files",
		Long: `Save a sandbox's logs, all or those named, as files of JSON lines. A log's rotated
parts are joined into one file.`,
		Example: `  bulkhead log download box
  bulkhead log download box command.log --to - | jq .result`,
		Args:              cmdline.Takes("NAME", "[LOG]..."),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.Action(func(ctx context.Context, c *client.Client, args []string) error {
			if dest == "" {
				dest = args[0] + "-logs"
			}
			return v.downloadLogs(ctx, c.Sandbox(args[0]), append(names, args[1:]...), dest)
		}),
	}
	cmd.Flags().StringSliceVar(&names, "log-file", nil, "save only this `log` (repeatable)")
	cmd.Flags().StringVar(&dest, "to", "", "the `directory` to save in, or - for stdout (default NAME-logs)")
	return cmd
}

func (v Verbs) downloadLogs(ctx context.Context, box *client.Sandbox, names []string, dir string) error {
	if len(names) == 0 {
		logs, err := box.Logs(ctx)
		if err != nil {
			return err
		}
		for _, log := range logs {
			names = append(names, string(log.Name))
		}
	}
	saved := []render.SavedLog{}
	for _, name := range names {
		log := proto.LogName(strings.TrimSuffix(name, ".log") + ".log")
		path, err := v.downloadLog(ctx, box, log, dir)
		if err != nil {
			return err
		}
		saved = append(saved, render.SavedLog{Name: log, Path: path})
	}
	if dir == app.StandardStream {
		return nil
	}
	return v.Print(saved, func() error { return v.ShowSavedLogs(saved) })
}

func (v Verbs) downloadLog(ctx context.Context, box *client.Sandbox, log proto.LogName, dir string) (path string, err error) {
	content, err := box.DownloadLog(ctx, log)
	if err != nil {
		return "", err
	}
	defer content.Close()
	if dir == app.StandardStream {
		return dir, v.SaveTo(dir, content)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", cmdline.LocalError("cannot make the directory %s: %w", dir, errors.Unwrap(err)).WithHint("name another with --to")
	}
	path = filepath.Join(dir, filepath.Base(string(log)))
	return path, v.SaveTo(path, content)
}
