// Package workspace reshapes the tar streams in which a sandbox's files travel, and keeps
// them on the host meanwhile. Nothing here unpacks one, so no name in it is ever followed.
//
// An engine's archive has the directory's own name as its top entry. A backup has "./" there,
// so that tar unpacks it in place.
package workspace

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An Owner is a user and a group.
type Owner struct{ UID, GID int }

// Export turns an engine's archive of the workspace into a backup. What is mounted inside
// the workspace is no part of it, and is left out.
func Export(w io.Writer, engine io.Reader, spec proto.Spec) error {
	mounted := mountedIn(spec)
	belowTop := func(name string) string {
		_, rest, _ := strings.Cut(path.Clean(name), "/")
		return "./" + rest
	}
	return rewrite(w, engine, func(h *tar.Header) (bool, error) {
		if h.Name = belowTop(h.Name); h.Name == "./" && h.Typeflag != tar.TypeDir {
			return false, errors.New(proto.Workspace + " is not a directory")
		}
		if h.Typeflag == tar.TypeLink {
			h.Linkname = belowTop(h.Linkname)
		}
		return !mounted(h.Name), nil
	})
}

// Import turns a backup into an archive to unpack in the workspace. Files of the backup's
// owner, whom its first entry names, go to owner, and the others keep theirs.
func Import(w io.Writer, backup io.Reader, spec proto.Spec, owner Owner) error {
	mounted := mountedIn(spec)
	var from *Owner
	return rewrite(w, backup, func(h *tar.Header) (bool, error) {
		if err := confine(h); err != nil {
			return false, err
		}
		if from == nil {
			from = &Owner{h.Uid, h.Gid}
		}
		if h.Uid == from.UID {
			h.Uid, h.Uname = owner.UID, ""
		}
		if h.Gid == from.GID {
			h.Gid, h.Gname = owner.GID, ""
		}
		special := h.Typeflag == tar.TypeChar || h.Typeflag == tar.TypeBlock
		return h.Name != "." && !special && !mounted(h.Name), nil
	})
}

// Enclose turns a backup into an archive to unpack in the root directory, which makes the workspace itself too.
func Enclose(w io.Writer, backup io.Reader) error {
	top := path.Base(proto.Workspace)
	return rewrite(w, backup, func(h *tar.Header) (bool, error) {
		if err := confine(h); err != nil {
			return false, err
		}
		h.Name = path.Join(top, h.Name)
		if h.Typeflag == tar.TypeLink {
			h.Linkname = path.Join(top, h.Linkname)
		}
		return true, nil
	})
}

// Check copies a backup, and fails if it is cut short, damaged or names a path outside the workspace.
func Check(w io.Writer, backup io.Reader) error {
	return rewrite(w, backup, func(h *tar.Header) (bool, error) { return true, confine(h) })
}

func confine(h *tar.Header) error {
	names := []*string{&h.Name}
	if h.Typeflag == tar.TypeLink {
		names = append(names, &h.Linkname)
	}
	for _, name := range names {
		if *name = path.Clean(*name); path.IsAbs(*name) || *name == ".." || strings.HasPrefix(*name, "../") {
			return badArchive(fmt.Errorf("%.200q is outside the workspace", *name))
		}
	}
	return nil
}

// mountedIn returns a test for the names, relative to the workspace, of what is mounted in it.
func mountedIn(spec proto.Spec) func(name string) bool {
	var targets []string
	for _, mount := range spec.Mounts {
		targets = append(targets, mount.Target)
	}
	for _, tmpfs := range spec.Tmpfs {
		targets = append(targets, tmpfs.Path)
	}
	targets = slices.DeleteFunc(targets, func(target string) bool { return !strings.HasPrefix(target, proto.Workspace+"/") })
	return func(name string) bool {
		name = path.Join(proto.Workspace, name) + "/"
		return slices.ContainsFunc(targets, func(target string) bool { return strings.HasPrefix(name, target+"/") })
	}
}

// rewrite copies the entries that edit keeps. It ends the new archive only if the old one ended properly.
func rewrite(w io.Writer, r io.Reader, edit func(*tar.Header) (keep bool, err error)) error {
	source := &endWatcher{Reader: r}
	in, out := tar.NewReader(source), tar.NewWriter(w)
	buffer := make([]byte, 128<<10)
	for {
		h, err := in.Next()
		switch {
		case errors.Is(err, io.EOF) && source.ranDry:
			return badArchive(io.ErrUnexpectedEOF) // the reader takes a cut between two entries for the end
		case errors.Is(err, io.EOF):
			return out.Close()
		case err != nil:
			return source.blame(err)
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		keep, err := edit(h)
		if err != nil {
			return err
		}
		if !keep {
			continue
		}
		if h.Typeflag == tar.TypeGNUSparse {
			h.Typeflag = tar.TypeReg // the reader fills in the holes
		}
		if h.Typeflag == tar.TypeDir && !strings.HasSuffix(h.Name, "/") {
			h.Name += "/"
		}
		h.Format = tar.FormatPAX // a new name may not fit the old format
		if err := out.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(out, struct{ io.Reader }{in}, buffer); errors.Is(err, io.ErrUnexpectedEOF) {
			return source.blame(err)
		} else if err != nil {
			return err
		}
	}
}

// An endWatcher notes a read that found nothing left, or that failed.
type endWatcher struct {
	io.Reader
	ranDry  bool
	failure error
}

func (e *endWatcher) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		e.ranDry = n < len(p)
	} else if err != nil {
		e.failure = err
	}
	return n, err
}

// blame keeps the code of a source that explained its own failure.
func (e *endWatcher) blame(err error) error {
	if _, explained := errors.AsType[*proto.Error](e.failure); explained {
		return e.failure
	}
	return badArchive(err)
}

func badArchive(err error) error {
	return proto.CodeBadArchive.Errorf("cannot read the archive: %w", err).WithHint("use a whole tar file with relative names, as `bulkhead backup` writes")
}

// Pipe returns a reader of what produce writes. Its error reaches the reader, and closing the reader ends it.
func Pipe(produce func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	go func() { _ = w.CloseWithError(produce(w)) }()
	return r
}
