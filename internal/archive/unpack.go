package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxName is the kernel's limit on a path. It also bounds how deep a tree can be.
const maxName = 4096

// Options adjust unpacking. What is made belongs to the caller, whoever the archive names.
type Options struct {
	// KeepSetID keeps setuid and setgid bits. Never set it for an archive from a sandbox.
	KeepSetID bool
	// Skipped, if set, is told of each pipe or device, which is not made.
	Skipped func(name string)
}

// Unpack unpacks a tar stream, gzipped or not, into the directory dir. It writes
// nothing outside dir, whatever names and links are in the archive or already
// there. Each file appears whole or not at all; directories that exist are merged
// into, and keep their modes.
func Unpack(r io.Reader, dir string, options Options) error {
	u, err := newUnpacker(r, options)
	if err != nil {
		return err
	}
	return u.unpackInto(dir)
}

// UnpackAs unpacks an archive of one file or tree, such as [Pack] makes, so that
// its top entry becomes target. It writes nothing but target and what is below it.
func UnpackAs(r io.Reader, target string, options Options) error {
	u, err := newUnpacker(r, options)
	if err != nil {
		return err
	}
	top, err := u.next()
	if err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		return badArchive("it is empty")
	} else if err != nil {
		return err
	}
	if u.top, err = localName(top.Name); err != nil {
		return err
	}
	dir, name := filepath.Split(target)
	if top.Typeflag != tar.TypeDir {
		return u.unpackSingle(top, cmp.Or(dir, "."), name)
	}
	err = os.Mkdir(target, 0o700)
	if err == nil {
		u.unfinished = []directory{{".", u.mode(top), top.ModTime}}
	} else if info, statErr := os.Lstat(target); statErr != nil {
		return err
	} else if !info.IsDir() {
		return notDirectory(target)
	}
	return u.unpackInto(target)
}

type unpacker struct {
	Options
	in *tar.Reader
	// zipped is what in reads, if the archive is gzipped.
	zipped *gzip.Reader
	buffer []byte
	// top is the name in the archive that stands for root.
	top  string
	root *os.Root
	// parent is the directory of the last entry, kept open since the next is likely to share it.
	parent     *os.Root
	parentName string
	// unfinished are new directories, outermost first, which stay writable while their entries come.
	unfinished []directory
}

type directory struct {
	name     string
	mode     fs.FileMode
	modified time.Time
}

func newUnpacker(r io.Reader, options Options) (*unpacker, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	u := &unpacker{Options: options, in: tar.NewReader(buffered), buffer: make([]byte, bufferSize), top: "."}
	magic, err := buffered.Peek(3)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		return nil, readFailure(err)
	}
	if bytes.Equal(magic, []byte{0x1f, 0x8b, 0x08}) {
		if u.zipped, err = gzip.NewReader(buffered); err != nil {
			return nil, readFailure(err)
		}
		u.in = tar.NewReader(u.zipped)
	}
	return u, nil
}

func (u *unpacker) next() (*tar.Header, error) {
	for {
		header, err := u.in.Next()
		switch {
		case err == io.EOF && u.zipped != nil:
			return nil, cmp.Or(u.verifyChecksum(), err)
		case err != nil:
			return nil, readFailure(err)
		case len(header.Name) > maxName:
			return nil, badArchive("its entry %.200q has a name of more than %d bytes", header.Name, maxName)
		case header.Typeflag != tar.TypeXGlobalHeader: // git archive puts the commit there
			return header, nil
		}
	}
}

// verifyChecksum reads on to gzip's checksum, which lies past the end of the tar archive.
func (u *unpacker) verifyChecksum() error {
	_, err := io.Copy(io.Discard, u.zipped)
	if errors.Is(err, gzip.ErrHeader) { // some tars pad what follows
		return nil
	}
	return readFailure(err)
}

// Read reads the present entry's content.
func (u *unpacker) Read(p []byte) (int, error) {
	n, err := u.in.Read(p)
	return n, readFailure(err)
}

func (u *unpacker) unpackSingle(header *tar.Header, dir, name string) (err error) {
	if header.Typeflag == tar.TypeLink {
		return badArchive("its first entry is a hard link")
	}
	if u.root, err = OpenDir(dir); err != nil {
		return err
	}
	defer u.close()
	if err := u.place(header, name); err != nil {
		return err
	}
	extra, err := u.next()
	if err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		return nil
	} else if err != nil {
		return err
	}
	return outside(extra.Name)
}

func (u *unpacker) unpackInto(dir string) (err error) {
	if u.root, err = OpenDir(dir); err != nil {
		return err
	}
	defer u.close()
	for err == nil {
		err = u.unpackNext()
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		err = nil
	}
	return cmp.Or(err, u.finishDirectories(""))
}

func (u *unpacker) unpackNext() error {
	header, err := u.next()
	if err != nil {
		return err
	}
	name, err := u.belowTop(header.Name)
	if err != nil {
		return err
	}
	if err := u.finishDirectories(name); err != nil {
		return err
	}
	return withPath(filepath.Join(u.root.Name(), name), u.place(header, name))
}

func (u *unpacker) close() {
	if u.parent != nil {
		_ = u.parent.Close()
	}
	_ = u.root.Close()
}

// localName cleans an entry's name. Like tar, it drops a leading slash.
func localName(name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(clean) {
		return "", outside(name)
	}
	return clean, nil
}

func (u *unpacker) belowTop(name string) (string, error) {
	clean, err := localName(name)
	if err != nil || u.top == "." {
		return clean, err
	}
	rest, found := strings.CutPrefix(clean+"/", u.top+"/")
	if !found {
		return "", outside(name)
	}
	return path.Clean(rest), nil
}

func (u *unpacker) place(header *tar.Header, name string) error {
	if err := u.openParent(path.Dir(name)); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return u.makeDirectory(header, name)
	}
	base := path.Base(name)
	if old, err := u.parent.Lstat(base); err == nil && old.IsDir() {
		return proto.CodeIsDirectory.Errorf("cannot replace the directory %q with a file", filepath.Join(u.root.Name(), name)).
			WithHint("remove the directory first, or copy to another name")
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		return u.makeFile(header, base)
	case tar.TypeSymlink:
		return swapIn(u.parent, base, func(name string) error { return u.parent.Symlink(header.Linkname, name) })
	case tar.TypeLink:
		first, err := u.belowTop(header.Linkname)
		if err != nil {
			return err
		}
		return swapIn(u.parent, base, func(name string) error { return u.root.Link(first, path.Join(u.parentName, name)) })
	}
	if u.Skipped != nil {
		u.Skipped(header.Name)
	}
	return nil
}

func (u *unpacker) openParent(name string) error {
	if u.parent != nil && name == u.parentName {
		return nil
	}
	// With the trailing dot, a pipe of that name is refused and not opened.
	parent, err := u.root.OpenRoot(name + "/.")
	if errors.Is(err, fs.ErrNotExist) { // an archive need not list directories
		if err = u.root.MkdirAll(name, 0o755); err == nil {
			parent, err = u.root.OpenRoot(name + "/.")
		}
	}
	if err != nil {
		if _, fromKernel := errors.AsType[syscall.Errno](err); !fromKernel {
			return badArchive("a link on the way to %.200q leads outside the target", name)
		}
		return err
	}
	if u.parent != nil {
		_ = u.parent.Close()
	}
	u.parent, u.parentName = parent, name
	return nil
}

func (u *unpacker) makeDirectory(header *tar.Header, name string) error {
	err := u.parent.Mkdir(path.Base(name), 0o700)
	if err == nil {
		u.unfinished = append(u.unfinished, directory{name, u.mode(header), header.ModTime})
	}
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if old, err := u.root.Stat(name); err != nil || !old.IsDir() {
		return notDirectory(filepath.Join(u.root.Name(), name))
	}
	return nil
}

// finishDirectories sets the mode and time of each new directory that next is not in.
func (u *unpacker) finishDirectories(next string) error {
	for len(u.unfinished) > 0 {
		last := u.unfinished[len(u.unfinished)-1]
		if strings.HasPrefix(next, last.name+"/") || last.name == "." && next != "" {
			break
		}
		u.unfinished = u.unfinished[:len(u.unfinished)-1]
		if err := cmp.Or(u.root.Chtimes(last.name, time.Time{}, last.modified), u.root.Chmod(last.name, last.mode)); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) makeFile(header *tar.Header, base string) error {
	draft, err := NewDraft(u.parent)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := draft.Fill(u, u.buffer); err != nil {
		return err
	}
	if err := draft.Place(u.parent, base, u.mode(header)); err != nil {
		return err
	}
	return u.parent.Chtimes(base, time.Time{}, header.ModTime)
}

func (u *unpacker) mode(header *tar.Header) fs.FileMode {
	kept := fs.ModePerm | fs.ModeSticky
	if u.KeepSetID {
		kept |= fs.ModeSetuid | fs.ModeSetgid
	}
	return header.FileInfo().Mode() & kept
}

// readFailure tells a bad archive from a sender's own error, which keeps its code.
func readFailure(err error) error {
	if _, named := errors.AsType[*proto.Error](err); named {
		return err
	}
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case err == nil, err == io.EOF: //nolint:errorlint // a wrapped one is not a clean end
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return badArchive("it breaks off, or is not a tar archive")
	case corrupt, errors.Is(err, tar.ErrHeader), errors.Is(err, tar.ErrFieldTooLong), errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum):
		return badArchive("it is damaged, or is not a tar archive")
	}
	return fmt.Errorf("cannot read the archive: %w", err)
}

func badArchive(format string, args ...any) error {
	return proto.CodeBadArchive.Errorf("cannot unpack the archive: "+format, args...).
		WithHint("send a whole tar archive whose entries all stay inside the target")
}

func outside(name string) error { return badArchive("its entry %.200q is outside the target", name) }

func notDirectory(name string) error {
	return proto.CodeNotDirectory.Errorf("cannot replace %q with a directory", name).
		WithHint("remove it first, or copy to another name")
}
