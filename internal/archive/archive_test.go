package archive_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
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

func must(t *testing.T, errs ...error) {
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

// tarOf reads "dir/", "link -> target", "hard => target", "pipe|" and "file".
func tarOf(t *testing.T, entries ...string) *bytes.Buffer {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, entry := range entries {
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
		must(t, w.WriteHeader(header))
		_, _ = w.Write([]byte("new")) // refused for all but files
	}
	must(t, w.Close())
	return &buffer
}

func TestRoundTrip(t *testing.T) {
	from, to, long := t.TempDir()+"/t", t.TempDir()+"/copy", strings.Repeat("é", 120)
	then := time.Unix(1e9, 9e8)
	must(t, os.MkdirAll(from+"/d/empty", 0o750), os.WriteFile(from+"/d/run", []byte("a\x00\xff"), 0o700),
		os.WriteFile(from+"/"+long, nil, 0o444), os.WriteFile(from+"/odd\n\xff", []byte("x"), 0o600), os.Link(from+"/d/run", from+"/hard"),
		os.Symlink("d", from+"/link"), os.Symlink("none", from+"/dangling"), os.Symlink("/etc", from+"/absolute"),
		os.Chtimes(from+"/hard", then, then), os.Chtimes(from+"/d", then, then), os.Chmod(from+"/d/empty", 0o555|fs.ModeSticky))
	for range 2 { // the second time, over the first
		var packed bytes.Buffer
		must(t, archive.Pack(&packed, from, "t"), archive.UnpackAs(&packed, to, archive.Options{}))
		if diff := cmp.Diff(describe(t, from), describe(t, to)); diff != "" {
			t.Fatal(diff)
		}
		if info, _ := os.Stat(to + "/d/empty"); time.Since(info.ModTime()) < 0 {
			t.Errorf("a directory is dated %v, in the future", info.ModTime())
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
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := tarOf(t, "./", "./unlisted/parent/f", "/rooted", "pipe|").WriteTo(w)
	must(t, err, w.Close())
	dir := t.TempDir()
	var skipped []string
	must(t, archive.Unpack(&zipped, dir, archive.Options{Skipped: func(name string) { skipped = append(skipped, name) }}))
	tree := describe(t, dir)
	const withoutSetID = `-rwxr-xr-x "new" links=1 0`
	if tree["/unlisted/parent/f"] != withoutSetID || tree["/rooted"] != withoutSetID || !cmp.Equal(skipped, []string{"pipe|"}) {
		t.Errorf("unpacked %q and skipped %q", tree, skipped)
	}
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
