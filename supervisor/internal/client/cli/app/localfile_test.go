package app

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func TestBrokenDownloadLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path, cut := filepath.Join(dir, "box.tar"), errors.New("cut")
	if err := new(App).SaveTo(path, strings.NewReader("old")); err != nil {
		t.Fatal(err)
	}
	err := new(App).SaveTo(path, io.MultiReader(strings.NewReader("new"), iotest.ErrReader(cut)))
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if !errors.Is(err, cut) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, content %q and entries %v", err, content, entries)
	}
}
