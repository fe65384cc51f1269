package promise

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type verdict struct {
	testing.TB
	failure string
}

func (v *verdict) Errorf(format string, args ...any) { v.failure = fmt.Sprintf(format, args...) }

func TestOnlyAnAdditionCanBeRecorded(t *testing.T) {
	for _, c := range []struct{ offered, record, failure, file string }{
		{"b a", "", "", "a\nb\n"},
		{"a", "", "gone or changed", "a\nb\n"},
		{"a c", "add", "gone or changed", "a\nb\n"},
		{"c a b", "", "these are new", "a\nb\n"},
		{"c a b", "add", "", "a\nb\nc\n"},
	} {
		path := filepath.Join(t.TempDir(), "promised.txt")
		if err := os.WriteFile(path, []byte("a\nb\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		t.Setenv(recordVariable, c.record)
		got := &verdict{TB: t}
		keep(got, path, strings.Fields(c.offered))
		file, _ := os.ReadFile(path)
		if !strings.Contains(got.failure, c.failure) || c.failure == "" && got.failure != "" || string(file) != c.file {
			t.Errorf("%+v: got %q, and the file %q", c, got.failure, file)
		}
	}
}
