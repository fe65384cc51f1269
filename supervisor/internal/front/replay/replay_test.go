package replay

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const sample = `{"bulkhead_history":1,"spec":{"name":"box","image":"img","env":{"KEY":"***"},"mounts":[{"source":"/a","target":"/b"}]}}
{"seq":1,"time":"2026-03-01T10:00:00Z","route":"create_sandbox"}
{"seq":2,"time":"2026-03-01T10:01:00Z","route":"exec","kind":"exec","command_id":"a","request":{"id":"a","script":"echo é"}}
{"seq":3,"time":"2026-03-01T10:02:00Z","route":"exec","kind":"exec","command_id":"a","request":{"id":"a","script":"echo é"}}
{"seq":4,"time":"2026-03-01T10:03:00Z","route":"read_file","request_id":"req-4"}
{"seq":5,"time":"2026-03-01T10:04:00Z","route":"write_file","path":"/x?path=f","upload":{"size_bytes":2,"kept":true,"data":"aGk="}}
{"seq":6,"time":"2026-03-01T10:05:00Z","route":"write_file","path":"/x?path=g","upload":{"size_bytes":99999999}}
{"seq":7,"time":"2026-03-01T10:06:00Z","route":"exec","kind":"exec","request":{"argv":["x"]},"error":{"code":"sandbox_paused"}}
{"seq":8,"time":"2026-03-01T10:07:00Z","route":"exec_stream","kind":"exec","request":{"id":"t","terminal":{}},"upload":{"size_bytes":5}}
{"seq":9,"time":"2026-03-01T10:08:00Z","route":"kill_command","command_id":"t","request":{}}
{"seq":12,"time":"2026-03-01T10:09:00Z","route":"teleport"}
`

func planOf(t *testing.T, text string, q proto.ReplayQuery) *plan {
	t.Helper()
	export, err := Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	p, err := newPlan(export, q, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAPlanNamesWhatItCannotReplay(t *testing.T) {
	p := planOf(t, sample, proto.ReplayQuery{})
	var got []string
	for _, s := range p.steps {
		got = append(got, fmt.Sprintf("%d %s %s", s.report.Seq, s.report.Verdict, s.report.Detail))
	}
	want := []string{
		"2 planned ",
		"3 skipped it repeats step 2, and ran nothing",
		"5 planned ",
		"6 skipped the 95.37 MiB that it sent were too much to keep",
		"7 skipped it was refused at the time (sandbox_paused)",
		"8 skipped what is typed at a terminal is not recorded",
		"9 skipped the command that it was meant for is not replayed",
		`12 skipped this release does not know the route "teleport"`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	warnings := strings.Join(p.warnings, "\n")
	for _, want := range []string{"--with-mounts", "2 calls are not in this history", "hides the values of KEY"} {
		if !strings.Contains(warnings, want) {
			t.Errorf("no %q in %s", want, warnings)
		}
	}
	if !strings.HasPrefix(p.spec.Name, "box-replay-") || len(p.spec.Mounts)+len(p.spec.Env) > 0 {
		t.Errorf("got %+v", p.spec)
	}
	if asked := planOf(t, sample, proto.ReplayQuery{WithMounts: true, Into: "copy"}).spec; asked.Name != "copy" || len(asked.Mounts) != 1 {
		t.Errorf("got %+v", asked)
	}
}

func TestUntil(t *testing.T) {
	for limit, want := range map[string]int{"1": 0, "5": 3, "a": 1, "req-4": 2, "2026-03-01T10:05:30Z": 4, "999": 8} {
		if got := len(planOf(t, sample, proto.ReplayQuery{Until: limit}).steps); got != want {
			t.Errorf("until %s: %d steps, want %d", limit, got, want)
		}
	}
	if _, err := until(nil, "cmd-absent", time.Now()); !errors.Is(err, proto.CodeInvalidRequest) {
		t.Errorf("got %v", err)
	}
}

func TestACommandThatRunsPastTheLastStepIsNotWaitedFor(t *testing.T) {
	text := strings.Replace(sample, `"seq":2,`, `"seq":2,"duration_ms":90000,"result":{"outcome":"canceled"},"summary":"harmless",`, 1)
	for limit, waited := range map[string]bool{"2": false, "3": true, "": true} {
		if first := planOf(t, text, proto.ReplayQuery{Until: limit}).steps[0]; (first.call.Result != nil) != waited || first.report.Summary != "echo é" {
			t.Errorf("until %q: got %+v, %+v", limit, first.report, first.call.Result)
		}
	}
}

func TestAnExportIsReadAsEditorsSaveIt(t *testing.T) {
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		return text
	}
	want, _ := Read(strings.NewReader(sample))
	for name, text := range map[string]string{
		"CRLF":               windows,
		"UTF-8 with a BOM":   "\uFEFF" + windows,
		"UTF-16 LE":          utf16(unicode.LittleEndian),
		"UTF-16 BE":          utf16(unicode.BigEndian),
		"no last newline":    strings.TrimSpace(sample),
		"blank lines":        strings.ReplaceAll(windows, "\n", "\n\r\n"),
		"times with a space": strings.ReplaceAll(sample, "T10:", " 10:"),
		"times with no zone": strings.NewReplacer("T10:", " 10:", `Z"`, `"`).Replace(sample),
		"one array":          "[" + strings.ReplaceAll(strings.TrimSpace(sample), "\n", ",\n") + "]\n",
		"an array of calls":  strings.Replace(strings.ReplaceAll(strings.TrimSpace(sample), "\n", ",\n"), ",\n", "\n [", 1) + "]",
		"a call, spread out": strings.ReplaceAll(sample, `{"seq"`, "{\n  \"seq\""),
	} {
		got, err := Read(strings.NewReader(text))
		if err != nil || !cmp.Equal(got, want, cmp.Comparer(func(a, b *proto.Error) bool { return (a == nil) == (b == nil) })) {
			t.Errorf("%s: %v", name, err)
		} else if request := string(got.Calls[1].Request); !strings.Contains(request, "echo é") {
			t.Errorf("%s: the first command is %s", name, request)
		}
	}
}

func TestABadExportIsRefusedWithThePlace(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "ends too early",
		`[{"seq":1}]`:            "its header",
		`{"seq":1}`:              "does not start with bulkhead_history",
		`{"bulkhead_history":2}`: "newer release",
		sample[:len(sample)-9]:   "entry 10 after the header: the file ends too early",
		"[" + strings.ReplaceAll(strings.TrimSpace(sample), "\n", ","): "entry 11 after the header: the file ends too early",
		strings.Replace(sample, "2026-03-01T10:01:00Z", "10:01", 1):    `entry 2 after the header: "10:01" is not a time`,
		sample + sample:                                    "entry 11 after the header",
		strings.ReplaceAll(sample, "é", "\xe9"):            "not UTF-8",
		"\uFEFF" + strings.ReplaceAll(sample, "é", "\xe9"): "not UTF-8",
	} {
		if _, err := Read(strings.NewReader(text)); !errors.Is(err, proto.CodeInvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func TestCompareResults(t *testing.T) {
	ran := func(code int, head, tail string, total int64) *proto.Result {
		return &proto.Result{Outcome: proto.OutcomeExited, ExitCode: &code, Stdout: head, StdoutTail: tail, StdoutBytes: total}
	}
	for _, c := range []struct {
		was, now *proto.Result
		want     string
	}{
		{ran(0, "a\nb\n", "", 4), ran(0, "a\nb\n", "", 4), ""},
		{ran(0, "a\nb\n", "", 4), ran(1, "a\nb\n", "", 4), "it exited 1, and in the record it exited 0"},
		{ran(0, "a\nb\n", "", 4), ran(0, "a\nc\n", "", 4), `line 2 of stdout is "c\n", and in the record "b\n"`},
		{ran(0, "a\nb\n", "", 4), ran(0, "a\n", "", 2), `line 2 of stdout is missing, and in the record "b\n"`},
		{ran(0, "ab", "yz", 9), ran(0, "abcdefxyz", "", 9), ""},
		{ran(0, "ab", "yz", 9), ran(0, "abcdefxyZ", "", 9), "stdout differs near its end"},
		{ran(0, "ab", "yz", 9), ran(0, "abcdeffxyz", "", 10), "stdout has 10 bytes, and in the record 9"},
		{ran(0, "a\uFFFD\uFFFDb", "", 4), ran(0, "a\xff\xfeb", "", 4), ""},
		{ran(0, "a", "\uFFFDz", 6), ran(0, "aééz", "", 6), ""},
		{&proto.Result{Outcome: proto.OutcomeLost}, ran(0, "", "", 0), "it exited 0, and in the record it was lost"},
		{&proto.Result{Outcome: proto.OutcomeTimedOut, Stdout: "1"}, &proto.Result{Outcome: proto.OutcomeTimedOut, Stdout: "12"}, ""},
	} {
		if got := (comparison{}).results(c.was, c.now); got != c.want {
			t.Errorf("%q against %q: got %q, want %q", c.now.Stdout, c.was.Stdout, got, c.want)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(sample, "5")
	f.Add(sample+`{"seq":13,"route":"exec","request":{},"result":{"outcome":"exited","stdout":"YQ==","stdout_tail":"/w==","encoding":"base64"}}`, "")
	f.Fuzz(func(t *testing.T, text, limit string) {
		export, err := Read(strings.NewReader(text))
		var p *plan
		if err == nil {
			p, err = newPlan(export, proto.ReplayQuery{Until: limit}, time.Unix(1e9, 0))
		}
		if err != nil {
			if !errors.Is(err, proto.CodeInvalidRequest) {
				t.Errorf("%v has no code", err)
			}
			return
		}
		if len(p.spec.Mounts) > 0 {
			t.Error("host paths are mounted unasked")
		}
		for _, s := range p.steps {
			if runs := s.command != nil || s.act != nil; runs != (s.report.Verdict == proto.VerdictPlanned) || allowance(s.call) <= 0 {
				t.Errorf("step %+v", s.report)
			}
			if s.call.Result != nil {
				p.results(s.call.Result, &proto.Result{Outcome: proto.OutcomeExited, ExitCode: new(0), Stdout: limit})
			}
		}
	})
}
