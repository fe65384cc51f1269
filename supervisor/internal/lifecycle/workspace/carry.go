package workspace

import (
	"context"
	"io"
	"os"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Save copies a directory of a container to the spool, for a rebuild. It calls progressed
// whenever data moves, and returns what the copy may have lost.
func (s Spool) Save(ctx context.Context, id string, from Container, dir string, progressed func()) (warnings []string, err error) {
	backup, err := from.save(ctx, dir, proto.CodeUnsupported)
	if err != nil {
		return nil, err
	}
	defer backup.Close()
	err = s.keep(s.pathOf(id, from.Spec, dir), func(w io.Writer) error {
		return Check(w, readerFunc(func(p []byte) (int, error) {
			progressed()
			return backup.Read(p)
		}))
	})
	if err != nil {
		return nil, err
	}
	return backup.Warnings, nil
}

// Fill puts the copy that Save made into a container, in place of what that has there.
func (s Spool) Fill(ctx context.Context, id string, to Container, dir string, progressed func()) error {
	file, err := os.Open(s.pathOf(id, to.Spec, dir))
	if err != nil {
		return proto.CodeBackupFailed.Errorf("cannot read the copy of %s: %w", dir, err)
	}
	defer file.Close()
	return to.fill(ctx, dir, Watched(file, progressed))
}

// Watched returns a file that calls progressed at each read.
func Watched(file io.ReadSeeker, progressed func()) io.ReadSeeker {
	return struct {
		io.Reader
		io.Seeker
	}{readerFunc(func(p []byte) (int, error) {
		progressed()
		return file.Read(p)
	}), file}
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }
