package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, dir string, budget int64) *Journal {
	t.Helper()
	j := Open(Config{Dir: dir, Budget: budget, Sandbox: "box"})
	t.Cleanup(j.Close)
	return j
}

func noFlush() error { return nil }

func read(t *testing.T, j *Journal, q proto.JournalQuery) (records []proto.LogRecord) {
	t.Helper()
	var lines bytes.Buffer
	if err := j.Read(t.Context(), q, &lines, noFlush); err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(lines.Bytes()) {
		var record proto.LogRecord
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		records = append(records, record)
	}
	return records
}

// fill adds records to the three logs in turn, no faster than they are written.
func fill(j *Journal, n int) {
	for i := range n {
		for !j.awaitQueue() {
			time.Sleep(time.Millisecond)
		}
		j.Add(&proto.LogRecord{Log: logNames[i%len(logNames)], Message: strings.Repeat("x", 200)})
	}
}

func TestReadGoesOnAcrossFilesMemoryAndBoots(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, DefaultBudget)
	fill(first, 100)
	first.Close()
	second := open(t, dir, DefaultBudget)
	fill(second, 6000)

	records := read(t, second, proto.JournalQuery{Boot: first.Boot(), After: 40})
	if len(records) != 6060 {
		t.Fatalf("got %d records", len(records))
	}
	for i, r := range records {
		want := position{first.Boot(), int64(41 + i)}
		if i >= 60 {
			want = position{second.Boot(), int64(i - 59)}
		}
		if got := (position{r.Boot, r.Seq}); got != want || r.Sandbox != "box" {
			t.Fatalf("record %d is at %v, want %v", i, got, want)
		}
	}
	if rest := read(t, second, proto.JournalQuery{Boot: second.Boot(), After: 5997}); len(rest) != 3 {
		t.Errorf("got %d of the last 3", len(rest))
	}
}

func TestRotationKeepsToTheBudget(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir, LeastBudget)
	fill(j, 9000)
	j.Close()
	var size int64
	paths, _ := filepath.Glob(dir + "/*.log*")
	for _, path := range paths {
		info, _ := os.Stat(path)
		size += info.Size()
	}
	records := read(t, open(t, dir, LeastBudget), proto.JournalQuery{})
	if size > LeastBudget || size < LeastBudget/2 || j.Dropped() != 0 || records[0].Seq == 1 || records[len(records)-1].Seq != 9000 {
		t.Errorf("%d bytes in %d files hold records %d to %d", size, len(paths), records[0].Seq, records[len(records)-1].Seq)
	}
}

func TestBootsSortEvenIfTheClockGoesBack(t *testing.T) {
	f := newFiles(t.TempDir(), DefaultBudget)
	if first, second := f.nextBoot(time.Now()), f.nextBoot(time.Now().Add(-time.Hour)); second <= first {
		t.Errorf("%s came after %s", second, first)
	}
}

func TestUnusableFilesAreCountedAndFollowersStillServed(t *testing.T) {
	dir := t.TempDir()
	outside := filepath.Join(t.TempDir(), "outside")
	for _, err := range []error{syscall.Mkfifo(dir+"/agent.log", 0o600), os.Symlink(outside, dir+"/access.log"), os.Mkdir(dir+"/command.log", 0o700)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	j := open(t, dir, DefaultBudget)
	fill(j, 30)
	j.Close()
	if _, err := os.Stat(outside); err == nil || j.Dropped() != 30 || len(read(t, j, proto.JournalQuery{})) != 30 {
		t.Errorf("dropped %d; following the link gave %v", j.Dropped(), err)
	}
}

func TestRemovedOrTornFileIsMended(t *testing.T) {
	dir := t.TempDir()
	f := newFiles(dir, DefaultBudget)
	defer f.close()
	f.append(proto.LogAgent, []byte("one\n"))
	_ = os.Remove(dir + "/agent.log")
	_ = os.WriteFile(dir+"/agent.log", []byte("to"), 0o600)
	f.append(proto.LogAgent, []byte("two\n"))
	if got, _ := os.ReadFile(dir + "/agent.log"); string(got) != "to\ntwo\n" {
		t.Errorf("got %q", got)
	}
}

func TestFollowerGetsTheLastRecord(t *testing.T) {
	j := open(t, "", DefaultBudget)
	r, w := io.Pipe()
	go func() { w.CloseWithError(j.Read(t.Context(), proto.JournalQuery{Follow: true}, w, noFlush)) }()
	j.Printf(proto.LevelInfo, "farewell")
	j.Close()
	if got, err := io.ReadAll(r); err != nil || !bytes.Contains(got, []byte("farewell")) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOutputIsWholeOrShowsItsGap(t *testing.T) {
	j := open(t, t.TempDir(), DefaultBudget)
	lines := j.Lines("main", proto.Stdout, strings.ToUpper)
	fmt.Fprint(lines, "a\n\nb")
	fmt.Fprint(lines, "c\n", strings.Repeat("d", longestMessage+1), "\n")
	lines.limiter.SetBurst(0)
	fmt.Fprint(lines, "lost\nlost\n")
	lines.Flush()
	var got []string
	records := read(t, j, proto.JournalQuery{})
	for _, r := range records[:len(records)-1] {
		got = append(got, r.Message[:min(3, len(r.Message))])
	}
	if gap := records[len(records)-1].Gap; fmt.Sprint(got) != "[A  BC DDD D]" || gap == nil || *gap != (proto.LogGap{Records: 2, Bytes: 10}) {
		t.Errorf("got %q and the gap %+v", got, gap)
	}
}
