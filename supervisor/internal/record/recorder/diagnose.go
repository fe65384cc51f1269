package recorder

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
)

// How much of the record a diagnosis reads. None of it grows with the record.
const (
	eventsRead = 500
	// callsBefore are read before each moment of interest and before the present, and callsAround at and after each.
	callsBefore = 200
	callsAround = 50
	samplesRead = 300
	consoleRead = 500
	resultsRead = 50
)

// margin is how far from a moment a record still counts as being at it.
const margin = 2 * time.Second

// Diagnose gathers the evidence about a sandbox and explains it. It changes nothing.
func (r *Recorder) Diagnose(ctx context.Context, id string, q proto.DiagnoseQuery) (proto.Diagnosis, error) {
	r.catchUp(ctx, id)
	box, err := r.sandboxes.Status(id)
	if err != nil {
		return proto.Diagnosis{}, err
	}
	live := r.find(id)
	if live != nil {
		r.sampleNow(live)
	}
	r.flushSamples()

	g := gathering{Recorder: r, id: id, record: diagnose.Record{Sandbox: box, Now: time.Now(), At: q.At}}
	g.events(ctx, time.Time{})
	if !q.At.IsZero() {
		from, to := g.record.Asked()
		g.events(ctx, to.Add(time.Minute))
		g.calls(ctx, from)
		g.calls(ctx, to)
	} else {
		g.calls(ctx, g.record.Now)
	}
	g.record.Events = append(g.record.Events, r.timeline.unstored(id)...)
	g.tidy()
	for _, moment := range diagnose.Moments(&g.record) {
		g.calls(ctx, moment)
		g.surroundings(ctx, moment)
	}
	if live != nil && !live.meter.current().Time.IsZero() {
		g.record.Samples = append(g.record.Samples, live.meter.current())
	}
	g.tidy()
	if g.err != nil {
		return proto.Diagnosis{}, g.err
	}
	return diagnose.Diagnose(&g.record), nil
}

// A gathering reads parts of one sandbox's record, which may overlap, and keeps the first error.
type gathering struct {
	*Recorder
	id     string
	record diagnose.Record
	err    error
}

func (g *gathering) events(ctx context.Context, until time.Time) {
	events, err := g.db.Events(ctx, g.id, proto.TimelineQuery{Until: until, Last: eventsRead})
	g.record.Events, g.err = append(g.record.Events, events...), cmp.Or(g.err, err)
}

// calls reads those that came before a moment, those under way at it, however long ago they began, and those just after.
func (g *gathering) calls(ctx context.Context, at time.Time) {
	spec, err := g.sandboxes.Spec(g.id)
	g.err = cmp.Or(g.err, err)
	for _, q := range []proto.TimelineQuery{
		{Until: at, Last: callsBefore},
		{Since: at.Add(-margin), Until: at.Add(margin), Last: callsAround},
		{Since: at.Add(margin), Until: at.Add(time.Minute), Last: callsAround},
	} {
		calls, err := g.history.Evidence(ctx, g.id, spec.Env, q)
		for _, call := range calls {
			g.record.Calls = append(g.record.Calls, abridged(call))
		}
		g.err = cmp.Or(g.err, err)
	}
}

// abridged drops what a diagnosis does not read, so that it takes little memory whatever the calls held.
func abridged(call proto.Call) proto.Call {
	const outputRead, requestRead = 2 << 10, 16 << 10
	if call.Response = ""; len(call.Request) > requestRead {
		call.Request = nil
	}
	if call.Result != nil {
		result := *call.Result
		for _, output := range []*string{&result.Stdout, &result.Stderr, &result.StdoutTail, &result.StderrTail} {
			*output = strings.Clone((*output)[max(len(*output)-outputRead, 0):])
		}
		call.Result = &result
	}
	return call
}

func (g *gathering) surroundings(ctx context.Context, at time.Time) {
	samples, err := g.db.Samples(ctx, g.id, proto.TimelineQuery{Until: at.Add(time.Minute), Last: samplesRead})
	g.record.Samples, g.err = append(g.record.Samples, samples...), cmp.Or(g.err, err)
	lines, err := g.archive.Records(ctx, g.id, proto.LogQuery{
		Logs: []string{string(proto.LogConsole)}, Since: at.Add(-10 * time.Second), Until: at.Add(time.Second),
	}, consoleRead)
	g.record.Console, g.err = append(g.record.Console, lines...), cmp.Or(g.err, err)
	lines, err = g.archive.Records(ctx, g.id, proto.LogQuery{
		Logs: []string{string(proto.LogCommand)}, Filters: []string{"limits_hit!="}, Since: at.Add(-margin), Until: at.Add(margin),
	}, resultsRead)
	g.record.LimitResults, g.err = append(g.record.LimitResults, lines...), cmp.Or(g.err, err)
}

// tidy puts each list in order of time, with nothing twice.
func (g *gathering) tidy() {
	r := &g.record
	slices.SortStableFunc(r.Events, func(a, b proto.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq)) })
	r.Events = slices.CompactFunc(r.Events, func(a, b proto.Event) bool { return a.Seq == b.Seq && a.Seq != 0 })
	slices.SortStableFunc(r.Calls, func(a, b proto.Call) int { return cmp.Compare(a.Seq, b.Seq) })
	r.Calls = slices.CompactFunc(r.Calls, func(a, b proto.Call) bool { return a.Seq == b.Seq })
	slices.SortStableFunc(r.Samples, func(a, b proto.Sample) int { return a.Time.Compare(b.Time) })
	r.Samples = slices.CompactFunc(r.Samples, func(a, b proto.Sample) bool { return a.Time.Equal(b.Time) })
	for _, lines := range []*[]proto.LogRecord{&r.Console, &r.LimitResults} {
		slices.SortStableFunc(*lines, func(a, b proto.LogRecord) int { return a.Time.Compare(b.Time) })
	}
	r.LimitResults = slices.CompactFunc(r.LimitResults, func(a, b proto.LogRecord) bool { return a.Boot == b.Boot && a.Seq == b.Seq })
}
