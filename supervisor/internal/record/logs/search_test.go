package logs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func sampleRecords() []proto.LogRecord {
	records := []proto.LogRecord{
		{Message: "ok", Log: proto.LogAccess, Level: proto.LevelInfo, Method: "GET", Path: "/v1/health", Status: 200, Duration: 3},
		{Message: "broke", Log: proto.LogAccess, Level: proto.LevelError, Method: "POST", Path: "/v1/exec", Status: 503, Duration: 2500},
		{Message: "built", Log: proto.LogCommand, Level: proto.LevelInfo, Command: "make a|b", Result: &proto.Result{
			Outcome: proto.OutcomeExited, ExitCode: new(0), Stdout: "first\nSay \"status\":999 to C:\\tmp\n错误 Ärger",
		}},
		{Message: "killed", Log: proto.LogCommand, Level: proto.LevelWarn, Result: &proto.Result{
			Outcome: proto.OutcomeOOMKilled, ExitCode: new(137), LimitsHit: []proto.Limit{proto.LimitPIDs, proto.LimitMemory},
			Usage: proto.Usage{PeakMemory: 200 << 20},
		}},
		{Message: "late", Log: proto.LogCommand, Level: proto.LevelWarn, Result: &proto.Result{Outcome: proto.OutcomeTimedOut}},
	}
	for i := range records {
		records[i].Time, records[i].Sandbox = epoch.Add(time.Duration(i)*time.Minute), "box"
	}
	return records
}

func TestSearch(t *testing.T) {
	a := open(t, t.TempDir(), roomy)
	for _, record := range sampleRecords() {
		must(t, a.Append("box", &record))
	}
	keywords := func(words ...string) proto.LogQuery { return proto.LogQuery{Keywords: words} }
	filters := func(words ...string) proto.LogQuery { return proto.LogQuery{Filters: words} }
	for _, c := range []struct {
		query proto.LogQuery
		want  string
	}{
		{proto.LogQuery{}, "ok, broke, built, killed, late"},
		{keywords("BROKE|Built"), "broke, built"},
		{keywords(`broke\|built`), "broke, built"},
		{keywords(`a[|]b`), "built"},
		{keywords("v1", "post"), "broke"},
		{keywords("^say .*tmp$"), "built"},
		{keywords(`"status":9`), "built"},
		{keywords(`c:\\tmp`), "built"},
		{keywords("错误", "äRGER"), "built"},
		{keywords(`^50\d$`), "broke"},
		{keywords(`broke\spost`), ""},
		{keywords("level|msg|2020|box"), ""},
		{filters("status>=500"), "broke"},
		{filters(" status != 503 "), "ok"},
		{filters("level=error"), "broke"},
		{filters("level>=warning", "log=command.log"), "killed, late"},
		{filters("exit_code!=0"), "killed"},
		{filters("result.exit_code==0"), "built"},
		{filters("limits_hit=memory"), "killed"},
		{filters("duration_ms>2s"), "broke"},
		{filters("peak_memory_bytes>=200m"), "killed"},
		{filters(`method="get"`), "ok"},
		{filters("time<2020-03-01T14:01:00Z"), "ok"},
		{proto.LogQuery{Logs: []string{"access", "ACCESS.LOG"}}, "ok, broke"},
		{proto.LogQuery{Since: epoch.Add(time.Minute), Until: epoch.Add(2 * time.Minute)}, "broke, built"},
		{proto.LogQuery{Last: 4}, "broke, built, killed, late"},
		{proto.LogQuery{Last: 1, Logs: []string{"access"}, Context: 1}, "(ok), broke"},
		{proto.LogQuery{Keywords: []string{"^killed"}, Context: 5}, "(built), killed, (late)"},
	} {
		if got := messages(find(t, a, "box", c.query)); got != c.want {
			t.Errorf("%+v\n got %q\nwant %q", c.query, got, c.want)
		}
	}
}

func TestBadQueriesSayWhatIsWrong(t *testing.T) {
	for want, q := range map[string]proto.LogQuery{
		"missing closing )":     {Keywords: []string{"f(x"}},
		"as a filter":           {Filters: []string{"status"}},
		"no log record has":     {Filters: []string{"stauts=1"}},
		"want a number":         {Filters: []string{"status>=five"}},
		"as a level":            {Filters: []string{"level=loud"}},
		"it is text":            {Filters: []string{"path>a"}},
		"no log named":          {Logs: []string{"../x"}},
		"ends before it starts": {Since: epoch, Until: epoch.Add(-1)},
		"lines of context":      {Context: maxContext + 1},
	} {
		if _, err := ParseQuery(q); err == nil || !strings.Contains(err.Error(), want) || proto.ErrorOf(err).Code.Status() >= 500 {
			t.Errorf("%+v: got %v, want %q", q, err, want)
		}
	}
}

func TestContextAndLastAcrossSegments(t *testing.T) {
	a := open(t, t.TempDir(), Budget{Sandbox: 4 << 20, Total: 1 << 30})
	fill(t, a, "box", proto.LogAgent, 1, 9000)
	all := find(t, a, "box", proto.LogQuery{Keywords: []string{"5$"}, Context: 6})
	for i, match := range all {
		if match.Message != fmt.Sprint("line ", i+1) || match.Context != ((i+1)%10 != 5) {
			t.Fatalf("match %d is %+v", i+1, match)
		}
	}
	last := find(t, a, "box", proto.LogQuery{Last: 8000, Context: 1})
	if len(all) != 9000 || len(last) != 8001 || messages(last[:2]) != "(line 1000), line 1001" {
		t.Errorf("got %d lines in all, and %d last ones from %s", len(all), len(last), messages(last[:2]))
	}
}

func TestSearchOfEveryoneIsInOrderOfTime(t *testing.T) {
	a := open(t, t.TempDir(), roomy)
	for i := 1; i <= 6; i++ {
		fill(t, a, fmt.Sprint("box", i%3), allLogs[i%2], i, i)
	}
	if got := messages(find(t, a, Everyone, proto.LogQuery{Last: 5})); got != "line 2, line 3, line 4, line 5, line 6" {
		t.Errorf("got %q", got)
	}
}

// The follower is held up while the budget turns over, and must be told exactly where.
func TestFollowCrossesRotationAndReportsWhatItMissed(t *testing.T) {
	a := open(t, t.TempDir(), Budget{Sandbox: 64 << 10, Total: 1 << 30})
	fill(t, a, "box", proto.LogAgent, 1, 1)
	q, err := ParseQuery(proto.LogQuery{Follow: true})
	must(t, err)
	errDone := errors.New("done")
	next, gaps, afterGap := 1, 0, false
	err = a.Search(t.Context(), "box", q, sinkFunc(func(hit Hit) error {
		record, err := hit.Record()
		if record.Gap != nil {
			gaps, afterGap = gaps+1, true
			return err
		}
		n := int(record.Time.Sub(epoch) / time.Second)
		if n != next && (!afterGap || n < next) {
			t.Fatalf("got line %d in place of %d", n, next)
		}
		next, afterGap = n+1, false
		switch n {
		case 1:
			fill(t, a, "box", proto.LogAgent, 2, 300)
		case 300:
			fill(t, a, "box", proto.LogAgent, 301, 5000)
		case 5000:
			return errDone
		}
		return err
	}))
	if !errors.Is(err, errDone) || gaps != 1 {
		t.Errorf("ended with %v after %d gaps, want one", err, gaps)
	}
}

// The shortcuts must agree with the plain way: a regular expression over the decoded text.
func FuzzQuery(f *testing.F) {
	for _, seed := range [][3]string{
		{`a\|b`, "status>=500", "B"}, {`say "x"\\`, "msg=x", `SAY "X"\`}, {"é+t|\x1b", "limits_hit!=disk", "ÉT"},
		{`\b[45]\d+\.\d{2}$`, "status!=200", "x 404.25"}, {`(ab){2,}c?`, "duration_ms<1h", "abab"}, {`\x{9b}2j`, "level>debug", "\u009b2J"}, {`^$`, "time>30m", `,"status":1}}`},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, keyword, filter, message string) {
		line := bytes.TrimSpace(encode(&proto.LogRecord{Time: epoch, Status: 200, Message: message}))
		var stored proto.LogRecord
		must(t, json.Unmarshal(line, &stored))
		if isGap(line) {
			t.Errorf("%s passes for a gap", line)
		}
		if q, err := ParseQuery(proto.LogQuery{Filters: []string{filter}}); err == nil {
			plain := bytes.TrimSpace(encode(&proto.LogRecord{Time: epoch, Status: 200}))
			if string(q.filters[0].key) != `"msg":` && q.matches(line) != q.matches(plain) {
				t.Errorf("the message of %s sways the filter %q", line, filter)
			}
		}
		// The Kelvin sign and the long s are cases of k and s to a regular expression, and not to appendFolded.
		if q, err := ParseQuery(proto.LogQuery{Keywords: []string{keyword}}); err == nil && !strings.ContainsAny(message, "\u212a\u017f") {
			pattern := q.keywords[0].pattern
			if got, want := q.matches(line), pattern.MatchString("200") || message != "" && pattern.MatchString(stored.Message); got != want {
				t.Errorf("%q on %s: got %v, want %v", keyword, line, got, want)
			}
		}
	})
}

// cpuTime tells the cost of a search from the load of the machine.
func cpuTime(b *testing.B) time.Duration {
	b.Helper()
	var use syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &use))
	return time.Duration(use.Utime.Nano() + use.Stime.Nano())
}

// BenchmarkSearch searches a million lines. "read" only reads the same files, as a floor.
func BenchmarkSearch(b *testing.B) {
	const lines = 1_000_000
	dir := b.TempDir()
	a := open(b, dir, Budget{Sandbox: 512 << 20, Total: 1 << 30})
	for i := range lines {
		record := sampleRecords()[i%2*2]
		if i%10_000 == 0 {
			record = sampleRecords()[1]
		}
		record.Time, record.Boot, record.Seq = epoch.Add(time.Duration(i)*time.Millisecond+1), "20200301T140000.000000000", int64(i+1)
		record.RunID, record.RequestID = "run-5f0c9a1e77b3d204", fmt.Sprintf("req-%016x", i)
		must(b, a.Append("box", &record))
	}
	b.Run("read", func(b *testing.B) {
		files, _ := filepath.Glob(filepath.Join(dir, "box", "*"))
		b.SetBytes(a.Size())
		for b.Loop() {
			for _, file := range files {
				_, err := os.ReadFile(file)
				must(b, err)
			}
		}
	})
	for _, c := range []struct {
		name  string
		query proto.LogQuery
		want  int
	}{
		{"keyword", proto.LogQuery{Keywords: []string{"BROKE"}}, 100},
		{"either", proto.LogQuery{Keywords: []string{`panic|bro.e\|traceback`}}, 100},
		{"filter", proto.LogQuery{Filters: []string{"status>=500"}}, 100},
		{"context", proto.LogQuery{Keywords: []string{"broke"}, Filters: []string{"level=ERROR"}, Context: 2}, 498},
		{"everything", proto.LogQuery{}, lines},
		{"tail", proto.LogQuery{Last: 10}, 10},
		{"no-literal", proto.LogQuery{Keywords: []string{`\b[4-6]\d\d\b`}}, 100},
		{"no-shortcut", proto.LogQuery{Keywords: []string{`\W\W\W\W\W\W`}}, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			q, err := ParseQuery(c.query)
			must(b, err)
			before := cpuTime(b)
			defer func() { b.ReportMetric((cpuTime(b)-before).Seconds()/float64(b.N), "cpu-s/op") }()
			for b.Loop() {
				found := 0
				must(b, a.Search(context.Background(), "box", q, sinkFunc(func(Hit) error { found++; return nil })))
				if found != c.want {
					b.Fatalf("found %d lines, want %d", found, c.want)
				}
			}
		})
	}
}
