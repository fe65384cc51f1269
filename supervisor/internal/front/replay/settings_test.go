package replay

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const revised = `{"bulkhead_history":1,"spec":{"name":"box","image":"new","limits":{"memory_bytes":3},"allow":["b.test"]},"revisions":[
 {"at":"2026-03-01T10:00:01Z","image":"old","limits":{"memory_bytes":1},"allow":["a.test"]},
 {"at":"2026-03-01T10:02:01Z","image":"old","limits":{"memory_bytes":2}},
 {"at":"2026-03-01T10:05:01Z","image":"new","operation":"op-2","limits":{"memory_bytes":3}}]}
{"seq":1,"time":"2026-03-01T10:01:00Z","route":"exec","kind":"exec","request":{"script":"a"}}
{"seq":2,"time":"2026-03-01T10:02:00Z","route":"update_sandbox","kind":"lifecycle","request":{"limits":{"memory_bytes":2}}}
{"seq":3,"time":"2026-03-01T10:03:00Z","route":"exec","kind":"exec","request":{"script":"b"}}
{"seq":4,"time":"2026-03-01T10:04:00Z","route":"rebuild_sandbox","kind":"lifecycle","request":{},"error":{"code":"pull_failed"}}
{"seq":5,"time":"2026-03-01T10:05:00Z","route":"rebuild_sandbox","kind":"lifecycle","request":{},"response":"{\"id\":\"op-2\"}"}
{"seq":6,"time":"2026-03-01T10:06:00Z","route":"exec","kind":"exec","request":{"script":"c"}}
`

func TestEachStepHasTheSettingsOfItsTime(t *testing.T) {
	describe := func(text string) []string {
		p := planOf(t, text, proto.ReplayQuery{})
		lines := []string{fmt.Sprint(p.spec.Image, " ", p.spec.Limits.Memory, p.spec.Allow)}
		for _, s := range p.steps {
			line := string(s.report.Verdict)
			if s.limits != nil {
				line += fmt.Sprint(" with ", s.limits.Memory)
			}
			if s.replaces != nil {
				line += " on " + s.replaces.Image
			}
			lines = append(lines, line)
		}
		return lines
	}
	for text, want := range map[string][]string{
		revised: {"old 1 [a.test]", "planned with 1", "planned", "planned with 2", "skipped", "planned on new", "planned with 3"},
		// The first release wrote no revisions.
		strings.Replace(revised, `"revisions"`, `"unknown"`, 1): {"new 3 [b.test]", "planned", "skipped", "planned", "skipped", "skipped", "planned"},
	} {
		if diff := cmp.Diff(want, describe(text)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestStepsBeforeTheOldestRevisionAreWarnedOf(t *testing.T) {
	ended := strings.Replace(revised, `"seq":1,`, `"seq":1,"result":{"outcome":"exited"},`, 1)
	for text, want := range map[string]int{ended: 0, strings.Replace(ended, "10:00:01", "10:01:30", 1): 1} {
		if got := planOf(t, text, proto.ReplayQuery{}).warnings; len(got) != want {
			t.Errorf("got %q, want %d warnings", got, want)
		}
	}
}

func TestComparisons(t *testing.T) {
	ran := func(code int, head, tail string, total int64) *proto.Result {
		return &proto.Result{Outcome: proto.OutcomeExited, ExitCode: &code, Stdout: head, StdoutTail: tail, StdoutBytes: total}
	}
	timings, status := proto.ReplayQuery{Ignore: []string{`in [0-9.]+s$`}}, proto.ReplayQuery{Compare: proto.CompareStatus}
	for i, c := range []struct {
		q        proto.ReplayQuery
		was, now *proto.Result
		same     bool
	}{
		{timings, ran(0, "ok in 9.5s\nend\n", "", 15), ran(0, "ok in 10.25s\nend\n", "", 17), true},
		{timings, ran(0, "ok in 9.5s\n", "", 11), ran(0, "no in 9.5s\n", "", 11), false},
		{timings, ran(0, "a in 1s\nb in 2", "3s\nz in 4s\n", 99), ran(0, "a in 11s\nb in 22s\nc in 33s\nz in 44s\n", "", 36), true},
		{timings, ran(0, "a in 1s\nb in 2", "3s\nz in 4s\n", 99), ran(0, "a in 11s\nb in 22s\nc in 33s\ny in 44s\n", "", 36), false},
		{status, ran(0, "a", "", 1), ran(0, "bc", "", 2), true},
		{status, ran(0, "a", "", 1), ran(1, "a", "", 1), false},
	} {
		if got := planOf(t, revised, c.q).results(c.was, c.now); (got == "") != c.same {
			t.Errorf("case %d: got %q", i, got)
		}
	}
	for _, q := range []proto.ReplayQuery{{Compare: "mood"}, {Ignore: []string{"("}}} {
		if _, err := newPlan(&Export{}, q, time.Now()); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("%+v: got %v", q, err)
		}
	}
}
