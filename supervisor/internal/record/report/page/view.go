package page

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report"
)

// A size bounds a view, whatever its sandbox's history.
type size struct{ findings, entries, points int }

var (
	fullDetail  = size{findings: 10, entries: 400, points: 600}
	briefDetail = size{findings: 3, entries: 60, points: 150}
)

// A View is one sandbox, laid out: its findings, and its use, commands and events on one time axis.
type View struct {
	Sandbox   proto.Sandbox
	Diagnosis proto.Diagnosis
	Labels    []string
	Now       time.Time
	Axis      axis
	Charts    []chart
	// Markers show the findings across all charts.
	Markers []marker
	// Entries are the commands and events in order of time. LeftOut counts those that were read and did not fit.
	Entries []entry
	LeftOut int
	// CommandsHeight is that of the lane of commands, in pixels.
	CommandsHeight int
}

type marker struct {
	X     percent
	Fault proto.Fault
}

// An entry is a command or an event.
type entry struct {
	IsCommand  bool
	Time, end  time.Time
	Text, Note string
	Fault      proto.Fault
	// Drawn is false for an event in the idle time before or after the axis.
	Drawn    bool
	X, Width percent
	// Y is a command's offset in its lane, in pixels.
	Y int
}

// BriefView is the view of a sandbox for a report's page.
func BriefView(detail *report.Detail) *View { return newView(detail, briefDetail) }

func newView(d *report.Detail, most size) *View {
	period := periodOf(d)
	v := &View{Sandbox: d.Sandbox, Diagnosis: d.Diagnosis, Labels: report.LabelPairs(d.Sandbox.Spec.Labels), Now: d.Now, Axis: busyPart(d, period)}
	v.Diagnosis.Samples, v.Diagnosis.Findings = nil, d.Diagnosis.Findings[:min(len(d.Diagnosis.Findings), most.findings)]
	v.Charts = newCharts(&d.Sandbox, d.Timeline.Samples, v.Axis, most.points)
	focus := v.Axis.To
	for _, finding := range slices.Backward(v.Diagnosis.Findings) {
		if finding.Fault != proto.FaultNone && v.Axis.overlaps(finding.At, finding.At) {
			v.Markers, focus = append(v.Markers, marker{v.Axis.x(finding.At), finding.Fault}), finding.At
		}
	}
	entries := entriesOf(&d.Timeline, period, v.Axis)
	// Commands that failed are kept first, and then what is nearest to the first finding.
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(report.Severity(b.Fault)-report.Severity(a.Fault), cmp.Compare(a.Time.Sub(focus).Abs(), b.Time.Sub(focus).Abs()))
	})
	v.Entries = slices.Clone(entries[:min(len(entries), most.entries)])
	v.LeftOut = len(entries) - len(v.Entries)
	slices.SortStableFunc(v.Entries, func(a, b entry) int { return a.Time.Compare(b.Time) })
	v.CommandsHeight = stackCommands(v.Entries)
	return v
}

// periodOf spans the sandbox's life. Of a long life it spans the part that leads up to the first finding,
// and for a time that was asked about, the minutes around that.
func periodOf(d *report.Detail) axis {
	const longest, aroundAsked = 4 * time.Hour, 10 * time.Minute
	life := axis{d.Sandbox.CreatedAt, d.Now}
	if slices.Contains([]proto.State{proto.StateDeleted, proto.StateStopped, proto.StateFailed}, d.Sandbox.State) {
		life.To = d.Sandbox.ChangedAt
	}
	shown := life
	switch {
	case !d.Asked.IsZero() && life.overlaps(d.Asked, d.Asked):
		shown = axis{d.Asked.Add(-aroundAsked), d.Asked.Add(aroundAsked)}
	case life.To.Sub(life.From) <= longest:
	case len(d.Diagnosis.Findings) > 0:
		at := d.Diagnosis.Findings[0].At
		shown = axis{at.Add(-longest * 3 / 4), at.Add(longest / 4)}
	default:
		shown.From = life.To.Add(-longest)
	}
	shown.From = slices.MaxFunc([]time.Time{shown.From, life.From}, time.Time.Compare)
	length := max(min(shown.To.Sub(shown.From), life.To.Sub(shown.From)), time.Second)
	// The margins keep marks at either end clear of the edge.
	return axis{shown.From.Add(-length / 100), shown.From.Add(length + length/100)}
}

// busyPart cuts the idle time from both ends of a period, which could squeeze the work into a sliver.
func busyPart(d *report.Detail, period axis) axis {
	var times []time.Time
	for _, c := range d.Timeline.Commands {
		if period.overlaps(c.Start, c.End) {
			times = append(times, c.Start, c.End)
		}
	}
	// A main command works with no call, and a time that was asked about is of interest whatever ran.
	if len(times) == 0 || len(d.Sandbox.Spec.Command) > 0 || d.Sandbox.Spec.ImageCommand || !d.Asked.IsZero() {
		return period
	}
	for _, finding := range d.Diagnosis.Findings {
		if finding.Fault != proto.FaultNone && period.overlaps(finding.At, finding.At) {
			times = append(times, finding.At)
		}
	}
	first, last := slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
	margin := max(last.Sub(first)/8, 2*time.Second)
	return axis{first.Add(-min(margin, first.Sub(period.From))), last.Add(min(margin, period.To.Sub(last)))}
}

func entriesOf(timeline *diagnose.Timeline, period, over axis) []entry {
	const longestText, narrowest = 300, 0.3
	var entries []entry
	for _, c := range timeline.Commands {
		entries = append(entries, entry{IsCommand: true, Time: c.Start, end: c.End, Text: c.Text, Note: c.Ending, Fault: c.Fault})
	}
	for _, event := range timeline.Events {
		if event.Type != proto.EventOperationStarted && event.Type != proto.EventOperationSucceeded { // A change of state says the same.
			entries = append(entries, entry{Time: event.Time, end: event.Time, Text: event.Message, Note: string(event.Type), Fault: proto.FaultNone})
		}
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !period.overlaps(e.Time, e.end) })
	for i := range entries {
		e := &entries[i]
		e.Drawn = over.overlaps(e.Time, e.end)
		e.Text, e.X, e.Width = text(human.Cut(e.Text, longestText)), over.x(e.Time), max(over.x(e.end)-over.x(e.Time), narrowest)
	}
	return entries
}

// stackCommands gives each command the first line that is free at its start, and returns the height of all lines.
// When none is free it shares the last.
func stackCommands(entries []entry) (height int) {
	const mostLines, lineHeight, padding = 6, 12, 6
	var busyUntil []time.Time
	for i := range entries {
		e := &entries[i]
		if !e.IsCommand {
			continue
		}
		line := slices.IndexFunc(busyUntil, func(end time.Time) bool { return !end.After(e.Time) })
		if line < 0 {
			busyUntil = append(busyUntil, e.end)[:min(len(busyUntil)+1, mostLines)]
			line = len(busyUntil) - 1
		}
		busyUntil[line], e.Y = e.end, padding+line*lineHeight
	}
	return max(len(busyUntil), 2)*lineHeight + 2*padding
}
