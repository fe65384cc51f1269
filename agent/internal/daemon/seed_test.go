package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestSeedFillsAVolumeOnlyOnce(t *testing.T) {
	image, dest := t.TempDir(), filepath.Join(t.TempDir(), "workspace")
	succeed(t, os.WriteFile(filepath.Join(image, "file"), []byte("text"), 0o600), os.Chmod(image, 0o750), os.Mkdir(dest, 0o755))
	succeed(t, Seed(image, dest))
	text, _ := os.ReadFile(filepath.Join(dest, "file"))
	if info, err := os.Stat(dest); err != nil || info.Mode().Perm() != 0o750 || string(text) != "text" {
		t.Fatalf("the copy is %v with %q: %v", info, text, err)
	}
	succeed(t, os.Remove(filepath.Join(dest, "file")), Seed(image, dest))
	if entries, err := os.ReadDir(dest); err != nil || len(entries) > 0 {
		t.Errorf("an emptied workspace holds %v: %v", entries, err)
	}
}

func TestSeedLeavesAVolumeThatHasFiles(t *testing.T) {
	image, dest := t.TempDir(), t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(image, "file"), nil, 0o600), os.WriteFile(filepath.Join(dest, "work"), nil, 0o600))
	succeed(t, Seed(image, dest))
	if entries, err := os.ReadDir(dest); err != nil || len(entries) != 1 || entries[0].Name() != "work" {
		t.Errorf("the workspace holds %v: %v", entries, err)
	}
}

func TestSeedRefusesWhatALinkLeadsTo(t *testing.T) {
	image := t.TempDir()
	succeed(t, os.Symlink("/etc", filepath.Join(image, "link")), os.WriteFile(filepath.Join(image, "file"), nil, 0o600))
	for _, name := range []string{"link", "link/absent", "file", "file/below"} {
		if err := Seed(filepath.Join(image, name), filepath.Join(t.TempDir(), "workspace")); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
