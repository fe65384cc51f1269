package page

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report"
)

var start = time.Date(2026, 3, 1, 22, 0, 0, 0, time.UTC)

func TestAViewOfALongHistoryKeepsItsPeakAndItsFailure(t *testing.T) {
	const length = 3000
	d := &report.Detail{Sandbox: proto.Sandbox{CreatedAt: start}, Now: start.Add(length * time.Second)}
	for i := range length {
		at := start.Add(time.Duration(i) * time.Second)
		d.Timeline.Samples = append(d.Timeline.Samples, proto.Sample{Time: at, Memory: 1 << 20, MemoryLimit: 64 << 20})
		d.Timeline.Commands = append(d.Timeline.Commands, diagnose.Span{Text: "true", Start: at, End: d.Now, Fault: proto.FaultNone})
	}
	d.Timeline.Samples[77].Memory, d.Timeline.Commands[77].Fault = 63<<20, proto.FaultWorkload

	v := BriefView(d)
	if memory := v.Charts[0]; memory.Peak != "63 MiB" || memory.Limit != "64 MiB" || memory.LimitPath == "" || strings.Count(memory.Line, " ") > 2*briefDetail.points {
		t.Errorf("the chart is %+v", memory)
	}
	if len(v.Entries)+v.LeftOut != length || len(v.Entries) != briefDetail.entries || v.Entries[0].Fault != proto.FaultWorkload {
		t.Errorf("%d entries are shown and %d left out, and the first is %+v", len(v.Entries), v.LeftOut, v.Entries[0])
	}
	if slices.ContainsFunc(v.Entries, func(e entry) bool { return e.Y >= v.CommandsHeight }) || v.CommandsHeight > 100 {
		t.Errorf("the commands do not fit a lane of %d pixels", v.CommandsHeight)
	}
}

func TestTheAxisOfALongLifeLeadsUpToItsFinding(t *testing.T) {
	at := start.Add(2 * day)
	d := &report.Detail{Sandbox: proto.Sandbox{CreatedAt: start}, Now: start.Add(7 * day), Diagnosis: proto.Diagnosis{Findings: []proto.Finding{{At: at}}}}
	if x := periodOf(d).x(at); x < 70 || x > 80 {
		t.Errorf("the finding is at %s", x)
	}
}

func TestIdleTimeIsListedAndNotDrawn(t *testing.T) {
	d := &report.Detail{Sandbox: proto.Sandbox{CreatedAt: start}, Now: start.Add(time.Hour), Timeline: diagnose.Timeline{
		Commands: []diagnose.Span{{Start: start, End: start.Add(time.Minute)}},
		Events:   []proto.Event{{Time: start.Add(time.Hour)}},
	}}
	if entries := BriefView(d).Entries; len(entries) != 2 || entries[0].Width < 50 || entries[1].Drawn {
		t.Errorf("got %+v", entries)
	}
}

func TestPagesWithLittleToShow(t *testing.T) {
	var out strings.Builder
	for _, rows := range [][]proto.ReportRow{nil, {{Name: "box", Fault: proto.FaultNone, CreatedAt: start}}} {
		r := report.Build(rows, start)
		if err := WriteReport(&out, proto.ReportQuery{}, &r, []*View{nil}); err != nil {
			t.Fatal(err)
		}
	}
	if err := WriteSandbox(&out, &report.Detail{Sandbox: proto.Sandbox{CreatedAt: start}, Now: start}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"No sandbox matches.", "1 sandbox,", "No incident is on record", "no samples"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no page says %q", want)
		}
	}
	for _, mistake := range []string{"NaN", "Inf%", "ZgotmplZ"} {
		if strings.Contains(out.String(), mistake) {
			t.Errorf("a page has %s", mistake)
		}
	}
}
