package treecopy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const modeBits = 0o7777

// metadata is what a file has beside its name and content.
type metadata struct {
	mode     uint32
	uid, gid int
	modified time.Time
	// xattrs include access control lists and file capabilities.
	xattrs map[string]string
}

// portable is false for the extended attributes that belong to a host's security policy or
// file system, which no command in a sandbox sets.
func portable(xattr string) bool {
	return strings.HasPrefix(xattr, "user.") || strings.HasPrefix(xattr, "system.posix_acl_") || xattr == "security.capability"
}

// sized calls a system call that gives the size of its result when its buffer is empty.
func sized(call func([]byte) (int, error)) (string, error) {
	for {
		size, err := call(nil)
		if err != nil || size == 0 {
			return "", err
		}
		buffer := make([]byte, size)
		if size, err = call(buffer); !errors.Is(err, unix.ERANGE) {
			return string(buffer[:max(size, 0)]), err
		}
	}
}

func xattrNames(path string) ([]string, error) {
	list, err := sized(func(buffer []byte) (int, error) { return unix.Llistxattr(path, buffer) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	return slices.DeleteFunc(strings.Split(list, "\x00"), func(name string) bool { return !portable(name) }), err
}

// metadata completes what stat says of an entry.
func (d *dir) metadata(name string, stat *unix.Stat_t) (metadata, error) {
	m := metadata{mode: stat.Mode & modeBits, uid: int(stat.Uid), gid: int(stat.Gid), modified: time.Unix(stat.Mtim.Unix()), xattrs: map[string]string{}}
	path := d.procPath(name)
	keys, err := xattrNames(path)
	for _, key := range keys {
		value, err := sized(func(buffer []byte) (int, error) { return unix.Lgetxattr(path, key, buffer) })
		if err == nil {
			m.xattrs[key] = value
		} else if !errors.Is(err, unix.ENODATA) {
			return m, d.blame(name, err)
		}
	}
	return m, d.blame(name, err)
}

func (d *dir) ownMetadata() (metadata, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(d.fd, &stat); err != nil {
		return metadata{}, d.blame(".", err)
	}
	return d.metadata(".", &stat)
}

// setMetadata keeps to an order, since a change of owner clears set-id bits and capabilities,
// and an access control list changes the mode. Only root can give a file away.
func (d *dir) setMetadata(name string, kind uint32, m metadata) error {
	if isRoot() {
		if err := unix.Fchownat(d.fd, name, m.uid, m.gid, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return &fileError{d.absolute(name), fmt.Sprintf(" with the owner %d:%d", m.uid, m.gid), err}
		}
	}
	// Backwards, "user." comes before a list that may take away the right to set it.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(m.xattrs))) {
		if err := unix.Lsetxattr(d.procPath(name), key, []byte(m.xattrs[key]), 0); err != nil {
			return &fileError{d.absolute(name), fmt.Sprintf(" with the extended attribute %.100q", key), err}
		}
	}
	err := d.setTime(name, m.modified)
	if err == nil && kind != unix.S_IFLNK {
		err = unix.Fchmodat(d.fd, name, m.mode, 0)
	}
	return d.blame(name, err)
}

func (d *dir) setTime(name string, modified time.Time) error {
	at, err := unix.TimeToTimespec(modified)
	return cmp.Or(err, unix.UtimesNanoAt(d.fd, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, at}, unix.AT_SYMLINK_NOFOLLOW))
}

// replaceMetadata gives d itself the metadata m, and no other extended attributes.
func (d *dir) replaceMetadata(m metadata) error {
	path := d.procPath(".")
	keys, err := xattrNames(path)
	for _, key := range keys {
		if _, wanted := m.xattrs[key]; !wanted {
			err = cmp.Or(err, unix.Lremovexattr(path, key))
		}
	}
	if err != nil {
		return d.blame(".", err)
	}
	return d.setMetadata(".", unix.S_IFDIR, m)
}

// makePrivate keeps what is made in d from inheriting an access control list or a group.
func (d *dir) makePrivate() error {
	if err := unix.Fremovexattr(d.fd, "system.posix_acl_default"); err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
		return d.blame(".", err)
	}
	return d.blame(".", unix.Fchmod(d.fd, unix.S_IRWXU))
}
