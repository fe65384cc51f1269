package sim

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// contentOf is what a file holds. No name is used twice, so a late write changes nothing.
func contentOf(name string) string { return name + "\n" }

// acknowledged notes that a file was written.
func (u *user) acknowledged(name string) {
	if !u.volatile() {
		u.files[name] = contentOf(name)
	}
}

// compare fails unless found has the files that are expected, and no file in part.
func (u *user) compare(found, expected map[string]string) {
	u.counts.add("workspaces that were compared")
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if found[name] != expected[name] {
			u.fail("the workspace has lost %s: it holds %.40q", name, found[name])
		}
	}
	for name, content := range found {
		if whole, slow := u.whole[name]; slow && content != whole {
			u.fail("%s has %d of its %d bytes", name, len(content), len(whole))
		}
	}
}

func (u *user) writeFile() (name string, written bool) {
	ctx, done := u.call()
	defer done()
	name = u.fresh("file")
	_, err := u.box.WriteFile(ctx, proto.FileQuery{Path: name}, strings.NewReader(contentOf(name)))
	if u.note("write %s: %v", name, err); err == nil {
		u.acknowledged(name)
	}
	return name, err == nil
}

// largeFile is more than the buffers between a client and the engine hold, so a slow client holds up the whole chain.
const largeFile = 160 << 10

// upload writes a file, or starts a slow upload or restore that it may abandon.
func (u *user) upload() {
	if u.chance(0.4) || len(u.whole) >= 2 {
		u.writeFile()
		return
	}
	name, box, content, restore := u.fresh("slow"), u.client.Sandbox(u.id), strings.Repeat("x", largeFile), u.chance(0.5)
	u.whole[name] = content
	u.slowly("upload of "+name, func(ctx context.Context, slow func(io.Reader) io.Reader) error {
		if restore {
			return box.Restore(ctx, slow(archiveOf(map[string]string{name: content})))
		}
		_, err := box.WriteFile(ctx, proto.FileQuery{Path: name}, slow(strings.NewReader(content)))
		return err
	})
}

func (u *user) readSlowly() {
	box := u.client.Sandbox(u.id)
	u.slowly("backup", func(ctx context.Context, slow func(io.Reader) io.Reader) error {
		backup, err := box.Backup(ctx)
		if err != nil {
			return err
		}
		defer backup.Close()
		_, err = io.Copy(io.Discard, slow(backup))
		return err
	})
}

// slowly runs a transfer in the background, whose client pauses before each read and may leave midway.
func (u *user) slowly(what string, transfer func(context.Context, func(io.Reader) io.Reader) error) {
	pause, limit := u.upTo(30*time.Second), pick(u.random, u.upTo(time.Minute), 5*time.Minute)
	u.counts.add("slow or abandoned transfers")
	u.note("a slow %s begins", what)
	u.background.Go(func() {
		ctx, leave := context.WithTimeout(context.Background(), limit)
		defer leave()
		err := transfer(ctx, func(r io.Reader) io.Reader { return slowReader{ctx, r, pause} })
		u.note("the slow %s ends: %v", what, err)
	})
}

type slowReader struct {
	ctx   context.Context
	from  io.Reader
	pause time.Duration
}

func (r slowReader) Read(p []byte) (int, error) {
	if err := sleep(r.ctx, r.pause); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}

// readBackup returns the files of a backup. One that arrives with no error must be a whole archive.
func (u *user) readBackup() (files map[string]string, ok bool) {
	ctx, done := u.call()
	defer done()
	backup, err := u.box.Backup(ctx)
	var archive []byte
	if err == nil {
		archive, err = io.ReadAll(backup)
		_ = backup.Close()
	}
	if u.note("backup: %v", err); err != nil {
		return nil, false
	}
	if files, err = filesOf(archive); err != nil {
		u.fail("a backup that was read to its end is damaged: %v", err)
		return nil, false
	}
	u.backup = archive
	return files, true
}

func (u *user) backUp() {
	if files, ok := u.readBackup(); ok {
		u.compare(files, u.files)
	}
}

// restore puts back the last backup, or restores new files.
func (u *user) restore() {
	ctx, done := u.call()
	defer done()
	files := map[string]string{}
	for range 3 {
		name := u.fresh("restored")
		files[name] = contentOf(name)
	}
	archive := archiveOf(files)
	if u.backup != nil && u.chance(0.3) {
		files, archive = nil, bytes.NewReader(u.backup)
	}
	err := u.box.Restore(ctx, archive)
	if u.note("restore %v: %v", slices.Sorted(maps.Keys(files)), err); err != nil {
		return
	}
	u.counts.add("restores that succeeded")
	for name := range files {
		u.acknowledged(name)
	}
}

func archiveOf(files map[string]string) io.Reader {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}) // A buffer never fails.
		_, _ = io.WriteString(w, files[name])
	}
	_ = w.Close()
	return &archive
}

func filesOf(archive []byte) (map[string]string, error) {
	if !bytes.HasSuffix(archive, make([]byte, 1024)) {
		return nil, io.ErrUnexpectedEOF
	}
	files := map[string]string{}
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		var content []byte
		if err == nil {
			content, err = io.ReadAll(r)
		}
		if err != nil {
			return nil, err
		}
		files[path.Clean(header.Name)] = string(content)
	}
}
