package logs

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	roomy = Budget{Sandbox: 1 << 30, Total: 1 << 30}
	epoch = time.Date(2020, 3, 1, 14, 0, 0, 0, time.UTC)
)

// A failer is what testing.TB and rapid.T have in common.
type failer interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t failer, dir string, budget Budget) *Archive {
	t.Helper()
	a, err := Open(dir, budget)
	must(t, err)
	t.Cleanup(a.Close)
	return a
}

// fill appends lines numbered from one number up to another, a second apart.
func fill(t failer, a *Archive, id string, log proto.LogName, from, to int) {
	t.Helper()
	for i := from; i <= to; i++ {
		must(t, a.Append(id, &proto.LogRecord{Time: epoch.Add(time.Duration(i) * time.Second), Level: proto.LevelInfo, Log: log, Message: fmt.Sprint("line ", i)}))
	}
}

type sinkFunc func(Hit) error

func (f sinkFunc) Add(hit Hit) error { return f(hit) }
func (sinkFunc) Flush() error        { return nil }

func find(t failer, a *Archive, id string, q proto.LogQuery) (matches []proto.LogMatch) {
	t.Helper()
	parsed, err := ParseQuery(q)
	must(t, err)
	must(t, a.Search(context.Background(), id, parsed, sinkFunc(func(hit Hit) error {
		record, err := hit.Record()
		matches = append(matches, proto.LogMatch{LogRecord: record, Context: hit.Context})
		return err
	})))
	return matches
}

// messages writes a gap as GAP, and context in brackets.
func messages(matches []proto.LogMatch) string {
	var texts []string
	for _, match := range matches {
		switch {
		case match.Gap != nil:
			texts = append(texts, "GAP")
		case match.Context:
			texts = append(texts, "("+match.Message+")")
		default:
			texts = append(texts, match.Message)
		}
	}
	return strings.Join(texts, ", ")
}

func diskUse(t *testing.T, dir string) (total int64) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	for _, file := range files {
		info, err := os.Stat(file)
		must(t, err)
		total += info.Size()
	}
	return total
}

func TestFloodStaysInBudgetAndSparesTheQuietLog(t *testing.T) {
	dir, budget := t.TempDir(), Budget{Sandbox: 128 << 10, Total: 1 << 30}
	a := open(t, dir, budget)
	fill(t, a, "box", proto.LogConsole, 1, 1)
	fill(t, a, "box", proto.LogAgent, 2, 9999)
	if used := diskUse(t, dir); used > budget.Sandbox || used < budget.Sandbox/2 {
		t.Errorf("the logs take %d bytes of a budget of %d", used, budget.Sandbox)
	}
	got := messages(find(t, open(t, dir, budget), "box", proto.LogQuery{}))
	if !strings.HasPrefix(got, "line 1, GAP, line ") || !strings.HasSuffix(got, "line 9998, line 9999") || strings.Count(got, "GAP") != 1 {
		t.Errorf("want the console line, one gap and the newest lines; got %.80s … %s", got, got[len(got)-40:])
	}
}

func TestGapCountsTheBytesThatWereDropped(t *testing.T) {
	small, whole := open(t, t.TempDir(), Budget{Sandbox: 64 << 10, Total: 1 << 30}), open(t, t.TempDir(), roomy)
	fill(t, small, "box", proto.LogAgent, 1, 3000)
	fill(t, whole, "box", proto.LogAgent, 1, 3000)
	gap := find(t, small, "box", proto.LogQuery{Keywords: []string{"absent"}})[0].Gap
	if kept, all := small.List("box")[0].Size, whole.List("box")[0].Size; gap.Bytes+kept != all {
		t.Errorf("%d bytes are kept and the gap is %d, of %d written", kept, gap.Bytes, all)
	}
}

func TestTotalBudgetTakesFromRestingThenFromLargest(t *testing.T) {
	dir, budget := t.TempDir(), Budget{Sandbox: 256 << 10, Total: 256 << 10}
	a := open(t, dir, budget)
	fill(t, a, "ended", proto.LogAgent, 1, 1000)
	a.CloseFiles("ended")
	fill(t, a, "quiet", proto.LogAgent, 1, 2)
	fill(t, a, "loud", proto.LogAgent, 1, 9000)
	for id, want := range map[string]string{"ended": "GAP", "quiet": "line 1, line 2"} {
		if got := messages(find(t, a, id, proto.LogQuery{})); got != want {
			t.Errorf("%s has %.60q, want %q", id, got, want)
		}
	}
	if used := diskUse(t, dir); used > budget.Total || a.Size() < used {
		t.Errorf("the logs take %d bytes, are counted as %d, and may take %d", used, a.Size(), budget.Total)
	}
}

func TestRetentionAndRemoval(t *testing.T) {
	dir := t.TempDir()
	a := open(t, dir, roomy)
	fill(t, a, "box", proto.LogAgent, 1, 2)
	expire := func(age time.Duration, want ...string) {
		if emptied, err := a.Expire(time.Now().Add(-age)); err != nil || !cmp.Equal(emptied, want) {
			t.Fatalf("emptied %q, %v; want %q", emptied, err, want)
		}
	}
	expire(time.Hour)
	if got := messages(find(t, a, "box", proto.LogQuery{})); got != "line 1, line 2" {
		t.Errorf("young lines: got %q", got)
	}
	expire(-time.Hour, "box")
	fill(t, a, "box", proto.LogAgent, 3, 3)
	if got := messages(find(t, a, "box", proto.LogQuery{})); got != "GAP, line 3" {
		t.Errorf("after their retention: got %q", got)
	}
	must(t, a.Remove("box"))
	if left, _ := os.ReadDir(dir); len(left) > 0 || a.Size() != 0 {
		t.Errorf("after removal %v is left, counted as %d bytes", left, a.Size())
	}
}

func TestDebrisOfACrashIsSkippedAndCutOff(t *testing.T) {
	for name, debris := range map[string]string{
		"half a line":    `{"time":"2020-03-01T14:00:03Z","lev`,
		"zeros":          strings.Repeat("\x00", 3*chunkSize),
		"zeros in lines": `{"time":"2020-03-01T14:00:03Z",` + "\x00\x00\x00}\n\x00\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			fill(t, open(t, dir, roomy), "box", proto.LogAgent, 1, 2)
			path := segmentPath(filepath.Join(dir, "box"), proto.LogAgent, 0)
			content, err := os.ReadFile(path)
			must(t, err)
			must(t, os.WriteFile(path, append(content, debris...), 0o600))

			a := open(t, dir, roomy)
			if got := messages(find(t, a, "box", proto.LogQuery{Last: 1})); got != "line 2" {
				t.Errorf("the last line is %q", got)
			}
			fill(t, a, "box", proto.LogAgent, 3, 3)
			if got := messages(find(t, a, "box", proto.LogQuery{})); got != "line 1, line 2, line 3" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestOversizedRecordBecomesAGap(t *testing.T) {
	a := open(t, t.TempDir(), roomy)
	must(t, a.Append("box", &proto.LogRecord{Time: epoch, Log: proto.LogAgent, Seq: 7, Message: strings.Repeat("x", maxLine)}))
	if got := find(t, a, "box", proto.LogQuery{}); len(got) != 1 || got[0].Gap == nil || got[0].Gap.Records != 1 || got[0].Seq != 7 {
		t.Errorf("got %+v", got)
	}
}

func TestSupervisorLinesAndTheirLoss(t *testing.T) {
	dir := t.TempDir()
	a := open(t, dir, roomy)
	log := slog.New(a.Handler())
	log.Info("about nobody")
	log = log.With("sandbox", "box", "sandbox_id", "id", "run_id", "run")

	must(t, os.WriteFile(filepath.Join(dir, "id"), nil, 0o600)) // in the way of the sandbox's directory
	log.Info("unwritable")
	log.Info("unwritable")
	must(t, os.Remove(filepath.Join(dir, "id")))
	log.Debug("too small a matter")
	log.Warn("cannot start", "error", "no such file", "request_id", "req", "try", 2)

	got := find(t, a, Everyone, proto.LogQuery{})
	if len(got) != 2 || got[0].Gap == nil || got[0].Gap.Records != 2 {
		t.Fatalf("want a gap of 2 and a line, got %+v", got)
	}
	want := proto.LogRecord{
		Time: got[1].Time, Level: proto.LevelWarn, Log: proto.LogSupervisor, Sandbox: "box", RunID: "run", RequestID: "req",
		Message: `cannot start error="no such file" try=2`,
	}
	if diff := cmp.Diff(want, got[1].LogRecord); diff != "" {
		t.Error(diff)
	}
}
