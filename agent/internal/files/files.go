// Package files reads and writes a sandbox's files for a caller, as one of its users.
// It starts no process, holds no file in memory, and never waits on a pipe or device.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A System is a sandbox's file system.
type System struct {
	spawner   *process.Spawner
	gate      *threads.Gate
	ownGroups []int
	// overwriting keeps two writes to one file from mixing. A file's inode number picks its lock.
	overwriting [16]sync.Mutex
}

// New returns the file system that spawner's commands see.
func New(spawner *process.Spawner) *System {
	groups, _ := os.Getgroups() // fails only for a bad argument
	return &System{spawner: spawner, gate: threads.NewGate(threads.FileWidth), ownGroups: groups}
}

// do runs call as q's user on q's path, and names the cause of a failure to verb it.
func (s *System) do(ctx context.Context, verb string, q proto.FileQuery, call func(a *actor, path string) error) error {
	if strings.Contains(q.Path+q.To, "\x00") {
		return proto.CodeInvalidRequest.Errorf("cannot %s a path that has a NUL byte", verb).WithHint("check the path")
	}
	user, err := s.spawner.User(ctx, q.User)
	if err != nil {
		return err
	}
	a := &actor{system: s, user: user, asRoot: q.AsRoot, ctx: ctx}
	path := a.absolute(q.Path, q.FromHome)
	return explain(verb, path, user, a.act(func() error { return call(a, path) }))
}

// absolute leaves a path uncleaned, since only the kernel knows where ".." leads.
func (a *actor) absolute(path string, fromHome bool) string {
	if path = filename.Decode(path); filepath.IsAbs(path) {
		return path
	}
	start := a.system.spawner.Dir("")
	if fromHome {
		start = a.system.spawner.Dir(a.user.Home)
	}
	return strings.TrimSuffix(start, "/") + "/" + path
}

// Stat describes a file, or with FollowLink what it links to.
func (s *System) Stat(ctx context.Context, q proto.FileQuery) (info *proto.FileInfo, err error) {
	err = s.do(ctx, "find", q, func(a *actor, path string) error {
		info, err = a.describe(path, q.FollowLink, q.Details)
		return err
	})
	return info, err
}

func describe(path string, follow bool) (*proto.FileInfo, error) {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	found, err := stat(path)
	if err != nil {
		return nil, err
	}
	raw := rawStat(found)
	info := &proto.FileInfo{
		Path: filename.Encode(filepath.Clean(path)), Type: proto.FileSpecial, Size: found.Size(), Mode: fmt.Sprintf("%04o", raw.Mode&allModeBits),
		UID: int(raw.Uid), GID: int(raw.Gid), ModifiedAt: found.ModTime().UTC(),
	}
	info.Name = filepath.Base(info.Path)
	switch {
	case found.Mode().IsRegular():
		info.Type = proto.FileRegular
	case found.IsDir():
		info.Type = proto.FileDirectory
	case found.Mode()&fs.ModeSymlink != 0:
		info.Type = proto.FileSymlink
		target, _ := os.Readlink(path) // some in /proc are closed to other users
		info.LinkTarget = filename.Encode(target)
	}
	return info, nil
}

const allModeBits = 0o7777

func rawStat(info fs.FileInfo) *syscall.Stat_t {
	return info.Sys().(*syscall.Stat_t) //nolint:errcheck // always so on Linux
}

// MakeDirectory makes a directory and its parents.
func (s *System) MakeDirectory(ctx context.Context, q proto.FileQuery) (info *proto.FileInfo, err error) {
	mode, err := parseMode(q.Mode)
	if err != nil {
		return nil, err
	}
	err = s.do(ctx, "make the directory", q, func(a *actor, path string) error {
		switch err := makeDirectory(path, mode); {
		case errors.Is(err, fs.ErrExist) && isDirectory(path):
			return proto.CodeFileExists.Errorf("cannot make the directory %.300q: it is there already", filepath.Clean(path)).WithHint("use it, or choose another name")
		case errors.Is(err, fs.ErrExist):
			return syscall.ENOTDIR
		case err != nil:
			return err
		}
		info, err = a.describe(path, false, q.Details)
		return err
	})
	return info, err
}

func makeDirectory(path string, mode *fs.FileMode) error {
	if err := makeParents(path); err != nil {
		return err
	}
	// It is never more open than was asked for. The second call undoes the umask.
	if err := os.Mkdir(path, *cmp.Or(mode, new(fs.FileMode(newDirectory)))); err != nil || mode == nil {
		return err
	}
	return os.Chmod(path, *mode)
}

func makeParents(path string) error {
	parent, _ := filepath.Split(strings.TrimRight(path, "/"))
	return os.MkdirAll(cmp.Or(parent, "/"), newDirectory)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// checkNamed refuses a path that does not end in the name of an entry, and returns it with no slash at its end.
func checkNamed(verb, path string) (string, error) {
	path = strings.TrimRight(path, "/")
	if last := filepath.Base(path); last == "." || last == ".." { // "/" and "" have the base "." here
		return "", proto.CodeInvalidRequest.Errorf(`cannot %s "/", an empty path, or one that ends in "." or ".."`, verb).WithHint("give a path that ends in a name")
	}
	return path, nil
}

// Remove removes a file, a link or an empty directory, or with Recursive a whole tree. It follows no link.
func (s *System) Remove(ctx context.Context, q proto.FileQuery) (err error) {
	if q.Path, err = checkNamed("remove", q.Path); err != nil {
		return err
	}
	if q.Depth != 0 {
		return proto.CodeInvalidRequest.Errorf("cannot remove only some levels of a directory").WithHint("leave out depth, which is for a listing")
	}
	return s.do(ctx, "remove", q, func(_ *actor, path string) error {
		err := os.Remove(path)
		if q.Recursive && errors.Is(err, syscall.ENOTEMPTY) {
			return os.RemoveAll(path)
		}
		return err
	})
}
