package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/internal/atomicfile"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/internal/workspacedir"
)

// These subcommands run among an image's files before a pod starts. They do what Docker does by itself.

// seedLinkMemory bounds what a copy may use to remember files with several names.
const seedLinkMemory = 8 << 20

// WriteWorkDir writes the working directory, which is the image's WORKDIR, to a file.
func WriteWorkDir(file string) error {
	dir, err := syscall.Getwd() // os.Getwd would prefer the image's PWD variable.
	if err != nil {
		return fmt.Errorf("cannot tell the working directory: %w", err)
	}
	return os.WriteFile(file, []byte(dir), 0o600)
}

// Seed makes dest a copy of the directory dir, with its owners and modes, the first time that it is called for dest.
// It never changes a dest that holds files.
func Seed(dir, dest string) error {
	source, err := realDir(dir)
	if err != nil {
		return err
	}
	// The mark keeps a workspace that its user has emptied from being filled again.
	mark, draft := dest+".seeded", dest+".seeding"
	if _, err := os.Lstat(mark); err == nil {
		return nil
	}
	if err := cmp.Or(os.RemoveAll(draft), os.Mkdir(draft, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if source != "" {
		if err := copyTree(source, draft); err != nil {
			return err
		}
	}
	// The image's user is not known here, and may be unable to take over an empty directory of root's.
	if entries, _ := os.ReadDir(draft); len(entries) == 0 {
		if err := OpenToAll([]string{draft}); err != nil {
			return err
		}
	}
	// Unlike os.Rename, the system call replaces an empty directory, which the kubelet may have made.
	if err := syscall.Rename(draft, dest); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot make %s: %w", dest, err)
	}
	return atomicfile.Write(mark, 0o600, func(*os.File) error { return nil })
}

// realDir follows the links in dir, and refuses what cannot be a workspace. It returns "" if the image lacks dir.
func realDir(dir string) (string, error) {
	existing, rest := dir, ""
	resolved, err := filepath.EvalSymlinks(existing)
	for errors.Is(err, fs.ErrNotExist) {
		existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest)
		resolved, err = filepath.EvalSymlinks(existing)
	}
	if err != nil {
		return "", workspacedir.Refusal(dir, err.Error())
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return "", workspacedir.Refusal(dir, resolved+" is a file in the image")
	}
	resolved = filepath.Join(resolved, rest)
	if err := workspacedir.CheckResolved(dir, resolved); err != nil || rest != "" {
		return "", err
	}
	return resolved, nil
}

func copyTree(from, to string) error {
	runner := treecopy.Runner{LinkMemory: seedLinkMemory}
	archive, sink := io.Pipe()
	defer archive.Close()
	background.Go(func() { _ = sink.CloseWithError(runner.Run(treecopy.Job{Action: treecopy.Save, Dir: from}, nil, sink)) })
	return runner.Run(treecopy.Job{Action: treecopy.Restore, Dir: to, Exact: true, KeepOwners: true}, archive, nil)
}
