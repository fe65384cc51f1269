package treecopy

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A dir is an open directory. Each call on a file goes through its directory's descriptor and
// one name, so a path may have any length and no link is followed.
type dir struct {
	fd     int
	parent *dir
	// name is the absolute path in the sandbox for the top of a tree, which has no parent.
	name string
}

const (
	directoryFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	// newDirectory is the mode of a directory that no archive describes.
	newDirectory = 0o755
)

// openTop opens a directory of a sandbox whose files are mounted at root.
func openTop(root, name string, create bool) (*dir, error) {
	top := &dir{name: name}
	open := func() (err error) {
		if create {
			if err := os.MkdirAll(name, newDirectory); err != nil {
				return errors.Unwrap(err)
			}
		}
		top.fd, err = unix.Open(name, directoryFlags, 0)
		return err
	}
	if root == "" {
		return top, top.blame(".", open())
	}
	return top, top.blame(".", withRoot(root, open))
}

// withRoot makes links on the way to a directory lead where they do in the sandbox. It then
// returns to the real root, for /proc. It affects the whole process, so only a helper uses it.
func withRoot(root string, call func() error) error {
	if err := cmp.Or(unix.Chdir("/"), unix.Chroot(root)); err != nil {
		return err
	}
	return cmp.Or(call(), unix.Chroot("."))
}

func (d *dir) close() { _ = unix.Close(d.fd) }

// path returns an entry's path from the top of the tree. The name "." is d itself.
func (d *dir) path(name string) string {
	parts := []string{name}
	for at := d; at.parent != nil; at = at.parent {
		parts = append(parts, at.name)
	}
	slices.Reverse(parts)
	return path.Clean(strings.Join(parts, "/"))
}

// absolute returns an entry's path in the sandbox.
func (d *dir) absolute(name string) string {
	top := d
	for top.parent != nil {
		top = top.parent
	}
	return path.Join(top.name, d.path(name))
}

// procPath names an entry for the calls that take no directory descriptor.
func (d *dir) procPath(name string) string {
	return "/proc/self/fd/" + strconv.Itoa(d.fd) + "/" + name
}

// blame names the entry in a system call's error. It leaves other errors as they are.
func (d *dir) blame(name string, err error) error {
	if errno, bare := err.(unix.Errno); bare { //nolint:errorlint // a wrapped one has been blamed
		return &fileError{path: d.absolute(name), err: errno}
	}
	return err
}

// quote shortens a path in its middle, since both ends help to find the file.
func quote(name string) string {
	const end = 120
	if len(name) > 2*end {
		return fmt.Sprintf("%q...%q", name[:end], name[len(name)-end:])
	}
	return strconv.Quote(name)
}

func (d *dir) open(name string) (*dir, error) {
	fd, err := unix.Openat(d.fd, name, directoryFlags|unix.O_NOFOLLOW, 0)
	return &dir{fd: fd, parent: d, name: name}, d.blame(name, err)
}

// in runs visit on a subdirectory.
func (d *dir) in(name string, visit func(*dir) error) error {
	sub, err := d.open(name)
	if err != nil {
		return err
	}
	defer sub.close()
	return visit(sub)
}

// stat returns nil for an entry that does not exist.
func (d *dir) stat(name string) (*unix.Stat_t, error) {
	var stat unix.Stat_t
	switch err := unix.Fstatat(d.fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); {
	case errors.Is(err, unix.ENOENT):
		return nil, nil
	case err != nil:
		return nil, d.blame(name, err)
	}
	return &stat, nil
}

func kindOf(stat *unix.Stat_t) uint32 {
	if stat == nil {
		return 0
	}
	return stat.Mode & unix.S_IFMT
}

func isDir(stat *unix.Stat_t) bool { return kindOf(stat) == unix.S_IFDIR }

func (d *dir) names() (names []string, err error) {
	if _, err := unix.Seek(d.fd, 0, unix.SEEK_SET); err != nil {
		return nil, d.blame(".", err)
	}
	for buffer := make([]byte, 4096); ; {
		n, err := unix.ReadDirent(d.fd, buffer)
		if err != nil || n == 0 {
			slices.Sort(names)
			return names, d.blame(".", err)
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// each visits the entries by name, and passes over those that have gone meanwhile.
func (d *dir) each(visit func(name string, stat *unix.Stat_t) error) error {
	names, err := d.names()
	if err != nil {
		return err
	}
	for _, name := range names {
		stat, err := d.stat(name)
		if stat != nil {
			err = visit(name, stat)
		}
		if err != nil {
			return d.blame(name, err)
		}
	}
	return nil
}

// isRoot is false for an agent that runs as the image's user, as it may on Kubernetes.
func isRoot() bool { return os.Geteuid() == 0 }

func isOurs(stat *unix.Stat_t) bool { return int(stat.Uid) == os.Geteuid() }

// makeWritable lets a user other than root change one of its own read-only directories.
func (d *dir) makeWritable(name string, stat *unix.Stat_t) {
	if !isRoot() && isOurs(stat) && stat.Mode&unix.S_IRWXU != unix.S_IRWXU {
		_ = unix.Fchmodat(d.fd, name, stat.Mode&modeBits|unix.S_IRWXU, 0) // if it fails, so does the change
	}
}

// remove removes a file or a tree, but for what is excluded and the directories that hold that.
func (d *dir) remove(name string, stat *unix.Stat_t, excluded exclusions) error {
	if excluded.cover(d.path(name)) {
		return nil
	}
	flags := 0
	if isDir(stat) {
		d.makeWritable(name, stat)
		err := d.in(name, func(sub *dir) error {
			return sub.each(func(name string, stat *unix.Stat_t) error { return sub.remove(name, stat, excluded) })
		})
		if err != nil || excluded.lieIn(d.path(name)) {
			return err
		}
		flags = unix.AT_REMOVEDIR
	}
	// EBUSY is a volume that the image declares. Its mount point stays.
	if err := unix.Unlinkat(d.fd, name, flags); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EBUSY) {
		return d.blame(name, err)
	}
	return nil
}
