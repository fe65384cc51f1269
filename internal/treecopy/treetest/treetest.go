// Package treetest makes random trees of all that a command can make, and describes trees so that
// two can be compared. It shares no code with the copies that it checks. It is for tests only.
package treetest

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Options narrow what a tree holds.
type Options struct {
	// ForGNUTar leaves out sockets and very long paths, which it cannot unpack.
	ForGNUTar bool
}

// names are few, so that two trees have different kinds of file under one name.
var names = []string{
	"a", "b", "data", "a b", "é", "a\xfe", "a\xff", "new\nline", "-rf", `back\slash`, ".wh.a", ".bulkhead-x", "PaxHeaders",
	strings.Repeat("n", 255), strings.Repeat("\xe9", 101),
}

var targets = []string{"a", ".", "..", "../../usr/bin/python3", "/etc/passwd", "data/", "./a//b", "\xff", strings.Repeat("../x/", 700)}

type maker struct {
	*rand.Rand
	Options
	// linkable are paths of files that may get more names.
	linkable []string
	dirs     []*os.File
	failures []error
}

// Make fills a directory. Without root it makes no other owners, devices or closed files.
func Make(dir string, seed uint64, options Options) error {
	m := maker{Rand: rand.New(rand.NewPCG(seed, 0)), Options: options}
	m.fill(dir, 3)
	if deep := dir + "/deep"; !options.ForGNUTar {
		for range 30 {
			m.check(os.Mkdir(deep, 0o755))
			deep = m.shorten(deep) + "/" + strings.Repeat("d", 199)
		}
		m.check(os.Mkdir(deep, 0o755))
		m.fill(m.shorten(deep), 0)
	}
	m.decorate(dir, unix.S_IFDIR)
	m.check(os.Chmod(dir, 0o775))
	for _, d := range m.dirs {
		_ = d.Close()
	}
	return errors.Join(m.failures...)
}

func (m *maker) check(errs ...error) { m.failures = append(m.failures, errs...) }

// shorten returns a short path for a directory at any depth.
func (m *maker) shorten(dir string) string {
	d, err := os.Open(dir)
	m.check(err)
	m.dirs = append(m.dirs, d)
	return procPath(d)
}

func procPath(d *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(d.Fd())) }

func pick[T any](m *maker, from ...T) T { return from[m.IntN(len(from))] }

func (m *maker) fill(dir string, depth int) {
	for _, i := range m.Perm(len(names))[:7+depth] {
		path := dir + "/" + names[i]
		kind := pick[uint32](m, unix.S_IFDIR, unix.S_IFDIR, unix.S_IFREG, unix.S_IFREG, unix.S_IFREG, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, 0, 0)
		if kind == unix.S_IFSOCK && m.ForGNUTar || kind == unix.S_IFCHR && os.Geteuid() != 0 || kind == 0 && len(m.linkable) == 0 {
			kind = unix.S_IFREG
		}
		switch kind {
		case 0:
			m.check(os.Link(pick(m, m.linkable...), path))
			continue
		case unix.S_IFDIR:
			if m.check(os.Mkdir(path, 0o700)); depth > 0 {
				m.fill(path, depth-1)
			}
		case unix.S_IFREG:
			m.file(path)
		case unix.S_IFLNK:
			m.check(os.Symlink(pick(m, targets...), path))
		default:
			err := unix.Mknod(path, kind|0o600, int(unix.Mkdev(1, 3)))
			if errors.Is(err, unix.EPERM) { // Podman lets no container make a device.
				err = unix.Mkfifo(path, 0o600)
			}
			m.check(err)
		}
		// GNU tar does not keep the hard links of a pipe or device.
		if m.decorate(path, kind); kind == unix.S_IFREG || kind != unix.S_IFDIR && !m.ForGNUTar {
			m.linkable = append(m.linkable, path)
		}
	}
}

func (m *maker) bytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(m.Uint32())}).Read(data)
	return data
}

func (m *maker) file(path string) {
	f, err := os.Create(path)
	if m.check(err); err != nil {
		return
	}
	defer f.Close()
	if m.IntN(3) > 0 {
		_, err = f.Write(m.bytes(pick(m, 0, 1, 511, 512, 5000, 140_000)))
		m.check(err)
		return
	}
	m.check(f.Truncate(pick[int64](m, 8192, 1<<20, 200<<20+1)))
	for range m.IntN(4) {
		_, err = f.WriteAt(m.bytes(pick(m, 4096, 20480)), 4096*m.Int64N(1000))
		m.check(err)
	}
}

// acl is an access control list, in the kernel's form, that lets one more user read.
func acl(user uint32) []byte {
	const none = 1<<32 - 1
	list := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]uint32{{1, 7, none}, {2, 4, user}, {4, 5, none}, {0x10, 5, none}, {0x20, 0, none}} {
		list = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(list, e[0]|e[1]<<16), e[2])
	}
	return list
}

func (m *maker) decorate(path string, kind uint32) {
	root := os.Geteuid() == 0
	if root {
		m.check(os.Lchown(path, pick(m, 0, 1000, 3_000_000), pick(m, 0, 50, 3_000_000)))
	}
	xattr := func(wanted bool, name string, value []byte) {
		if !wanted || m.IntN(3) > 0 {
			return
		}
		if err := unix.Lsetxattr(path, name, value, 0); !errors.Is(err, unix.ENOTSUP) { // a tmpfs has few before Linux 6.6
			m.check(err)
		}
	}
	plain := kind == unix.S_IFREG || kind == unix.S_IFDIR
	xattr(plain, "user.note", m.bytes(pick(m, 0, 1, 300)))
	xattr(plain, "user.odd=%3D \xff", []byte("line\n\x00"))
	// GNU tar lets a new file inherit its directory's list.
	xattr(kind != unix.S_IFLNK && !m.ForGNUTar, "system.posix_acl_access", acl(1234))
	xattr(kind == unix.S_IFDIR && !m.ForGNUTar, "system.posix_acl_default", acl(4321))
	xattr(kind == unix.S_IFREG && root, "security.capability", append([]byte{1, 0, 0, 2, 0, 4}, make([]byte, 14)...))
	if kind != unix.S_IFLNK {
		mode := pick[uint32](m, 0, 0o444, 0o555, 0o644, 0o755, 0o1777, 0o2750, 0o6711)
		if !root {
			mode |= 0o500
		}
		if !root && m.ForGNUTar {
			mode |= 0o200 // without root, it cannot set attributes on a read-only file
		}
		m.check(unix.Chmod(path, mode))
	}
	at := unix.NsecToTimespec(pick[int64](m, 0, -86400e9, 1e18, 4e18) + pick[int64](m, 0, 123_456_789))
	m.check(unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
}

// Survey describes a tree, with a line for each file. The first is for the directory itself.
func Survey(dir string) ([]string, error) {
	s := surveyor{firstNames: map[uint64]string{}}
	err := s.add(dir+"/.", ".")
	return s.lines, err
}

type surveyor struct {
	lines      []string
	firstNames map[uint64]string
}

func (s *surveyor) add(path, name string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	line := fmt.Sprintf("%q %o %d:%d %v %d%s", name, stat.Mode, stat.Uid, stat.Gid, stat.Mtim, stat.Rdev, xattrs(path))
	kind := stat.Mode & unix.S_IFMT
	if kind != unix.S_IFDIR {
		s.firstNames[stat.Ino] = cmp.Or(s.firstNames[stat.Ino], name)
		target, _ := os.Readlink(path)
		line += fmt.Sprintf(" %q, one of %d names of %q", target, stat.Nlink, s.firstNames[stat.Ino])
	}
	if kind != unix.S_IFDIR && kind != unix.S_IFREG {
		s.lines = append(s.lines, line)
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if kind == unix.S_IFREG {
		s.lines = append(s.lines, fmt.Sprintf("%s, %d bytes:%s", line, stat.Size, content(f)))
		return nil
	}
	s.lines = append(s.lines, line)
	entries, err := f.Readdirnames(0)
	slices.Sort(entries)
	for _, entry := range entries {
		short := entry
		if len(entry) > 20 {
			short = fmt.Sprintf("%.3s(%d)", entry, len(entry))
		}
		err = cmp.Or(err, s.add(procPath(f)+"/"+entry, name+"/"+short))
	}
	return err
}

func xattrs(path string) (text string) {
	buffer := make([]byte, 64<<10)
	n, _ := unix.Llistxattr(path, buffer)
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00")) {
		if n, err := unix.Lgetxattr(path, name, buffer); err == nil && name != "security.selinux" {
			text += fmt.Sprintf(" %q=%x", name, sha256.Sum224(buffer[:n]))
		}
	}
	return text
}

// content gives the place and the digest of each part of a file that is no hole.
func content(f *os.File) (text string) {
	for end := int64(0); ; {
		start, err := f.Seek(end, unix.SEEK_DATA)
		if err != nil {
			return text
		}
		end, _ = f.Seek(start, unix.SEEK_HOLE)
		sum := sha256.New()
		_, err = io.Copy(sum, io.NewSectionReader(f, start, end-start))
		text += fmt.Sprintf(" %d-%d %.6x %v", start, end, sum.Sum(nil), err)
	}
}
