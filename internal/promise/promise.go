// Package promise holds a test to what earlier releases offered. Each text file here has
// one line for each route, flag, field or name that users may depend on.
package promise

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// recordVariable, when set, has additions recorded. Nothing makes a test drop a line.
const recordVariable = "BULKHEAD_PROMISE"

// Keep fails if a line of the named file is not among offered, or if one that is offered is not yet in the file.
func Keep(t testing.TB, name string, offered []string) {
	t.Helper()
	root, err := moduleRoot()
	if err != nil {
		t.Fatal(err)
	}
	keep(t, filepath.Join(root, "internal", "promise", name), offered)
}

func keep(t testing.TB, path string, offered []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if broken := without(promised, offered); len(broken) > 0 {
		t.Errorf("these were promised in %s, and are gone or changed. Put them back, and add beside them:\n%s", path, strings.Join(broken, "\n"))
		return
	}
	added := without(offered, promised)
	if len(added) == 0 {
		return
	}
	if os.Getenv(recordVariable) == "" {
		t.Errorf("these are new. To promise them for good, run `%s=add go test -run Promised ./...` and commit %s:\n%s",
			recordVariable, path, strings.Join(added, "\n"))
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(offered)))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(lines)), func(line string) bool { return slices.Contains(others, line) })
}

// moduleRoot looks up from the working directory, since a build with -trimpath does not know where its source is.
func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("cannot find the module's root"), err)
}
