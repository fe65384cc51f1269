package spec

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const maxStartupFiles = 64

// prepareSessions drops empty names last, so that one alone turns the default files off.
func prepareSessions(s, defaults proto.SessionDefaults) proto.SessionDefaults {
	files := s.StartupFiles
	if len(files) == 0 {
		files = defaults.StartupFiles
	}
	prepared := proto.SessionDefaults{NoTerminal: cmp.Or(s.NoTerminal, defaults.NoTerminal)}
	for _, path := range files {
		if path = strings.TrimSpace(path); path != "" && !slices.Contains(prepared.StartupFiles, path) {
			prepared.StartupFiles = append(prepared.StartupFiles, path)
		}
	}
	return prepared
}

// CheckStartupFiles refuses names that no file can have.
func CheckStartupFiles(paths []string) error {
	if len(paths) > maxStartupFiles {
		return proto.CodeTooLarge.Errorf("cannot give sessions more than %d startup files", maxStartupFiles).WithHint("source the others from one file")
	}
	for _, path := range paths {
		if len(path) > maxPath || strings.ContainsRune(path, 0) {
			return invalid("cannot source %.80q: it is not a path", path).WithHint("name a file of the sandbox, like --source '~/.bashrc'")
		}
	}
	return nil
}
