package treecopy

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy/treetest"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var runner = Runner{LinkMemory: 1 << 20}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// do sends a job as the supervisor does.
func do(job Job, archive io.Reader) ([]byte, error) {
	var reply bytes.Buffer
	if err := runner.Serve(job.Request(archive), &reply); err != nil {
		return nil, err
	}
	return io.ReadAll(Output(&reply))
}

func saved(t *testing.T, dir string, exclude ...string) []byte {
	t.Helper()
	archive, err := do(Job{Action: Save, Dir: dir, Exclude: exclude}, nil)
	must(t, err)
	return archive
}

func restoreInto(dir string, exact bool, archive []byte, exclude ...string) error {
	_, err := do(Job{Action: Restore, Dir: dir, Exact: exact, Exclude: exclude}, bytes.NewReader(archive))
	return err
}

func survey(t *testing.T, dir string) []string {
	t.Helper()
	lines, err := treetest.Survey(dir)
	must(t, err)
	return lines
}

func expectTree(t *testing.T, dir string, want []string) {
	t.Helper()
	if diff := cmp.Diff(want, survey(t, dir)); diff != "" {
		t.Fatalf("the tree differs (-want +got):\n%.4000s", diff)
	}
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// tree makes a directory by a script.
func tree(t *testing.T, script string) string {
	t.Helper()
	dir := t.TempDir()
	sh(t, dir, script)
	return dir
}

func randomTree(t *testing.T, seed uint64, options treetest.Options) string {
	t.Helper()
	dir := t.TempDir()
	t.Cleanup(func() { sh(t, dir, "chmod -R u+rwx .") })
	must(t, treetest.Make(dir, seed, options))
	return dir
}

func TestRandomTreesSurvive(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			from, over := randomTree(t, seed, treetest.Options{}), randomTree(t, seed+100, treetest.Options{})
			want, archive := survey(t, from), saved(t, from)
			must(t, Check(bytes.NewReader(archive)))
			_, err := do(Job{Action: Restore, Dir: over, Exact: true, KeepOwners: true}, bytes.NewReader(archive))
			must(t, err)
			expectTree(t, over, want)
			must(t, restoreInto(over, false, archive))
			expectTree(t, over, want)
		})
	}
}

func TestGNUTarAgrees(t *testing.T) {
	const flags = " --xattrs --xattrs-include='*' --numeric-owner "
	from, files := randomTree(t, 1, treetest.Options{ForGNUTar: true}), t.TempDir()
	want := survey(t, from)
	must(t, os.WriteFile(files+"/ours.tar", saved(t, from), 0o600))
	if said := sh(t, files, "tar -tf ours.tar 2>&1 >/dev/null; mkdir ours; tar -C ours -xpf ours.tar --delay-directory-restore --warning=no-timestamp"+flags); said != "" {
		t.Errorf("GNU tar said %q", said)
	}
	expectTree(t, files+"/ours", want)

	for i, format := range []string{"--format=posix", "--format=posix --sparse-version=0.1"} {
		to := fmt.Sprint(files, "/", i)
		_, err := do(Job{Action: Restore, Dir: to, KeepOwners: true}, strings.NewReader(sh(t, from, "tar -cS "+format+flags+".")))
		must(t, err)
		expectTree(t, to, want)
	}
	sh(t, files, "chmod -R u+rwx .")
}

func TestHolesCostNothing(t *testing.T) {
	from, to := tree(t, "truncate -s 1T huge; echo end >>huge"), t.TempDir()
	if archive := saved(t, from); len(archive) > 16<<10 {
		t.Errorf("the archive has %d bytes", len(archive))
	} else {
		must(t, restoreInto(to, false, archive))
	}
	if got := sh(t, to, "tail -c 4 huge; du -k huge | cut -f1; stat -c %s huge"); got != "end\n4\n1099511627780\n" {
		t.Errorf("the copy is %q", got)
	}
}

func TestMoreHolesThanAnArchiveLists(t *testing.T) {
	var extents []extent
	for _, x := range []extent{{0, 10}, {12, 10}, {100, 5}} {
		extents = appendExtent(extents, x, 4)
	}
	if want := []extent{{0, 22}, {100, 5}}; !slices.Equal(extents, want) {
		t.Errorf("got %v, want %v", extents, want)
	}
	longest := entry{size: 1 << 62, extents: slices.Repeat([]extent{{1 << 61, 1 << 60}}, maxExtents)}
	if size := len(longest.extentMap()); size > maxRecords {
		t.Errorf("the list can take %d bytes", size)
	}
}

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		h.Mode = 0o755
		must(t, w.WriteHeader(&h))
		_, _ = w.Write(make([]byte, h.Size))
	}
	must(t, w.Close())
	return archive.Bytes()
}

func TestARefusedRestoreChangesNothing(t *testing.T) {
	outside := tree(t, "mkdir w w/data; echo old >w/a; echo results >w/data/r; echo old >victim")
	dir, first := outside+"/w", tar.Header{Name: "a", Size: 512}
	link := func(flag byte, name, target string) tar.Header {
		return tar.Header{Typeflag: flag, Name: name, Linkname: target}
	}
	whole, before := tarOf(t, first, tar.Header{Name: "b", Size: 512}), survey(t, outside)
	for name, c := range map[string]struct {
		archive []byte
		code    proto.Code
	}{
		"a file over a directory":    {tarOf(t, first, tar.Header{Name: "data"}), proto.CodeIsDirectory},
		"a link over a directory":    {tarOf(t, first, link(tar.TypeSymlink, "data", "a")), proto.CodeIsDirectory},
		"empty":                      {nil, proto.CodeBadArchive},
		"text":                       {bytes.Repeat([]byte("text"), 1000), proto.CodeBadArchive},
		"cut in a file":              {whole[:700], proto.CodeBadArchive},
		"cut between entries":        {whole[:1024], proto.CodeBadArchive},
		"cut in the end marker":      {whole[:len(whole)-512], proto.CodeBadArchive},
		"a name above":               {tarOf(t, first, tar.Header{Name: "x/../../victim"}), proto.CodeBadArchive},
		"an absolute name":           {tarOf(t, first, tar.Header{Name: outside + "/victim"}), proto.CodeBadArchive},
		"a name through a link":      {tarOf(t, first, link(tar.TypeSymlink, "l", outside), tar.Header{Name: "l/victim"}), proto.CodeBadArchive},
		"a hard link above":          {tarOf(t, first, link(tar.TypeLink, "h", "../victim")), proto.CodeBadArchive},
		"a hard link through a link": {tarOf(t, first, link(tar.TypeSymlink, "l", outside), link(tar.TypeLink, "h", "l/victim")), proto.CodeBadArchive},
		"a hard link to nothing":     {tarOf(t, first, link(tar.TypeLink, "h", "absent")), proto.CodeBadArchive},
		"a name that is too long":    {tarOf(t, first, tar.Header{Name: strings.Repeat("n", 256)}), proto.CodeBackupFailed},
	} {
		t.Run(name, func(t *testing.T) {
			if err := restoreInto(dir, false, c.archive); !errors.Is(err, c.code) {
				t.Errorf("got %v, want %s", err, c.code)
			}
			expectTree(t, outside, before)
		})
	}
}

func TestMergeAndExact(t *testing.T) {
	const list = `find . -mindepth 1 -printf '%P:%y\n' | sort | xargs`
	from := tree(t, "mkdir d was-link d/mount; echo new >d/f; touch data was-link/f d/mount/theirs")
	archive := saved(t, from)
	dir := tree(t, "mkdir -p d/mount other/mount elsewhere; echo old >d/f; touch d/extra d/mount/ours other/extra; ln -s elsewhere was-link")
	mounts, inode := []string{dir + "/d/mount", dir + "/other/mount"}, sh(t, dir, "stat -c %i d")

	must(t, restoreInto(dir, false, archive, mounts...))
	if got, want := sh(t, dir, list+"; cat d/f"), "d/extra:f d/f:f d/mount/ours:f d/mount:d d:d data:f elsewhere:d other/extra:f other/mount:d other:d was-link/f:f was-link:d\nnew\n"; got != want {
		t.Errorf("a merge left %q, want %q", got, want)
	}
	sh(t, dir, "rm data; mkdir -p data/results")
	must(t, restoreInto(dir, true, archive, mounts...))
	if got, want := sh(t, dir, list+"; stat -c %i d"), "d/f:f d/mount/ours:f d/mount:d d:d data:f other/mount:d other:d was-link/f:f was-link:d\n"+inode; got != want {
		t.Errorf("an exact restore left %q, want %q", got, want)
	}
	if err := restoreInto(dir, true, tarOf(t, tar.Header{Name: "other"}), mounts...); !errors.Is(err, proto.CodeIsDirectory) {
		t.Errorf("a file over a directory with a mount gave %v", err)
	}
}

func TestASocketThatIsInUseStays(t *testing.T) {
	dir := t.TempDir()
	server, err := net.Listen("unix", dir+"/s")
	must(t, err)
	defer server.Close()
	must(t, restoreInto(dir, true, saved(t, dir)))
	conn, err := net.Dial("unix", dir+"/s")
	must(t, err)
	must(t, conn.Close())
}

func TestADirectoryThatIsNotListedKeepsItsMode(t *testing.T) {
	dir := tree(t, "mkdir -m 710 d; chmod 750 .")
	must(t, restoreInto(dir, true, tarOf(t, tar.Header{Name: "d/new/f"})))
	if got := sh(t, dir, "stat -c %a . d d/new"); got != "750\n710\n755\n" {
		t.Errorf("the modes are %q", got)
	}
}

// Each case stops a restore as a crash would, with no cleaning up.
func TestRecoveryAfterACrash(t *testing.T) {
	from := tree(t, "mkdir d; echo new | tee a d/b z")
	archive, after := saved(t, from), survey(t, from)
	for name, c := range map[string]struct {
		archive  io.Reader
		then     func(staging) error
		finished bool
	}{
		"while unpacking": {archive: io.MultiReader(bytes.NewReader(archive[:4096]), iotest.ErrReader(io.ErrClosedPipe))},
		"before pruning":  {archive: bytes.NewReader(archive), finished: true},
		"while merging": {archive: bytes.NewReader(archive), finished: true, then: func(s staging) error {
			return errors.Join(s.prune(), unix.Renameat(s.fd, "merging/a", s.top.fd, "a"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := tree(t, "mkdir d; echo old | tee a d/b d/extra z")
			want, name := survey(t, dir)[1:], stagingPrefix+strings.Repeat("A", stagingRandom)
			top, err := openTop("", dir, false)
			must(t, err)
			defer top.close()
			m, err := top.ownMetadata()
			must(t, err, unix.Mkdirat(top.fd, name, 0o700))
			d, err := top.open(name)
			must(t, err, unix.Flock(d.fd, unix.LOCK_EX))
			if _, err := (staging{d, top}).prepare(c.archive, Job{Exact: true}, nil, m); (err == nil) != c.finished {
				t.Fatalf("preparing gave %v", err)
			}
			if c.then != nil {
				must(t, c.then(staging{d, top}))
			}
			mixed, err := do(Job{Action: Save, Dir: dir}, nil)
			if errors.Is(err, proto.CodeBusy) != c.finished || bytes.Contains(mixed, []byte(stagingPrefix)) {
				t.Errorf("a save meanwhile gave %v, or holds the staging directory", err)
			}
			must(t, Recover(dir))
			sh(t, dir, "test -d "+name) // its owner is still at work
			d.close()

			must(t, Recover(dir))
			if c.finished {
				want = after[1:]
			}
			if diff := cmp.Diff(want, survey(t, dir)[1:]); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatCannotBeSavedIsRefused(t *testing.T) {
	dir := tree(t, "touch a b; ln a y; ln b z")
	if err := (Runner{LinkMemory: linkOverhead + 1}).Run(Job{Action: Save, Dir: dir}, nil, io.Discard); !errors.Is(err, proto.CodeTooLarge) {
		t.Errorf("too many hard links gave %v", err)
	}
	if _, err := do(Job{Action: Save, Dir: dir + "/absent"}, nil); !errors.Is(err, proto.CodeFileNotFound) {
		t.Errorf("a missing directory gave %v", err)
	}
}

func TestACutReplyIsNeverWhole(t *testing.T) {
	var reply bytes.Buffer
	must(t, runner.Serve(Job{Action: FindChanges, Dir: t.TempDir()}.Request(nil), &reply))
	for n := range reply.Len() {
		if _, err := io.ReadAll(Output(bytes.NewReader(reply.Bytes()[:n]))); !errors.Is(err, proto.CodeBackupFailed) {
			t.Errorf("%d of %d bytes gave %v", n, reply.Len(), err)
		}
	}
}

func TestFindChanges(t *testing.T) {
	dir := tree(t, "mkdir same edited removed mount; touch same/f edited/f removed/f")
	// The kernel stamps files by a coarse clock, so the time is taken from a file.
	var stat unix.Stat_t
	must(t, unix.Stat(dir+"/removed/f", &stat))
	since := time.Unix(stat.Ctim.Unix())
	sh(t, dir, "until touch mount/f; [ mount/f -nt removed/f ]; do :; done; touch -d 2001-01-01 edited/f; rm removed/f")
	out, err := do(Job{Action: FindChanges, Dir: dir, Since: since, Exclude: []string{dir + "/mount"}}, nil)
	if want := `{"count":2,"examples":["edited/f","removed/"]}` + "\n"; string(out) != want {
		t.Errorf("got %s, %v; want %s", out, err, want)
	}
}

func FuzzCheck(f *testing.F) {
	var archive bytes.Buffer
	must(f, writeHeader(&archive, &entry{path: "f", kind: unix.S_IFREG, size: 1 << 20, sparse: true}))
	f.Add(append(archive.Bytes(), make([]byte, 2*blockSize)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := Check(bytes.NewReader(data)); err != nil && !errors.Is(err, proto.CodeBadArchive) {
			t.Errorf("a failure with no cause: %v", err)
		}
	})
}
