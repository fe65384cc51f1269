package logs

import (
	"archive/tar"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Pass -rapid.seed=0 for fresh cases.
func init() { _ = flag.Set("rapid.seed", "1") }

var box = Source{ID: "id", Name: "box", RunID: "run"}

func journalOf(records ...proto.LogRecord) io.Reader {
	var journal bytes.Buffer
	for _, record := range records {
		journal.Write(encode(&record))
	}
	return &journal
}

// An endless journal has each line made by line, from its number.
type endless struct {
	line func(seq int64) string
	seq  int64
	rest bytes.Buffer
}

func (e *endless) Read(p []byte) (int, error) {
	if e.rest.Len() == 0 {
		e.seq++
		e.rest.WriteString(e.line(e.seq) + "\n")
	}
	return e.rest.Read(p)
}

func numbered(boot string, seq int64) proto.LogRecord {
	return proto.LogRecord{Log: proto.LogAgent, Boot: boot, Seq: seq, Message: fmt.Sprint(boot, seq)}
}

func collector(t failer, a *Archive, boot string) *Collector {
	t.Helper()
	c, err := a.NewCollector(context.Background(), box, boot, func(*proto.LogRecord) {})
	must(t, err)
	return c
}

// An agent logs, rotates and restarts. A supervisor reads any part of that, sometimes from
// too far back, and restarts too. Each record must end up stored once or counted in a gap.
func TestEachRecordIsStoredOnceOrCounted(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		budget := Budget{Sandbox: 1 << 20, Total: 1 << 30}
		a, boot, seq, written := open(t, dir, budget), "b", int64(0), 0
		c := collector(t, a, boot)
		var kept []proto.LogRecord
		write := func(t *rapid.T) {
			seq++
			written++
			record := numbered(boot, seq)
			record.Log, record.Time = rapid.SampledFrom(agentLogs).Draw(t, "log"), epoch.Add(time.Duration(written)*time.Second)
			kept = append(kept, record)
		}
		unread := func() int {
			at := c.Position()
			return slices.IndexFunc(append(slices.Clip(kept), numbered("z", 1)), func(r proto.LogRecord) bool {
				return r.Boot > at.Boot || r.Boot == at.Boot && r.Seq > at.After
			})
		}
		t.Repeat(map[string]func(*rapid.T){
			"log": write,
			"rotate": func(t *rapid.T) {
				if len(kept) > 1 && kept[0].Boot == kept[1].Boot {
					kept = kept[1:] // no number can show the loss of a boot's last record
				}
			},
			"restart the agent": func(*rapid.T) { boot, seq = boot+"b", 0 },
			"restart the supervisor": func(t *rapid.T) {
				a.Close()
				a = open(t, dir, budget)
				c = collector(t, a, boot)
			},
			"read": func(t *rapid.T) {
				from := rapid.IntRange(0, unread()).Draw(t, "from")
				must(t, c.Take(context.Background(), journalOf(kept[from:rapid.IntRange(from, len(kept)).Draw(t, "to")]...), nil))
			},
		})
		must(t, c.Take(context.Background(), journalOf(kept[unread():]...), nil))

		accounted, seen := 0, map[string]bool{}
		for _, match := range find(t, a, box.ID, proto.LogQuery{}) {
			if match.Gap != nil {
				accounted += int(match.Gap.Records)
				continue
			}
			if seen[match.Message] {
				t.Fatalf("%s is stored twice", match.Message)
			}
			seen[match.Message] = true
			accounted++
		}
		if accounted != written {
			t.Fatalf("%d records are stored or counted, of %d", accounted, written)
		}
	})
}

func TestBootThatSortsEarlierAfterTheClockWentBack(t *testing.T) {
	dir := t.TempDir()
	late := numbered("late", 1)
	late.Log = proto.LogCommand
	must(t, collector(t, open(t, dir, roomy), "late").Take(t.Context(), journalOf(late), nil))
	for range 2 {
		must(t, collector(t, open(t, dir, roomy), "early").Take(t.Context(), journalOf(numbered("early", 1), numbered("early", 2)), nil))
	}
	if got := messages(find(t, open(t, dir, roomy), box.ID, proto.LogQuery{})); got != "late1, early1, early2" {
		t.Errorf("got %q", got)
	}
}

func TestFailedWriteLosesNothingThatTheAgentStillHas(t *testing.T) {
	dir := t.TempDir()
	a := open(t, dir, roomy)
	c, kept := collector(t, a, "a"), []proto.LogRecord{numbered("a", 1), numbered("a", 2)}
	must(t, os.Remove(dir))
	must(t, os.WriteFile(dir, nil, 0o600))
	if err := c.Take(t.Context(), journalOf(kept...), nil); err == nil || a.Failure() == nil || c.Position().After != 0 {
		t.Fatalf("with nowhere to write: error %v, failure %v, position %+v", err, a.Failure(), c.Position())
	}
	must(t, os.Remove(dir))
	must(t, c.Take(t.Context(), journalOf(kept...), nil))
	if got := messages(find(t, a, box.ID, proto.LogQuery{})); got != "a1, a2" || a.Failure() != nil {
		t.Errorf("with room again: got %q, and the failure %v", got, a.Failure())
	}
}

func TestAgentIsNotBelievedAboutItself(t *testing.T) {
	dir := t.TempDir()
	a := open(t, dir, roomy)
	must(t, collector(t, a, "a").Take(t.Context(), journalOf(
		proto.LogRecord{Boot: "a", Seq: 1, Log: "../elsewhere", Sandbox: "other", Level: "LOUD", Time: time.Now().AddDate(50, 0, 0)},
		proto.LogRecord{Boot: "a", Seq: 2, Log: proto.LogSupervisor},
	), nil))
	for _, got := range find(t, a, box.ID, proto.LogQuery{}) {
		if got.Log != proto.LogAgent || got.Sandbox != box.Name || got.Level != proto.LevelInfo || time.Since(got.Time).Abs() > time.Hour {
			t.Errorf("stored as %+v", got)
		}
	}
	if files, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(files) != 1 {
		t.Errorf("want one file, got %v", files)
	}
}

func TestFloodIsReadAtItsPace(t *testing.T) {
	record := func(seq int64, rest string) string { return fmt.Sprintf(`{"boot":"a","seq":%d%s}`, seq, rest) }
	large := strings.Repeat("x", maxLine)
	for name, c := range map[string]struct {
		line func(seq int64) string
		most int64
	}{
		"records":     {func(seq int64) string { return record(seq, "") }, 3000},
		"blank lines": {func(int64) string { return "" }, 4000},
		"repeats":     {func(int64) string { return record(1, `,"msg":"`+large+`"`) }, 8},
		"no records":  {func(int64) string { return large }, 8},
		"records that swell": {func(seq int64) string {
			return record(seq, `,"pressure":{"top":[{}`+strings.Repeat(",{}", 5000)+`]}`)
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			// At a byte a second the line after the burst is minutes away, which the limiter sees at once.
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			a, channel, flood := open(t, t.TempDir(), roomy), NewChannel(1), &endless{line: c.line}
			loud, quiet := channel.NewPace(), channel.NewPace()
			if err := collector(t, a, "a").Take(ctx, flood, loud); err == nil || flood.seq > c.most || !loud.Flooding() {
				t.Errorf("read %d lines, and ended with %v", flood.seq, err)
			}
			if err := collector(t, a, "b").Take(ctx, journalOf(numbered("b", 1), numbered("b", 2)), quiet); err != nil || quiet.Flooding() {
				t.Errorf("another sandbox is held up: %v", err)
			}
		})
	}
}

func TestLineThatIsNoRecordIsAGapAndStopsNothing(t *testing.T) {
	a := open(t, t.TempDir(), roomy)
	journal := io.MultiReader(journalOf(numbered("a", 1)), strings.NewReader(`{"boot":"a","seq":2,"msg":0}`+"\n"), journalOf(numbered("a", 3)))
	must(t, collector(t, a, "a").Take(t.Context(), journal, nil))
	if got := messages(find(t, a, box.ID, proto.LogQuery{Logs: []string{"agent"}})); got != "a1, GAP, a3" {
		t.Errorf("got %q", got)
	}
}

func TestConsoleGoesOnFromItsLastLine(t *testing.T) {
	dir := t.TempDir()
	printed := []proto.LogRecord{{Time: epoch, Message: "one"}, {Time: epoch.Add(1), Message: "two"}, {Time: epoch.Add(2), Message: "three"}}
	for _, upTo := range []int{2, 2, 3} {
		must(t, open(t, dir, roomy).TakeConsole(t.Context(), box, func(after time.Time) ([]proto.LogRecord, error) {
			return slices.DeleteFunc(slices.Clone(printed[:upTo]), func(r proto.LogRecord) bool { return !r.Time.After(after) }), nil
		}))
	}
	if got := messages(find(t, open(t, dir, roomy), box.ID, proto.LogQuery{Logs: []string{"console"}})); got != "one, two, three" {
		t.Errorf("got %q", got)
	}
}

func TestSalvageTakesWhatWasNotSent(t *testing.T) {
	var logDir bytes.Buffer
	files := tar.NewWriter(&logDir)
	for name, seqs := range map[string][]int64{"agent.log": {6}, "agent.log.1": {1, 3}, "command.log": {2, 4}} {
		content := []byte("not a record\n" + strings.Repeat("x", 2*maxLine) + "\n")
		for _, seq := range seqs {
			record := numbered("a", seq)
			record.Time = epoch.Add(time.Duration(seq))
			content = append(content, encode(&record)...)
		}
		must(t, files.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
		_, err := files.Write(content)
		must(t, err)
	}
	must(t, files.Close())

	a := open(t, t.TempDir(), roomy)
	sent := numbered("a", 1)
	sent.Time = epoch
	must(t, collector(t, a, "a").Take(t.Context(), journalOf(sent), nil))
	must(t, collector(t, a, "").Salvage(&logDir))
	if got := messages(find(t, a, box.ID, proto.LogQuery{Keywords: []string{"^a[1-4]"}})); got != "a1, a2, a3, a4, GAP" {
		t.Errorf("got %q", got)
	}
}
