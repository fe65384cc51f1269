// Package archive packs a tree as a tar stream, and unpacks one from a sender that
// is not trusted, for copies between a sandbox and a caller. Memory stays flat whatever the size of the tree.
package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	bufferSize = 128 << 10
	// namesAtOnce bounds how much of a directory is held in memory.
	namesAtOnce = 4096
	// maxLinked bounds how many hard-linked files are remembered. Later ones are packed as copies.
	maxLinked = 1 << 16
)

// Pack writes the file or tree at path to w, with top as the name of its first
// entry. It keeps modes, times and links, and follows no link, not even at path.
// Sockets, which tar cannot hold, are left out, as are files that vanish meanwhile.
func Pack(w io.Writer, path, top string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, bufferSize)
	p := packer{out: tar.NewWriter(buffered), buffer: make([]byte, bufferSize), linked: map[inode]string{}}
	if err := p.add(path, top, info); err != nil {
		return err
	}
	if err := p.out.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

type inode struct{ device, number uint64 }

type packer struct {
	out    *tar.Writer
	buffer []byte
	// linked has the name under which each file with several was first packed.
	linked map[inode]string
}

// numericOwner keeps tar from looking up owners' names, which mean nothing on the other side.
type numericOwner struct{ fs.FileInfo }

func (numericOwner) Uname() (string, error) { return "", nil }
func (numericOwner) Gname() (string, error) { return "", nil }

func (p *packer) add(path, name string, info fs.FileInfo) error {
	if info.Mode()&fs.ModeSocket != 0 {
		return nil
	}
	header, err := tar.FileInfoHeader(numericOwner{info}, "")
	if err != nil {
		return fmt.Errorf("cannot pack %q: %w", path, err)
	}
	// The tar writer would round the time, perhaps into the future.
	header.Name, header.ModTime = name, header.ModTime.Truncate(time.Second)
	switch header.Typeflag {
	case tar.TypeDir:
		return p.addDirectory(path, header)
	case tar.TypeReg:
		return p.addFile(path, header, info)
	case tar.TypeSymlink:
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
	}
	return p.out.WriteHeader(header)
}

// open does not wait on a pipe or follow a link that has taken path's place.
func open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|noFollow|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

func (p *packer) addDirectory(path string, header *tar.Header) error {
	dir, err := open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	header.Name += "/"
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	for {
		names, err := dir.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		slices.Sort(names)
		for _, name := range names {
			child := path + "/" + name // filepath.Join would resolve a ".." without regard to links
			info, err := os.Lstat(child)
			if err == nil {
				err = p.add(child, header.Name+name, info)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
}

func (p *packer) addFile(path string, header *tar.Header, info fs.FileInfo) error {
	file, err := open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !opened.Mode().IsRegular() {
		return changed(path)
	}
	if first := p.firstName(info, header.Name); first != header.Name {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
	}
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	// A file that grows, as a log does, is packed as it was when its size was taken.
	n, err := io.CopyBuffer(p.out, io.LimitReader(file, header.Size), p.buffer)
	if err == nil && n < header.Size {
		return changed(path)
	}
	return err
}

func (p *packer) firstName(info fs.FileInfo, name string) string {
	id, shared := sharedInode(info)
	if !shared {
		return name
	}
	if first, seen := p.linked[id]; seen {
		return first
	}
	if len(p.linked) < maxLinked {
		p.linked[id] = name
	}
	return name
}

func changed(path string) error {
	return proto.CodeBusy.Errorf("cannot pack %q: it shrank or was replaced while it was being read", path).
		WithHint("try again once nothing writes to it")
}
