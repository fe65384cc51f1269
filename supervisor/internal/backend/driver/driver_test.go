package driver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestCheckPaths(t *testing.T) {
	for _, c := range []struct {
		storage proto.Storage
		targets string
		ok      bool
	}{
		{proto.StoragePersistent, "/data /workspace/src /var/log /.bulkhead-notes", true},
		{proto.StorageEphemeral, "/workspace", true},
		{proto.StoragePersistent, "/workspace/", false},
		{proto.StorageEphemeral, "/workspace /workspace", false},
		{proto.StoragePersistent, "/", false},
		{proto.StoragePersistent, "/.bulkhead", false},
		{proto.StoragePersistent, "/tmp/../.bulkhead/link", false},
		{proto.StoragePersistent, LogDir, false},
	} {
		spec := proto.Spec{Storage: c.storage}
		for target := range strings.FieldsSeq(c.targets) {
			spec.Mounts = append(spec.Mounts, proto.Mount{Target: target})
		}
		if err := CheckPaths(spec); errors.Is(err, proto.CodeInvalidRequest) == c.ok {
			t.Errorf("%s on %s storage: %v", c.targets, c.storage, err)
		}
	}
}

func TestCheckPathsFollowsTheWorkspace(t *testing.T) {
	for target, ok := range map[string]bool{"/workspace": true, "/srv/app/cache": true, "/srv/app": false, "/srv": false, ShmDir: false} {
		spec := proto.Spec{Workspace: "/srv/app", Limits: proto.Limits{Shm: 1 << 20}, Tmpfs: []proto.Tmpfs{{Path: target}}}
		if err := CheckPaths(spec); (err == nil) != ok {
			t.Errorf("a tmpfs at %s: %v", target, err)
		}
	}
}

func TestConsoleKeepsTheLastNewLines(t *testing.T) {
	start := time.Unix(1e9, 0)
	console := Console{After: start}
	add := func(i int, text string) {
		console.Add(proto.Stderr, start.Add(time.Duration(i)).Format(time.RFC3339Nano)+" "+text+"\n")
	}
	add(0, "seen before")
	console.Add(proto.Stderr, "no time")
	if len(console.Lines) > 0 {
		t.Fatalf("kept %+v", console.Lines)
	}
	for i := 1; i <= 1000; i++ {
		add(i, fmt.Sprintf("%1023d", i))
	}
	if n := len(console.Lines); n != ConsoleLimit/1024 || !strings.HasSuffix(console.Lines[n-1].Text, " 1000") {
		t.Errorf("kept %d lines, or not the last", n)
	}
}

func TestConsoleLosesNothingOfALogInPiecesAndWholeSeconds(t *testing.T) {
	pieces := []string{"fatal error\n", "goroutine ", "1", " [running]:\n", "\n", "main.main()\n", "last"}
	read := func(after time.Time, pieces []string) (texts []string, last time.Time) {
		console := Console{After: after}
		for _, piece := range pieces {
			console.Add(proto.Stderr, "2001-09-09T01:46:40Z "+piece)
		}
		if since := console.Since(); since.After(time.Unix(1e9, 0)) {
			t.Errorf("it reads from %v, which is after the first piece", since)
		}
		for _, line := range console.Lines {
			texts, last = append(texts, line.Text), line.Time
		}
		return texts, last
	}
	want := []string{"fatal error", "goroutine 1 [running]:", "", "main.main()", "last"}
	for _, written := range []int{0, 1, 4, 5, 6, 7} {
		first, last := read(time.Time{}, pieces[:written])
		if rest, _ := read(last, pieces); !slices.Equal(append(first, rest...), want) {
			t.Errorf("a read after %d pieces gave %q, and the next %q", written, first, rest)
		}
	}
}

func TestConsoleCutsALineThatNeverEnds(t *testing.T) {
	var console Console
	for range 2 * ConsoleLimit / 1024 {
		console.Add(proto.Stdout, "2001-09-09T01:46:40Z "+strings.Repeat("x", 1024))
	}
	if n := len(console.Lines); n != ConsoleLimit/(ConsoleLineLimit+1) || len(console.Lines[0].Text) != ConsoleLineLimit {
		t.Errorf("kept %d lines", n)
	}
}

func TestGatherPutsTheNewestBackupFirst(t *testing.T) {
	parked := func(id string, at int64) *Container { return &Container{Ref: Ref{"a", id}, ParkedAt: time.Unix(at, 0)} }
	all := Gather([]*Container{parked("old", 9), {Ref: Ref{"a", "primary"}}, parked("new", 10)}, []*Volume{{Settings: ParseLabel("b", "damaged")}}, "boot")
	if a := all["a"]; a.Primary.ID != "primary" || a.Backups[0].ID != "new" || a.Backups[1].ID != "old" || a.Volume != nil || a.Boot != "boot" {
		t.Errorf("a is %+v", a)
	}
	if b := all["b"]; b.Primary != nil || b.Volume == nil {
		t.Errorf("b is %+v", b)
	}
}

func TestFreeSpace(t *testing.T) {
	for disk, want := range map[unix.Statfs_t]proto.CheckStatus{
		{Bsize: 1, Bavail: lowFreeSpace}:           proto.CheckOK,
		{Bsize: 1, Bavail: minFreeSpace}:           proto.CheckWarning,
		{Bsize: 1, Bavail: minFreeSpace - 1}:       proto.CheckFailed,
		{Bsize: 1, Bavail: lowFreeSpace, Files: 1}: proto.CheckFailed,
	} {
		if got := freeSpaceCheck("disk", "/", "make room", &disk); got.Status != want || (got.Hint == "") != (want == proto.CheckOK) {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}
