package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/archive"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// draftDirs hold the draft for a file that its user may write, in a directory that the user may not.
var draftDirs = []string{"/tmp", "/dev/shm"}

// Write acts as a redirection by q's user would, and makes missing parents. A file that exists
// stays the same file, with its links, owner and attributes. It is not touched until all of content has come.
func (s *System) Write(ctx context.Context, q proto.FileQuery, content io.Reader) (info *proto.FileInfo, err error) {
	mode, err := parseMode(q.Mode)
	if err != nil {
		return nil, err
	}
	err = s.do(ctx, "write", q, func(a *actor, path string) error {
		if err := s.write(a, lastLink(path), mode, a.reader(content)); err != nil {
			return err
		}
		info, err = a.describe(path, true, q.Details)
		return err
	})
	return info, err
}

// parseMode returns nil for no text.
func parseMode(text string) (*fs.FileMode, error) {
	if text == "" {
		return nil, nil
	}
	bits, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 12)
	if err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot read %.40q as a mode", text).WithHint("give it in octal, such as 0644")
	}
	mode := fs.FileMode(bits) & fs.ModePerm
	for bit, flag := range map[uint64]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky} {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return &mode, nil
}

func (s *System) write(a *actor, path string, mode *fs.FileMode, content io.Reader) error {
	old, err := regular(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." {
		return unix.EISDIR
	}
	dirs := []string{parent}
	if old == nil {
		err = os.MkdirAll(parent, newDirectory)
	} else if dirs = append(dirs, draftDirs...); errors.Is(unix.Faccessat2(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS), unix.EACCES) {
		err = unix.EACCES // opening the file would say so too, but only after the upload
	}
	if err != nil {
		return err
	}
	draft, err := newDraft(dirs)
	if err != nil {
		return withoutPath(err)
	}
	defer draft.Close()
	if err := draft.Fill(content, make([]byte, bufferSize)); err != nil {
		return withoutPath(err)
	}
	if err := s.overwrite(a, path, draft, mode); !errors.Is(err, fs.ErrNotExist) {
		return withoutPath(err)
	}
	dir, err := archive.OpenDir(parent)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := draft.Place(dir, name, *cmp.Or(mode, new(fs.FileMode(newFile)))); err != nil {
		return err
	}
	// The content was written under no name. Setting this time alone tells those who watch the directory of a write.
	_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}}, unix.AT_SYMLINK_NOFOLLOW)
	return nil
}

// withoutPath drops a draft's name from a failure, which then names the file that was asked for.
func withoutPath(err error) error {
	if failure, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one is the sender's
		return failure.Err
	}
	return err
}

// newDraft makes a draft in the first of dirs that takes one.
func newDraft(dirs []string) (_ *archive.Draft, first error) {
	for _, path := range dirs {
		dir, err := archive.OpenDir(path)
		if err == nil {
			var draft *archive.Draft
			draft, err = archive.NewDraft(dir)
			if _ = dir.Close(); err == nil {
				return draft, nil
			}
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// overwrite copies a draft into a file that exists. What can fail is done before the content changes.
func (s *System) overwrite(a *actor, path string, draft *archive.Draft, mode *fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	old, err := file.Stat()
	if err != nil || !old.Mode().IsRegular() {
		return cmp.Or(err, error(errSpecial))
	}
	lock := &s.overwriting[rawStat(old).Ino%uint64(len(s.overwriting))]
	lock.Lock()
	defer lock.Unlock()

	size, err := draft.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// A file system that cannot reserve room gives another error, and is written all the same.
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		if now, statErr := file.Stat(); statErr == nil {
			_ = file.Truncate(now.Size()) // this frees what was reserved past the end
		}
		return err
	}
	if owner := rawStat(old); a.asRoot && (int(owner.Uid) != a.user.UID || int(owner.Gid) != a.user.GID) {
		if err := file.Chown(a.user.UID, a.user.GID); err != nil {
			return err
		}
	}
	if mode != nil {
		if err := file.Chmod(*mode); err != nil {
			return err
		}
	}
	if _, err := draft.CopyTo(file); err != nil {
		return err
	}
	if err = file.Truncate(size); err == nil && mode != nil {
		err = file.Chmod(*mode) // a write clears set-id bits
	}
	return cmp.Or(err, file.Close())
}
