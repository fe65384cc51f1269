package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report"
)

const (
	// MaxViews is the number of sandboxes whose view a report's page should hold. Each costs a diagnosis, and up to 60 KB.
	MaxViews = 30
	// firstRows are shown before the script has run. It shows as many on each page of the table.
	firstRows = 50
	// listedIncidents are the largest. The table's filter has them all.
	listedIncidents = 6
	listedWorst     = 5
)

// A fleet is what report.html shows.
type fleet struct {
	*proto.Report
	// Title names the labels that were asked for.
	Title string
	Query proto.ReportQuery
	// Axis runs from the first create to the last create, fault or delete.
	Axis axis
	// Bucket is the length of time that one bar of a lane covers.
	Bucket string
	// Lanes has the creates, and then one lane for each cause.
	Lanes         []lane
	Bands         []band
	Largest       []proto.Incident
	WorstImages   []proto.ReportImage
	WorstCommands []proto.ReportCommand
	Rows          []row
	Views         []*View
}

// A lane is a histogram over time.
type lane struct {
	proto.CauseCount
	Bars   []bar
	counts []int
	// Most is the count of its tallest bar.
	Most int
}

type bar struct {
	X, Y, Width, Height percent
	Title               string
}

// A band marks an incident across the lanes.
type band struct {
	X, Width percent
	Number   int
}

// A row is a line of the table of sandboxes.
type row struct {
	ID, Name, Image, Command, Summary, Labels string
	Fault                                     proto.Fault
	Cause                                     proto.Cause
	Incident                                  int
	Hidden                                    bool
	// Numbers are the sort keys of the time, lifetime, memory and processes, and the rest their texts.
	Numbers                string
	At, Life, Memory, PIDs string
}

func newFleet(q proto.ReportQuery, r *proto.Report, views []*View) *fleet {
	f := &fleet{Report: r, Query: q, Title: cmp.Or(strings.Join(q.Labels, ", "), "All sandboxes")}
	f.Views = slices.DeleteFunc(slices.Clone(views), func(v *View) bool { return v == nil })
	if len(r.Sandboxes) == 0 {
		return f
	}
	f.Largest = slices.SortedStableFunc(slices.Values(r.Incidents), func(a, b proto.Incident) int { return b.Sandboxes - a.Sandboxes })
	f.Largest = f.Largest[:min(len(f.Largest), listedIncidents)]
	f.WorstImages, f.WorstCommands = r.Images[:min(len(r.Images), listedWorst)], r.Commands[:min(len(r.Commands), listedWorst)]
	f.drawLanes()

	worstFirst := slices.SortedStableFunc(slices.Values(r.Sandboxes), func(a, b proto.ReportRow) int {
		return cmp.Or(report.Severity(b.Fault)-report.Severity(a.Fault), b.At.Compare(a.At))
	})
	for i := range worstFirst {
		f.Rows = append(f.Rows, newRow(&worstFirst[i], r.GeneratedAt))
		f.Rows[i].Hidden = i >= firstRows
	}
	return f
}

func (f *fleet) drawLanes() {
	const mostBuckets = 100
	f.Axis = axis{f.Sandboxes[0].CreatedAt, f.Sandboxes[0].CreatedAt}
	times := map[proto.CauseCount][]time.Time{}
	for i := range f.Sandboxes {
		box := &f.Sandboxes[i]
		key := proto.CauseCount{Fault: box.Fault, Cause: box.Cause}
		times[key], times[proto.CauseCount{}] = append(times[key], box.At), append(times[proto.CauseCount{}], box.CreatedAt)
		f.Axis.To = slices.MaxFunc([]time.Time{f.Axis.To, box.CreatedAt, box.At, box.DeletedAt}, time.Time.Compare)
	}
	step := f.Axis.step(mostBuckets)
	f.Axis, f.Bucket = axis{f.Axis.From.Truncate(step), f.Axis.To.Truncate(step).Add(step)}, human.Duration(step)
	// The causes share a scale. It is at least this, so that single faults do not look like a crowd.
	scale := 4
	for _, cause := range append([]proto.CauseCount{{Sandboxes: len(f.Sandboxes)}}, f.Causes...) {
		counts := make([]int, f.Axis.To.Sub(f.Axis.From)/step)
		for _, t := range times[proto.CauseCount{Fault: cause.Fault, Cause: cause.Cause}] {
			counts[min(max(int(t.Sub(f.Axis.From)/step), 0), len(counts)-1)]++
		}
		if f.Lanes = append(f.Lanes, lane{CauseCount: cause, counts: counts, Most: slices.Max(counts)}); cause.Cause != "" {
			scale = max(scale, slices.Max(counts))
		}
	}
	for i := range f.Lanes {
		f.Lanes[i].drawBars(f.Axis.From, step, max(scale, f.Lanes[i].Most))
	}
	for _, in := range f.Largest {
		x := f.Axis.x(in.From.Truncate(step))
		f.Bands = append(f.Bands, band{X: x, Width: f.Axis.x(in.To.Truncate(step).Add(step)) - x, Number: in.Number})
	}
}

// drawBars takes the square root of each count, so that a rare cause still shows beside an incident that struck hundreds.
func (l *lane) drawBars(from time.Time, step time.Duration, scale int) {
	const shortest, gap = 8, 0.15
	width := 100 / percent(len(l.counts))
	for i, n := range l.counts {
		if n > 0 {
			height := max(percent(100*math.Sqrt(float64(n)/float64(scale))), shortest)
			title := fmt.Sprintf("%s from %s", count(n), date(from.Add(time.Duration(i)*step)))
			l.Bars = append(l.Bars, bar{X: percent(i)*width + gap/2, Y: 100 - height, Width: width - gap, Height: height, Title: title})
		}
	}
}

func newRow(box *proto.ReportRow, now time.Time) row {
	at, life := cmp.Or(box.At, box.CreatedAt), cmp.Or(box.DeletedAt, now).Sub(box.CreatedAt)
	r := row{
		ID: box.ID, Name: box.Name, Image: text(box.Image), Command: text(box.Command), Summary: text(box.Summary),
		Labels: text(strings.Join(report.LabelPairs(box.Labels), " ")), Fault: box.Fault, Cause: box.Cause, Incident: box.Incident,
		Numbers: fmt.Sprint(at.UnixMilli(), life.Milliseconds(), box.Peak.Memory, box.Peak.PIDs),
		At:      at.UTC().Format("Jan 2 15:04:05"), Life: human.Duration(life),
	}
	if box.Peak.Memory > 0 {
		r.Memory = human.Size(box.Peak.Memory)
	}
	if box.Peak.PIDs > 0 {
		r.PIDs = strconv.FormatInt(box.Peak.PIDs, 10)
	}
	return r
}
