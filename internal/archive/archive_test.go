package archive_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/internal/archive"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// describe lists a tree with all that packing should keep.
func describe(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, text := strings.TrimPrefix(path, root), info.Mode().String()
		if target, err := os.Readlink(path); err == nil {
			text += " -> " + target
		} else if stat, ok := info.Sys().(*syscall.Stat_t); ok && info.Mode().IsRegular() {
			content, _ := os.ReadFile(path)
			text += fmt.Sprintf(" %q links=%d %d", content, stat.Nlink, info.ModTime().Unix())
		}
		tree[name] = text
		return nil
	}))
	return tree
}

// headerOf reads "dir/", "link -> target", "hard => target", "pipe|" and "file".
func headerOf(entry string) *tar.Header {
	header := &tar.Header{Name: entry, Mode: 0o6755, Typeflag: tar.TypeReg}
	switch words := strings.Fields(entry); {
	case len(words) == 3:
		header.Name, header.Linkname = words[0], words[2]
		header.Typeflag = map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink}[words[1]]
	case strings.HasSuffix(entry, "/"):
		header.Typeflag = tar.TypeDir
	case strings.HasSuffix(entry, "|"):
		header.Typeflag = tar.TypeFifo
	default:
		header.Size = 3
	}
	return header
}

func tarOf(t testing.TB, entries ...string) *bytes.Buffer {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, entry := range entries {
		must(t, w.WriteHeader(headerOf(entry)))
		_, _ = w.Write([]byte("new")) // refused for all but files
	}
	must(t, w.Close())
	return &buffer
}

func gzipped(t testing.TB, plain *bytes.Buffer) *bytes.Buffer {
	t.Helper()
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := plain.WriteTo(w)
	must(t, err, w.Close())
	return &zipped
}

func TestRoundTrip(t *testing.T) {
	from, to, long := t.TempDir()+"/t", t.TempDir()+"/copy", strings.Repeat("é", 120)
	then := time.Unix(1e9, 9e8)
	must(t, os.MkdirAll(from+"/d/empty", 0o750), os.WriteFile(from+"/d/run", []byte("a\x00\xff"), 0o700),
		os.WriteFile(from+"/"+long, nil, 0o444), os.WriteFile(from+"/odd\n\xff", []byte("x"), 0o600), os.Link(from+"/d/run", from+"/hard"),
		os.Symlink("d", from+"/link"), os.Symlink("none", from+"/dangling"), os.Symlink("/etc", from+"/absolute"),
		os.Chtimes(from+"/hard", then, then), os.Chtimes(from+"/d", then, then), os.Chmod(from+"/d/empty", 0o555|fs.ModeSticky))
	for round := range 2 { // the second time, over the first
		var packed bytes.Buffer
		must(t, archive.Pack(&packed, from, "t"), archive.UnpackAs(&packed, to, archive.Options{}))
		if diff := cmp.Diff(describe(t, from), describe(t, to)); diff != "" {
			t.Fatal(diff)
		}
		if info, _ := os.Stat(to + "/d"); !info.ModTime().Equal(then.Truncate(time.Second)) && round == 0 {
			t.Errorf("a new directory is dated %v", info.ModTime())
		}
	}
}

func TestNothingIsWrittenOutsideTheTarget(t *testing.T) {
	for _, entries := range [][]string{
		{"t/", "../victim"},
		{"t/", "t/../victim"},
		{"t/", "victim"},
		{"t/", "tt/victim"},
		{"t", "victim"},
		{"../victim"},
		{"t -> .", "t/victim"},
		{"t => victim"},
		{"t/", "t/l -> ..", "t/l/victim"},
		{"t/", "t/l -> OUTSIDE", "t/l/victim"},
		{"t/", "t/l -> OUTSIDE", "t/l/new/file"},
		{"t/", "t/l -> OUTSIDE", "t/l/"},
		{"t/", "t/a -> .", "t/a/b -> ..", "t/b/victim"},
		{"t/", "t/h => ../victim"},
		{"t/", "t/h => victim"},
		{"t/", "t/l -> ..", "t/h => t/l/victim"},
	} {
		outside := t.TempDir()
		must(t, os.WriteFile(outside+"/victim", []byte("old"), 0o600))
		before := describe(t, outside)
		archived := strings.Split(strings.ReplaceAll(strings.Join(entries, "\n"), "OUTSIDE", outside), "\n")
		if err := archive.UnpackAs(tarOf(t, archived...), outside+"/target", archive.Options{}); err == nil {
			t.Errorf("%q was accepted", entries)
		}
		must(t, os.RemoveAll(outside+"/target"))
		if diff := cmp.Diff(before, describe(t, outside)); diff != "" {
			t.Errorf("%q reached outside: %s", entries, diff)
		}
	}
}

func TestALinkInTheWayIsNotFollowed(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/victim", []byte("old"), 0o600), os.Symlink("victim", dir+"/file"), os.Symlink(".", dir+"/tree"))
	must(t, archive.UnpackAs(tarOf(t, "f"), dir+"/file", archive.Options{}))
	if err := archive.UnpackAs(tarOf(t, "t/", "t/victim"), dir+"/tree", archive.Options{}); !errors.Is(err, proto.CodeNotDirectory) {
		t.Errorf("unpacking a tree onto a link: %v", err)
	}
	if content, _ := os.ReadFile(dir + "/victim"); string(content) != "old" {
		t.Errorf("the link's target holds %q", content)
	}
}

func TestACutArchiveLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/f", []byte("old"), 0o600))
	before, cut := describe(t, dir), tarOf(t, "f")
	cut.Truncate(512 + 2)
	if err := archive.Unpack(cut, dir, archive.Options{}); !errors.Is(err, proto.CodeBadArchive) {
		t.Errorf("got %v, want bad_archive", err)
	}
	if diff := cmp.Diff(before, describe(t, dir)); diff != "" {
		t.Error(diff)
	}
}

func TestArchivesAsOtherToolsMakeThem(t *testing.T) {
	zipped := gzipped(t, tarOf(t, "./", "./unlisted/parent/f", "/rooted", "pipe|"))
	zipped.Write(make([]byte, 512))
	dir := t.TempDir()
	var skipped []string
	must(t, archive.Unpack(zipped, dir, archive.Options{Skipped: func(name string) { skipped = append(skipped, name) }}))
	tree := describe(t, dir)
	const withoutSetID = `-rwxr-xr-x "new" links=1 0`
	if tree["/unlisted/parent/f"] != withoutSetID || tree["/rooted"] != withoutSetID || !cmp.Equal(skipped, []string{"pipe|"}) {
		t.Errorf("unpacked %q and skipped %q", tree, skipped)
	}
}

func TestDamageIsNamed(t *testing.T) {
	flip := func(at int) *bytes.Buffer {
		zipped := gzipped(t, tarOf(t, "f"))
		zipped.Bytes()[(at+zipped.Len())%zipped.Len()] |= 7
		return zipped
	}
	for damage, packed := range map[string]*bytes.Buffer{
		"the first block's type": flip(10), "the size at the end": flip(-1), "a name too long": tarOf(t, strings.Repeat("d/", 3000)+"f"),
	} {
		if err := archive.Unpack(packed, t.TempDir(), archive.Options{}); !errors.Is(err, proto.CodeBadArchive) {
			t.Errorf("%s: got %.200v, want bad_archive", damage, err)
		}
	}
}

// FuzzUnpack reads its input both as an archive and as the entries of one, since chance seldom mends a header's checksum.
func FuzzUnpack(f *testing.F) {
	f.Add([]byte("t/\nt/l -> ..\nt/l/victim"))
	f.Add([]byte("t/\nt/a -> .\nt/a/b -> ../victim\nt/h => t/b\nt/h"))
	f.Add(gzipped(f, tarOf(f, "t/", "t/f", "t/l -> f")).Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		outside := t.TempDir()
		must(t, os.WriteFile(outside+"/victim", []byte("old"), 0o600))
		before := describe(t, outside)
		var listed bytes.Buffer
		w := tar.NewWriter(&listed)
		for entry := range strings.SplitSeq(string(data), "\n") {
			if w.WriteHeader(headerOf(entry)) == nil {
				_, _ = w.Write([]byte("new")) // refused for all but files
			}
		}
		must(t, w.Close())
		for _, packed := range []io.Reader{bytes.NewReader(data), &listed} {
			err := archive.UnpackAs(io.LimitReader(packed, 1<<14), outside+"/target", archive.Options{})
			_, named := errors.AsType[*proto.Error](err)
			if _, fromKernel := errors.AsType[syscall.Errno](err); err != nil && !named && !fromKernel {
				t.Errorf("a failure with no cause: %v", err)
			}
			must(t, os.RemoveAll(outside+"/target"))
			if diff := cmp.Diff(before, describe(t, outside)); diff != "" {
				t.Errorf("it reached outside: %s", diff)
			}
		}
	})
}

func TestPipesHangNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, syscall.Mkfifo(dir+"/p", 0o600), archive.Pack(&bytes.Buffer{}, dir, "t"))
	if err := archive.Unpack(tarOf(t, "p/f"), dir, archive.Options{}); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("unpacking below a pipe: %v", err)
	}
	if err := archive.Unpack(tarOf(t, "f"), dir+"/p", archive.Options{}); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("unpacking into a pipe: %v", err)
	}
	if err := archive.UnpackAs(tarOf(t, "f"), dir+"/p/f", archive.Options{}); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("unpacking a file into a pipe: %v", err)
	}
}
