package treecopy

import (
	"cmp"
	"errors"
	"io"
	"math"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// inBoth runs visit on the subdirectories of one name in a staged tree and in its target.
func inBoth(staged, target *dir, name string, visit func(staged, target *dir) error) error {
	return staged.in(name, func(staged *dir) error {
		return target.in(name, func(target *dir) error { return visit(staged, target) })
	})
}

// checkMerge finds all that would stop a staged tree from going into its target. It changes nothing.
func checkMerge(staged, target *dir, exact bool, excluded exclusions) error {
	if err := checkWritable(target); err != nil {
		return err
	}
	return target.each(func(name string, old *unix.Stat_t) error {
		if !isDir(old) || excluded.cover(target.path(name)) || isStaging(target, name, old) {
			return nil
		}
		replacement, err := staged.stat(name)
		switch {
		case err != nil:
			return err
		case isDir(replacement):
			return inBoth(staged, target, name, func(staged, target *dir) error { return checkMerge(staged, target, exact, excluded) })
		case replacement != nil && excluded.lieIn(target.path(name)):
			return proto.CodeIsDirectory.Errorf("cannot restore %s: the archive has a file there, and the sandbox a directory that holds a mount; nothing was changed", quote(target.absolute(name))).
				WithHint("restore into a sandbox without that mount")
		case replacement != nil && !exact:
			return proto.CodeIsDirectory.Errorf("cannot restore %s: the archive has a file there, and the sandbox a directory; nothing was changed", quote(target.absolute(name))).
				WithHint("move the directory away; or use --exact, which removes it and all else that the archive lacks")
		case exact && !isRoot():
			return target.in(name, checkRemovable)
		}
		return nil
	})
}

func checkWritable(d *dir) error {
	stat, err := d.stat(".")
	if stat == nil || isRoot() || isOurs(stat) {
		return err
	}
	return d.blame(".", unix.Faccessat(d.fd, ".", unix.W_OK, 0))
}

func checkRemovable(d *dir) error {
	return cmp.Or(checkWritable(d), d.each(func(name string, stat *unix.Stat_t) error {
		if !isDir(stat) {
			return nil
		}
		return d.in(name, checkRemovable)
	}))
}

// prune removes from the target what the staged tree lacks, and directories where it has files.
func prune(staged, target *dir, excluded exclusions) error {
	return target.each(func(name string, old *unix.Stat_t) error {
		replacement, err := staged.stat(name)
		switch {
		case err != nil, isStaging(target, name, old):
			return err
		case isDir(replacement) && isDir(old):
			target.makeWritable(name, old)
			return inBoth(staged, target, name, func(staged, target *dir) error { return prune(staged, target, excluded) })
		case replacement == nil, isDir(old):
			return target.remove(name, old, excluded)
		}
		return nil
	})
}

// merge moves a staged tree into its target. Directories that exist stay the same ones, so a
// process that works in one is not left in a deleted directory.
func merge(staged, target *dir) error {
	m, err := staged.ownMetadata()
	if err != nil {
		return err
	}
	return mergeAs(staged, target, m)
}

func mergeAs(staged, target *dir, m metadata) error {
	err := staged.each(func(name string, stat *unix.Stat_t) error { return move(staged, target, name, stat) })
	if errors.Is(err, unix.EXDEV) {
		err = copyAcross(staged, target)
	}
	if err != nil {
		return err
	}
	if stat, err := target.stat("."); stat == nil || !isRoot() && !isOurs(stat) {
		return err
	}
	return target.replaceMetadata(m)
}

func move(staged, target *dir, name string, stat *unix.Stat_t) error {
	old, err := target.stat(name)
	switch {
	case err != nil:
		return err
	case kindOf(stat) == unix.S_IFSOCK && kindOf(old) == unix.S_IFSOCK && hasServer(target.procPath(name)):
		return nil // replacing it would cut the server off
	case !isDir(stat):
		return unix.Renameat(staged.fd, name, target.fd, name)
	case old != nil && !isDir(old):
		if err := unix.Unlinkat(target.fd, name, 0); err != nil {
			return err
		}
	}
	if isDir(old) {
		target.makeWritable(name, old)
	} else {
		// Only root can move a directory that is read-only.
		if err := unix.Renameat(staged.fd, name, target.fd, name); !errors.Is(err, unix.EACCES) {
			return err
		}
		if err := unix.Mkdirat(target.fd, name, unix.S_IRWXU); err != nil {
			return err
		}
	}
	staged.makeWritable(name, stat)
	m, err := staged.metadata(name, stat)
	if err != nil {
		return err
	}
	return inBoth(staged, target, name, func(staged, target *dir) error { return mergeAs(staged, target, m) })
}

// hasServer asks with a datagram socket, which no server notices.
func hasServer(path string) bool {
	file, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(file)
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(probe)
	// A socket's address is too short for most paths.
	err = unix.Connect(probe, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(file)})
	return err == nil || errors.Is(err, unix.EPROTOTYPE)
}

// copyAcross fills a directory that is another file system: a volume that the image declares.
func copyAcross(staged, target *dir) error {
	from, to := &dir{fd: staged.fd, name: target.absolute(".")}, &dir{fd: target.fd, name: target.absolute(".")}
	r, w := io.Pipe()
	saved := make(chan struct{})
	background.Go(func() {
		defer close(saved)
		defer w.Close()
		_ = w.CloseWithError(save(w, from, nil, math.MaxInt))
	})
	err := restore(r, to, Job{KeepOwners: true}, nil)
	_ = r.Close()
	<-saved
	return err
}
