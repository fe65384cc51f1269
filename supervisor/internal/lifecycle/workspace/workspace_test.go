package workspace

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func pack(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, h.Size))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return &archive
}

func expectEntries(t *testing.T, archive []byte, want ...string) {
	t.Helper()
	var got []string
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		h, err := r.Next()
		if err != nil {
			break
		}
		got = append(got, fmt.Sprintf("%s>%s %d", h.Name, h.Linkname, h.Uid))
	}
	if !slices.Equal(got, want) {
		t.Errorf("entries = %q, want %q", got, want)
	}
}

func TestCopyByTheEnginesArchives(t *testing.T) {
	const dir = "/workspace"
	excluded := Container{Spec: proto.Spec{Mounts: []proto.Mount{{Target: "/workspace/data"}}}}.excluded(dir)
	var backup, restored, enclosed bytes.Buffer
	err := toBackup(&backup, pack(t,
		tar.Header{Name: "workspace/", Uid: 1000},
		tar.Header{Name: "workspace/data/"},
		tar.Header{Name: "workspace/data/of-the-host"},
		tar.Header{Name: "workspace/database", Uid: 70, Size: 3},
		tar.Header{Name: "workspace/hard", Uid: 1000, Typeflag: tar.TypeLink, Linkname: "workspace/database"},
	), dir, excluded)
	err = errors.Join(err,
		fromBackup(&restored, bytes.NewReader(backup.Bytes()), dir, dir, excluded, &owner{uid: 5}),
		fromBackup(&enclosed, bytes.NewReader(backup.Bytes()), dir, "/", excluded, nil))
	if err != nil {
		t.Fatal(err)
	}
	expectEntries(t, backup.Bytes(), "./> 1000", "./database> 70", "./hard>./database 1000")
	expectEntries(t, restored.Bytes(), "database> 70", "hard>database 5")
	expectEntries(t, enclosed.Bytes(), "workspace/> 1000", "workspace/database> 70", "workspace/hard>workspace/database 1000")
}

func TestABadBackupIsRefused(t *testing.T) {
	whole := pack(t, tar.Header{Name: "a", Size: 512}, tar.Header{Name: "b", Size: 512}).Bytes()
	for name, archive := range map[string][]byte{
		"empty":               nil,
		"text":                bytes.Repeat([]byte("text"), 1000),
		"cut in a file":       whole[:700],
		"cut between entries": whole[:1024],
		"a name above":        pack(t, tar.Header{Name: "a/../../b"}).Bytes(),
		"an absolute name":    pack(t, tar.Header{Name: "/b"}).Bytes(),
		"a hard link above":   pack(t, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "../b"}).Bytes(),
	} {
		if err := Check(io.Discard, bytes.NewReader(archive)); !errors.Is(err, proto.CodeBadArchive) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestACopyThatFailsLeavesTheOneBefore(t *testing.T) {
	spool := Spool(t.TempDir())
	keep := func(text string, err error) error {
		return spool.keep(spool.Path("id"), func(w io.Writer) error {
			_, _ = io.WriteString(w, text)
			return err
		})
	}
	if keep("whole", nil) != nil || !errors.Is(keep("half", io.ErrClosedPipe), io.ErrClosedPipe) {
		t.Fatal("keep does not return what became of the copy")
	}
	content, _ := os.ReadFile(spool.Path("id"))
	if entries, _ := os.ReadDir(string(spool)); string(content) != "whole" || len(entries) != 1 {
		t.Errorf("the spool holds %v, with %q", entries, content)
	}
}

func TestKept(t *testing.T) {
	spec := proto.Spec{Workspace: "/app", Mounts: []proto.Mount{{Target: "/data"}}, Tmpfs: []proto.Tmpfs{{Path: "/app/tmp"}}}
	got, err := Kept(spec, []string{"/testbed/", "/app", "/app/src", "/app/tmp", "/data/set", "//testbed", "/application", "/var"})
	if want := []string{"/app/tmp", "/application", "/testbed", "/var"}; !slices.Equal(got, want) || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, path := range []string{"", "testbed", "/", "/app/..", "/proc/1", "/dev/shm", "/var/log/bulkhead", "/a\x00"} {
		if _, err := Kept(spec, []string{path}); !errors.Is(err, proto.CodeInvalidRequest) || proto.ErrorOf(err).Hint == "" {
			t.Errorf("%q gave %v", path, err)
		}
	}
}
