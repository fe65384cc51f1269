package workspace

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Where no [treecopy.Job] can run, a directory is copied by the engine's own archives, or by
// the agent's plain downloads and uploads. These keep less, and are not all or nothing.
// Their first entry is the directory's name, where a backup has "./".

// archives reads through the engine, or through the agent if only that sees the files.
func (c Container) archives(ctx context.Context) Files {
	return func(path string) (io.ReadCloser, error) {
		if c.Agent != nil {
			return c.Agent.Download(ctx, proto.FileQuery{Path: path})
		}
		return c.Engine.ReadArchive(ctx, c.Ref, path)
	}
}

func (c Container) saveByEngine(ctx context.Context, dir string) (io.ReadCloser, error) {
	archive, err := c.archives(ctx).Archive(dir, true)
	if err != nil {
		return nil, err
	}
	return pipe(func(w io.Writer) error {
		defer archive.Close()
		err := toBackup(w, archive, dir, c.excluded(dir))
		if errors.Is(err, proto.CodeBadArchive) {
			return proto.CodeBackupFailed.Errorf("cannot save %s: its files changed while they were read, or the engine broke off", dir).
				WithHint("pause or stop the sandbox, and try again")
		}
		return err
	}), nil
}

func (c Container) restoreByEngine(ctx context.Context, job treecopy.Job, backup io.ReadSeeker) error {
	var to *owner
	if !job.KeepOwners {
		top, err := c.refuseConflicts(ctx, job.Dir, backup)
		if err != nil {
			return err
		}
		to = &top
	}
	// Docker refuses a link that leads out of the directory that it unpacks in. Also, a container
	// that has never run may lack the directory.
	into := job.Dir
	if c.Agent == nil && c.Engine.Capabilities().KeepsFiles {
		into = "/"
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return err
	}
	excluded := c.excluded(job.Dir)
	archive := pipe(func(w io.Writer) error {
		// A snapshot's image has an older state of the workspace, whose deleted files must not return. The engine
		// empties a directory by putting a file in its place. It would empty what is mounted there too.
		if job.Exact && into == "/" && c.Spec.From != "" && job.Dir == c.Spec.WorkspacePath() && len(excluded) == 0 {
			if err := tar.NewWriter(w).WriteHeader(&tar.Header{Name: job.Dir[1:]}); err != nil {
				return err
			}
		}
		return fromBackup(w, backup, job.Dir, into, excluded, to)
	})
	defer archive.Close()
	if c.Agent != nil {
		return c.Agent.Upload(ctx, proto.FileQuery{Path: into}, archive)
	}
	return c.Engine.WriteArchive(ctx, c.Ref, into, archive)
}

// An owner is a user and a group.
type owner struct{ uid, gid int }

// refuseConflicts fails if the backup has a file where dir has a directory, which the engine would delete. It returns dir's owner.
func (c Container) refuseConflicts(ctx context.Context, dir string, backup io.ReadSeeker) (top owner, err error) {
	present, err := c.saveByEngine(ctx, dir)
	if err != nil {
		return top, err
	}
	defer present.Close()
	directories := map[string]bool{}
	err = rewrite(io.Discard, present, func(h *tar.Header) (bool, error) {
		if len(directories) == 0 {
			top = owner{h.Uid, h.Gid}
		}
		if h.Typeflag == tar.TypeDir {
			directories[path.Clean(h.Name)] = true
		}
		if len(directories) > maxEntries {
			return false, proto.CodeTooLarge.Errorf("cannot restore into %s while it is stopped: it has more than %d directories", dir, maxEntries).
				WithHint("start the sandbox first")
		}
		return false, nil
	})
	if err == nil {
		_, err = backup.Seek(0, io.SeekStart)
	}
	if err != nil {
		return top, err
	}
	return top, rewrite(io.Discard, backup, func(h *tar.Header) (bool, error) {
		if h.Typeflag != tar.TypeDir && directories[path.Clean(h.Name)] {
			return false, proto.CodeIsDirectory.Errorf("cannot restore %.300q: the archive has a file there, and the sandbox a directory; nothing was changed", path.Join(dir, h.Name)).
				WithHint("move the directory away")
		}
		return false, nil
	})
}

func isExcluded(excluded []string, name string) bool {
	return slices.ContainsFunc(excluded, func(mounted string) bool { return treecopy.Within(name, mounted) })
}

// toBackup turns an engine's archive of dir into a backup.
func toBackup(w io.Writer, archive io.Reader, dir string, excluded []string) error {
	belowTop := func(name string) string {
		_, rest, _ := strings.Cut(path.Clean(name), "/")
		return "./" + rest
	}
	return rewrite(w, archive, func(h *tar.Header) (bool, error) {
		if h.Name = belowTop(h.Name); h.Name == "./" && h.Typeflag != tar.TypeDir {
			return false, proto.CodeNotDirectory.Errorf("cannot save %s: it is not a directory", dir)
		}
		if h.Typeflag == tar.TypeLink {
			h.Linkname = belowTop(h.Linkname)
		}
		return !isExcluded(excluded, path.Join(dir, h.Name)), nil
	})
}

// fromBackup turns a backup of dir into an archive to unpack in the directory into. If to is
// set, files of the first entry's owner go to that owner, and dir itself stays as it is.
func fromBackup(w io.Writer, backup io.Reader, dir, into string, excluded []string, to *owner) error {
	prefix := "." + strings.TrimPrefix(dir, strings.TrimSuffix(into, "/"))
	relocate := func(name string) string { return path.Join(prefix, path.Clean("/"+name)) }
	var from *owner
	return rewrite(w, backup, func(h *tar.Header) (bool, error) {
		absolute := path.Join(dir, path.Clean("/"+h.Name))
		if h.Name = relocate(h.Name); h.Typeflag == tar.TypeLink {
			h.Linkname = relocate(h.Linkname)
		}
		if from == nil {
			from = &owner{h.Uid, h.Gid}
		}
		if to != nil && h.Uid == from.uid {
			h.Uid, h.Uname = to.uid, ""
		}
		if to != nil && h.Gid == from.gid {
			h.Gid, h.Gname = to.gid, ""
		}
		device := h.Typeflag == tar.TypeChar || h.Typeflag == tar.TypeBlock
		return (to == nil || absolute != dir) && !device && !treecopy.IsSocket(h) && !isExcluded(excluded, absolute), nil
	})
}

// rewrite copies the entries that edit keeps. It ends the new archive only if the old one ended properly.
func rewrite(w io.Writer, r io.Reader, edit func(*tar.Header) (keep bool, err error)) error {
	source := &endWatcher{Reader: r}
	in, out := tar.NewReader(source), tar.NewWriter(w)
	buffer := make([]byte, 128<<10)
	for {
		h, err := in.Next()
		switch {
		case errors.Is(err, io.EOF) && source.cutShort:
			return badArchive(io.ErrUnexpectedEOF) // the reader takes a cut between two entries for the end
		case errors.Is(err, io.EOF):
			return out.Close()
		case err != nil:
			return source.explain(err)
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
			return source.explain(err)
		} else if err != nil {
			return err
		}
	}
}

// An endWatcher records whether a read reached the end too early, or failed.
type endWatcher struct {
	io.Reader
	cutShort bool
	failure  error
}

func (e *endWatcher) Read(p []byte) (int, error) {
	n, err := e.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		e.cutShort = n < len(p)
	} else if err != nil {
		e.failure = err
	}
	return n, err
}

// explain keeps the code of a source that explained its own failure.
func (e *endWatcher) explain(err error) error {
	if _, explained := errors.AsType[*proto.Error](e.failure); explained {
		return e.failure
	}
	return badArchive(err)
}

func badArchive(err error) error {
	return proto.CodeBadArchive.Errorf("cannot read the archive: %w", err).WithHint("use a whole tar file with relative names, as a backup is")
}

// pipe returns a reader of what produce writes. Its error reaches the reader, and closing the reader ends it.
func pipe(produce func(io.Writer) error) io.ReadCloser {
	r, w := io.Pipe()
	go func() { _ = w.CloseWithError(produce(w)) }()
	return r
}
