package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A savedLog is one file that `log download` wrote.
type savedLog struct {
	Name proto.LogName `json:"name"`
	Path string        `json:"path"`
}

func (a *app) downloadLogs(ctx context.Context, box *client.Sandbox, names []string, dir string) error {
	if len(names) == 0 {
		logs, err := box.Logs(ctx)
		if err != nil {
			return err
		}
		for _, log := range logs {
			names = append(names, string(log.Name))
		}
	}
	saved := []savedLog{}
	for _, name := range names {
		log := proto.LogName(strings.TrimSuffix(name, ".log") + ".log")
		path, err := a.downloadLog(ctx, box, log, dir)
		if err != nil {
			return err
		}
		saved = append(saved, savedLog{log, path})
	}
	if dir == standardStream {
		return nil
	}
	return a.print(saved, func() error {
		t := a.table()
		for _, log := range saved {
			t.row(log.Path)
		}
		return t.flush()
	})
}

func (a *app) downloadLog(ctx context.Context, box *client.Sandbox, log proto.LogName, dir string) (path string, err error) {
	content, err := box.DownloadLog(ctx, log)
	if err != nil {
		return "", err
	}
	defer content.Close()
	if dir == standardStream {
		return dir, a.saveTo(dir, content)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", localError("cannot make the directory %s: %w", dir, errors.Unwrap(err)).WithHint("name another with --to")
	}
	path = filepath.Join(dir, filepath.Base(string(log)))
	return path, a.saveTo(path, content)
}
