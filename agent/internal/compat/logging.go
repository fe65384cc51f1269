package compat

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/daemon"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var levels = []proto.Level{proto.LevelDebug, proto.LevelInfo, proto.LevelWarn, proto.LevelError}

// pythonLevels maps the names that both programs' settings take.
var pythonLevels = map[string]proto.Level{
	"TRACE": proto.LevelDebug, "DEBUG": proto.LevelDebug, "INFO": proto.LevelInfo, "WARN": proto.LevelWarn,
	"WARNING": proto.LevelWarn, "ERROR": proto.LevelError, "CRITICAL": proto.LevelError,
}

// applyLogSettings returns the least level to print on stdout, or none if the logs go to files.
func applyLogSettings(name dialect.Dialect, config *daemon.Config) (proto.Level, error) {
	if name == dialect.SWEReX {
		// SWE-ReX's Docker deployment never reads the server's stdout, so little is printed by default.
		return levelFrom("SWE_REX_LOG_STREAM_LEVEL", "WARNING")
	}
	dir := os.Getenv("ROCK_LOGGING_PATH")
	if dir == "" {
		return levelFrom("ROCK_LOGGING_LEVEL", "INFO")
	}
	config.LogDir = dir
	link := filepath.Join(dir, filepath.Base(cmp.Or(os.Getenv("ROCK_LOGGING_FILE_NAME"), "rocklet.log")))
	if slices.Contains([]proto.LogName{proto.LogAgent, proto.LogAccess, proto.LogCommand}, proto.LogName(filepath.Base(link))) {
		return "", nil
	}
	// Errors are dropped, since a failure to log must not stop the agent. A file that the real rocklet left is kept beside the link.
	_ = os.MkdirAll(dir, 0o755)
	if info, err := os.Lstat(link); err == nil && info.Mode().IsRegular() {
		_ = os.Rename(link, link+".old")
	}
	_ = os.Symlink(string(proto.LogAgent), link)
	return "", nil
}

func levelFrom(variable, fallback string) (proto.Level, error) {
	name := cmp.Or(strings.TrimSpace(os.Getenv(variable)), fallback)
	level, ok := pythonLevels[strings.ToUpper(name)]
	if !ok {
		return "", fmt.Errorf("cannot use %s=%q: want DEBUG, INFO, WARNING or ERROR", variable, name)
	}
	return level, nil
}

// printJournal copies this boot's records to out until the journal closes. If out blocks, only this copy waits.
func printJournal(j *journal.Journal, least proto.Level, out io.Writer) {
	filter := levelFilter{shown: levels[slices.Index(levels, least):], out: out}
	_ = j.Read(context.Background(), proto.JournalQuery{Boot: j.Boot(), Follow: true}, filter, func() error { return nil }) // there is nowhere to report it
}

// A levelFilter passes on the records of some levels. Each write to it must hold whole lines.
type levelFilter struct {
	shown []proto.Level
	out   io.Writer
}

func (f levelFilter) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		_, rest, _ := bytes.Cut(line, []byte(`"level":"`))
		level, _, _ := bytes.Cut(rest, []byte(`"`))
		if slices.Contains(f.shown, proto.Level(level)) {
			if _, err := f.out.Write(line); err != nil {
				return 0, err
			}
		}
	}
	return len(lines), nil
}
