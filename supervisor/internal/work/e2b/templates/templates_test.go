package templates

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

func TestATagLeadsToOneVersion(t *testing.T) {
	first := Entry{}.with(Version{ID: "1"}, []string{DefaultTag, "v1"})
	second := first.with(Version{ID: "2"}, []string{DefaultTag})
	back := second.with(second.Versions[0], []string{DefaultTag})
	for _, c := range []struct {
		entry     Entry
		tag, want string
	}{{first, DefaultTag, "1"}, {second, DefaultTag, "2"}, {second, "v1", "1"}, {second, "1", "1"}, {back, DefaultTag, "1"}, {back, "v1", "1"}, {back, "v2", ""}} {
		if v, _ := c.entry.Tagged(c.tag); v.ID != c.want {
			t.Errorf("%s of %+v leads to %q, not %q", c.tag, c.entry, v.ID, c.want)
		}
	}
	for _, bad := range []string{"", "a:", ":b", "a:b:c", "../a", "a b"} {
		if _, _, err := ParseName(bad); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("the name %q gives %v", bad, err)
		}
	}
}

func TestTheCopiedRootStaysWithinTheUpload(t *testing.T) {
	for source, want := range map[string]string{
		".": ".", "./": ".", "*.py": ".", "app/": "app", "./app/main.py": "app/main.py", "app/**/*.py": "app", "app/{a,b}/c": "app", "../../etc": "etc", "/etc": "etc",
	} {
		if got := copiedRoot(source); got != want {
			t.Errorf("copiedRoot(%q) = %q, not %q", source, got, want)
		}
	}
}

func TestAStepIsNamedWithoutItsVariablesValues(t *testing.T) {
	if got := (Step{Type: StepEnv, Args: []string{"A", "secret", "B", "secret"}}).String(); got != "ENV A B" {
		t.Errorf("got %q", got)
	}
}

func TestOutputIsLoggedByLineWithinABound(t *testing.T) {
	var log Log
	w := &lineWriter{emit: func(line string) { log.addOutput("1", line) }}
	send := func(text string) {
		if err := w.Send(calls.Message{Frame: append([]byte{byte(proto.ChannelStdout)}, text...)}); err != nil {
			t.Fatal(err)
		}
	}
	send("o")
	send("ne\r\n" + strings.Repeat("x", 100<<10))
	send("\n" + strings.Repeat("y\n", 100<<10) + "the cause")
	w.flush()
	entries := log.Entries
	if entries[0].Message != "one" || len(entries[1].Message) > 2*maxLine || len(entries) > maxOutput/lineCost || entries[len(entries)-1].Level != LevelWarn {
		t.Errorf("the log has %d entries, from %+v to %+v", len(entries), entries[0], entries[len(entries)-1])
	}
	if !slices.Equal(w.last, []string{"y", "y", "y", "y", "the cause"}) {
		t.Errorf("the last lines are %q", w.last)
	}
}

func TestAGrantOpensOneUploadForAWhile(t *testing.T) {
	u := newUploads(t.TempDir())
	grant, present, err := u.Grant("abc")
	if present || err != nil {
		t.Fatalf("before the upload: %v, %v", present, err)
	}
	for name, c := range map[string]struct {
		hash, grant string
		size        int64
		want        error
	}{
		"another hash":    {"abd", grant, 4, proto.CodeUnauthorized},
		"no grant":        {"abc", "", 4, proto.CodeUnauthorized},
		"an old grant":    {"abc", u.sign("abc", "1"), 4, proto.CodeUnauthorized},
		"too much":        {"abc", grant, 1 << 62, proto.CodeDiskFull},
		"a body that cut": {"abc", grant, 5, io.EOF},
	} {
		if err := u.Put(c.hash, c.grant, strings.NewReader("data"), c.size); !errors.Is(err, c.want) || len(u.list()) > 0 {
			t.Errorf("%s: got %v, and %d files", name, err, len(u.list()))
		}
	}
	if _, _, err := u.Grant("../lifecycle.db"); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("a path as the hash gives %v", err)
	}
	old := time.Now().Add(-2 * uploadLife)
	if err := errors.Join(u.Put("abc", grant, strings.NewReader("data"), 4), os.Chtimes(filepath.Join(u.dir, "abc"), old, old)); err != nil {
		t.Fatal(err)
	}
	if u.sweep(map[string]bool{"abc": true}); len(u.list()) != 1 {
		t.Error("an upload that a build needs was removed")
	}
	if u.sweep(nil); len(u.list()) != 0 {
		t.Error("an old upload was kept")
	}
}
