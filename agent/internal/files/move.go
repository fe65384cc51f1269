package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/archive"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Move gives a file or a tree the path q.To, whose parents it makes. It replaces a file or an empty directory there.
func (s *System) Move(ctx context.Context, q proto.FileQuery) (info *proto.FileInfo, err error) {
	if q.Path, err = checkNamed("move", q.Path); err != nil {
		return nil, err
	}
	if q.To, err = checkNamed("move to", q.To); err != nil {
		return nil, err
	}
	err = s.do(ctx, "move", q, func(a *actor, from string) error {
		if _, err := os.Lstat(from); err != nil {
			return err
		}
		to := a.absolute(q.To, q.FromHome)
		if err := move(from, to); err != nil {
			return explain(fmt.Sprintf("move %.300q to", filepath.Clean(from)), to, a.user, err)
		}
		info, err = a.describe(to, false, q.Details)
		return err
	})
	return info, err
}

func move(from, to string) error {
	err := makeParents(to)
	if err == nil {
		err = rename(from, to)
	}
	// An overlay gives this error for a directory of the image too.
	if !errors.Is(err, unix.EXDEV) {
		return err
	}
	parent, _ := filepath.Split(to)
	if inside(parent, from) {
		return errIntoItself
	}
	// Removing the source would say so too, but only after the copy.
	if err := unix.Faccessat2(unix.AT_FDCWD, filepath.Dir(from), unix.W_OK, unix.AT_EACCESS); errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
		return err
	}
	hidden := parent + archive.HiddenName()
	if err = copyTree(from, hidden); err == nil {
		err = rename(hidden, to)
	}
	if err != nil {
		_ = os.RemoveAll(hidden) // The first failure is the one to report.
		return withoutPath(err)
	}
	return os.RemoveAll(from)
}

var errIntoItself = proto.CodeInvalidRequest.Errorf("cannot move a directory into itself").WithHint("choose a path outside it")

// rename is the system call, since os.Rename never replaces a directory.
func rename(from, to string) error {
	switch err := unix.Rename(from, to); {
	case errors.Is(err, unix.EINVAL):
		return errIntoItself
	case errors.Is(err, unix.EEXIST):
		return unix.ENOTEMPTY
	default:
		return err
	}
}

// inside reports whether the directory path is dir, or is below it.
func inside(path, dir string) bool {
	outer, err := os.Lstat(dir)
	for path, _ = filepath.EvalSymlinks(path); err == nil && len(path) > 1; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
	}
	return false
}

// copyTree keeps modes, times and users' attributes, and owners where the caller may give files away.
func copyTree(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	const private = 0o700
	isLink := info.Mode()&fs.ModeSymlink != 0
	switch {
	case isLink:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	case info.Mode().IsRegular():
		err = copyContent(from, to)
	case info.IsDir():
		if err = os.Mkdir(to, private); err == nil {
			err = eachEntry(from, func(entry fs.DirEntry) error { return copyTree(from+"/"+entry.Name(), to+"/"+entry.Name()) })
		}
	default:
		return proto.CodeSpecialFile.Errorf("cannot move %.300q to another file system: it is a pipe, a socket or a device", from).WithHint("run mv in the sandbox")
	}
	if err != nil {
		return err
	}
	raw, mode := rawStat(info), info.Mode()
	if os.Lchown(to, int(raw.Uid), int(raw.Gid)) != nil {
		mode &^= fs.ModeSetuid | fs.ModeSetgid // They would now give the rights of someone else.
	}
	if isLink {
		return nil
	}
	for name, value := range attributesOf(from) {
		_ = unix.Setxattr(to, name, []byte(value), 0) // As with mv, a file system that keeps none does not fail the move.
	}
	return cmp.Or(os.Chmod(to, mode), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func copyContent(from, to string) error {
	source, err := os.OpenFile(from, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	// A pipe may have taken the file's place meanwhile.
	if info, err := source.Stat(); err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, error(errSpecial))
	}
	if isAgentsEnvironment(int(source.Fd())) {
		return unix.EACCES
	}
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return cmp.Or(err, copied.Close())
}
