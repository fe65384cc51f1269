package treecopy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// holeSize is the unit in which zeros of a sparse file become holes.
const holeSize = 4096

// An unpacker writes an archive into a new, private tree.
type unpacker struct {
	in  *reader
	job Job
	// target is what the tree will be merged into. The unpacker only reads it.
	target *dir
	// open are the directories from the top down to the present one.
	open   []openDir
	buffer []byte
}

// An openDir stays private and writable while its entries come. It gets its metadata when it is closed.
type openDir struct {
	*dir
	metadata metadata
}

func unpack(archive io.Reader, tree, target *dir, targetMetadata metadata, job Job, excluded exclusions) error {
	u := unpacker{in: newReader(archive), job: job, target: target, open: []openDir{{tree, targetMetadata}}, buffer: make([]byte, bufferSize)}
	defer func() {
		for _, d := range u.open[1:] {
			d.close()
		}
	}()
	var first *metadata
	for {
		e, err := u.in.next()
		if err != nil {
			return err
		} else if e == nil {
			break
		}
		if first == nil {
			first = new(e.metadata)
		}
		if !job.KeepOwners && e.uid == first.uid {
			e.uid = targetMetadata.uid
		}
		if !job.KeepOwners && e.gid == first.gid {
			e.gid = targetMetadata.gid
		}
		if excluded.cover(e.path) {
			continue
		}
		if err := u.add(e); err != nil {
			return err
		}
	}
	if err := u.moveTo("."); err != nil {
		return err
	}
	return tree.replaceMetadata(u.open[0].metadata)
}

func (u *unpacker) present() *openDir { return &u.open[len(u.open)-1] }

func (u *unpacker) add(e *entry) error {
	if e.path == "." && !u.job.Exact && !u.job.KeepOwners {
		// Files that are merged into a directory do not change who may use it.
		maps.DeleteFunc(e.xattrs, func(key, _ string) bool { return !strings.HasPrefix(key, "user.") })
		u.open[0].metadata.xattrs = maps.Clone(u.open[0].metadata.xattrs)
		maps.Copy(u.open[0].metadata.xattrs, e.xattrs)
		u.open[0].metadata.modified = e.modified
		return nil
	}
	if e.path == "." {
		u.open[0].metadata = e.metadata
		return nil
	}
	if err := u.moveTo(path.Dir(e.path)); err != nil {
		return err
	}
	d, name := u.present().dir, path.Base(e.path)
	if e.kind == unix.S_IFDIR {
		return u.enter(name, &e.metadata)
	}
	if e.kind == hardLink && e.target == e.path {
		return nil // tar writes this for a file that it was given twice
	}
	err := u.create(d, name, e)
	if errors.Is(err, unix.EEXIST) { // of two entries with one name, the later counts
		if unix.Unlinkat(d.fd, name, 0) != nil {
			return bothKinds(e.path)
		}
		err = u.create(d, name, e)
	}
	if err != nil || e.kind == hardLink {
		return d.blame(name, err)
	}
	return d.setMetadata(name, e.kind, e.metadata)
}

func bothKinds(name string) error {
	return badArchive(fmt.Errorf("it has %s both as a directory and as something else", quote(name)))
}

func components(name string) []string {
	if name == "." {
		return nil
	}
	return strings.Split(name, "/")
}

// moveTo makes a directory the present one.
func (u *unpacker) moveTo(name string) error {
	parts, shared := components(name), 0
	for shared < len(parts) && shared+1 < len(u.open) && u.open[shared+1].name == parts[shared] {
		shared++
	}
	for len(u.open) > shared+1 {
		last := *u.present()
		u.open = u.open[:len(u.open)-1]
		err := last.replaceMetadata(last.metadata)
		if last.close(); err != nil {
			return err
		}
	}
	for _, part := range parts[shared:] {
		if err := u.enter(part, nil); err != nil {
			return err
		}
	}
	return nil
}

// enter opens or makes a subdirectory. Its metadata is nil if it is only on the way to an entry.
func (u *unpacker) enter(name string, m *metadata) error {
	parent := u.present().dir
	stat, err := parent.stat(name)
	switch {
	case err != nil:
		return err
	case stat == nil:
		if err := unix.Mkdirat(parent.fd, name, unix.S_IRWXU); err != nil {
			return parent.blame(name, err)
		}
		if m == nil {
			m = new(u.unlisted(parent.path(name)))
		}
	case !isDir(stat):
		return bothKinds(parent.path(name))
	default:
		parent.makeWritable(name, stat)
		earlier, err := parent.metadata(name, stat)
		if err != nil {
			return err
		}
		m = cmp.Or(m, &earlier)
	}
	d, err := parent.open(name)
	if err != nil {
		return err
	}
	u.open = append(u.open, openDir{d, *m})
	return d.makePrivate()
}

// unlisted is the metadata of a directory that the archive does not list. One that exists keeps its own.
func (u *unpacker) unlisted(name string) metadata {
	top := u.open[0].metadata
	m := metadata{mode: newDirectory, uid: top.uid, gid: top.gid, modified: time.Now()}
	_ = descend(u.target, components(name), func(d *dir) error {
		existing, err := d.ownMetadata()
		if err == nil {
			m = existing
		}
		return err
	})
	return m
}

func descend(d *dir, parts []string, visit func(*dir) error) error {
	if len(parts) == 0 {
		return visit(d)
	}
	return d.in(parts[0], func(sub *dir) error { return descend(sub, parts[1:], visit) })
}

func (u *unpacker) create(d *dir, name string, e *entry) error {
	const private = 0o600
	switch e.kind {
	case unix.S_IFLNK:
		return unix.Symlinkat(e.target, d.fd, name)
	case hardLink:
		err := descend(u.open[0].dir, components(path.Dir(e.target)), func(from *dir) error {
			return unix.Linkat(from.fd, path.Base(e.target), d.fd, name, 0)
		})
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EPERM) {
			return badArchive(fmt.Errorf("%s is a hard link to %s, which is no file before it", quote(e.path), quote(e.target)))
		}
		return err
	case unix.S_IFREG:
		fd, err := unix.Openat(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, private)
		if err != nil {
			return err
		}
		return cmp.Or(u.fill(fd, e), unix.Close(fd))
	default:
		return unix.Mknodat(d.fd, name, e.kind|private, int(e.device))
	}
}

func (u *unpacker) fill(fd int, e *entry) error {
	if e.sparse {
		if err := unix.Ftruncate(fd, e.size); err != nil {
			return err
		}
	}
	for _, x := range e.extents {
		for at := x.offset; at < x.end(); at += bufferSize {
			data := u.buffer[:min(bufferSize, x.end()-at)]
			if _, err := io.ReadFull(u.in, data); err != nil {
				return badArchive(err)
			}
			if err := writeAt(fd, data, at, e.sparse); err != nil {
				return err
			}
		}
	}
	return nil
}

var zeros [holeSize]byte

func writeAt(fd int, data []byte, at int64, skipZeros bool) error {
	for len(data) > 0 {
		part := data
		if skipZeros {
			part = data[:min(len(data), holeSize)]
		}
		n := len(part)
		if !skipZeros || !bytes.Equal(part, zeros[:n]) {
			var err error
			if n, err = unix.Pwrite(fd, part, at); err != nil {
				return err
			}
		}
		data, at = data[n:], at+int64(n)
	}
	return nil
}
