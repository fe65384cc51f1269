// Package files reads and writes a sandbox's files for a caller, as one of its users.
// It starts no process, holds no file in memory, and never waits on a pipe or device.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxListed bounds a listing, whose names are held in order to be sorted.
const maxListed = 250_000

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
	if strings.Contains(q.Path, "\x00") {
		return proto.CodeInvalidRequest.Errorf("cannot %s a path that has a NUL byte", verb).WithHint("check the path")
	}
	user, err := s.spawner.User(ctx, q.User)
	if err != nil {
		return err
	}
	path := filename.Decode(q.Path)
	if !filepath.IsAbs(path) { // left uncleaned, since only the kernel knows where ".." leads
		path = strings.TrimSuffix(s.spawner.Dir(""), "/") + "/" + path
	}
	a := &actor{system: s, user: user, ctx: ctx}
	return explain(verb, path, user, a.act(func() error { return call(a, path) }))
}

// Stat describes a file, or with FollowLink what it links to.
func (s *System) Stat(ctx context.Context, q proto.FileQuery) (info *proto.FileInfo, err error) {
	err = s.do(ctx, "find", q, func(_ *actor, path string) error {
		info, err = describe(path, q.FollowLink)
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

// A Listing is a directory's entries by name, which are described as they are asked for.
type Listing struct {
	actor *actor
	dir   string
	names []string
	err   error
}

// List opens a directory.
func (s *System) List(ctx context.Context, q proto.FileQuery) (listing *Listing, err error) {
	err = s.do(ctx, "list", q, func(a *actor, path string) error {
		dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer dir.Close()
		names, err := dir.Readdirnames(maxListed + 1)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(names) > maxListed {
			return proto.CodeTooLarge.Errorf("cannot list %q: it has more than %d entries", path, maxListed).WithHint("run ls or find in the sandbox")
		}
		slices.Sort(names)
		listing = &Listing{actor: a, dir: path, names: names}
		return nil
	})
	return listing, err
}

// All yields the entries that are still there. Check Err afterwards.
func (l *Listing) All(yield func(*proto.FileInfo) bool) {
	const atOnce = 256
	for names := range slices.Chunk(l.names, atOnce) {
		var infos []*proto.FileInfo
		l.err = l.actor.act(func() error {
			for _, name := range names {
				if info, err := describe(l.dir+"/"+name, false); err == nil {
					infos = append(infos, info)
				} else if !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			return nil
		})
		if l.err != nil || slices.ContainsFunc(infos, func(info *proto.FileInfo) bool { return !yield(info) }) {
			return
		}
	}
}

// Err is what cut All short, if anything did.
func (l *Listing) Err() error { return explain("list", l.dir, l.actor.user, l.err) }

// Remove removes a file, a link or an empty directory, or with Recursive a whole tree. It follows no link.
func (s *System) Remove(ctx context.Context, q proto.FileQuery) error {
	q.Path = strings.TrimRight(q.Path, "/")
	if last := filepath.Base(q.Path); last == "." || last == ".." { // "/" and "" have the base "." here
		return proto.CodeInvalidRequest.Errorf(`cannot remove "/", an empty path, or one that ends in "." or ".."`).WithHint("give the name of what to remove")
	}
	return s.do(ctx, "remove", q, func(_ *actor, path string) error {
		err := os.Remove(path)
		if q.Recursive && errors.Is(err, syscall.ENOTEMPTY) {
			return os.RemoveAll(path)
		}
		return err
	})
}
