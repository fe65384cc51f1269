package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheOldFileStaysUntilTheNewOneIsWhole(t *testing.T) {
	dir := t.TempDir()
	path, cut := filepath.Join(dir, "file"), errors.New("cut")
	for _, step := range []struct {
		text string
		err  error
		want string
	}{{"first", nil, "first"}, {"second", cut, "first"}, {"third", nil, "third"}} {
		err := Write(path, 0o755, func(draft *os.File) error {
			_, err := draft.WriteString(step.text)
			return errors.Join(err, step.err)
		})
		got, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(dir)
		if !errors.Is(err, step.err) || string(got) != step.want || len(entries) != 1 {
			t.Fatalf("writing %s gave %v, and left %q and %v", step.text, err, got, entries)
		}
		if info, err := entries[0].Info(); err != nil || info.Mode() != 0o755 {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func TestRemoveDraftsLeavesOtherFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"file", draftPrefix + "123"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := RemoveDrafts(dir)
	if entries, _ := os.ReadDir(dir); err != nil || len(entries) != 1 || entries[0].Name() != "file" {
		t.Errorf("got %v and %v", err, entries)
	}
}
