package evidence

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
)

// How much of the record is read. None of it grows with the record.
const (
	// eventsRead are read of each of the eventGroups.
	eventsRead = 500
	// failuresRead are read of each way in which a call can fail.
	failuresRead = 20
	// callsBefore are read before each moment of interest, and callsAround at and after each.
	callsBefore = 200
	callsAround = 50
	samplesRead = 300
	consoleRead = 500
	resultsRead = 50
)

// margin is how far from a moment a record still counts as being at it.
const margin = 2 * time.Second

// eventGroups are read apart, so that a workload's flood of reports cannot hide that its sandbox was killed.
var eventGroups = [][]string{
	{string(proto.EventStateChanged), string(proto.EventPreempted), string(proto.EventRecovered), "operation"},
	{string(proto.EventHealthChanged), "pressure"},
	{string(proto.EventLimitHit)},
	{string(proto.EventNetworkDenied)},
}

// A gathering reads parts of one sandbox's record, which may overlap, and keeps the first error.
type gathering struct {
	*Reader
	id string
	// env has the values to mask in the calls.
	env    map[string]string
	record diagnose.Record
	err    error
}

// gatherForVerdict reads what [diagnose.Judge] needs. A diagnosis starts from the same, so the two agree.
func (r *Reader) gatherForVerdict(ctx context.Context, box proto.Sandbox) *gathering {
	spec, _ := r.Sandboxes.Spec(box.ID) // this fails only for a sandbox whose calls are gone too
	g := &gathering{Reader: r, id: box.ID, env: spec.Env, record: diagnose.Record{Sandbox: box, Now: time.Now()}}
	g.events(ctx, time.Time{})
	g.record.Events = append(g.record.Events, r.Recorder.UnstoredEvents(box.ID)...)
	g.addCalls(r.History.Failures(ctx, box.ID, g.env, failuresRead))
	g.sort()
	for _, moment := range diagnose.VerdictMoments(&g.record) {
		g.calls(ctx, moment)
	}
	g.sort()
	return g
}

func (g *gathering) events(ctx context.Context, until time.Time) {
	var since time.Time
	if pool := g.record.Sandbox.Pool; pool != nil {
		since = pool.TakenAt // What came before was no part of its caller's work.
	}
	for _, kinds := range eventGroups {
		events, err := g.Store.Events(ctx, g.id, proto.TimelineQuery{Kinds: kinds, Since: since, Until: until, Last: eventsRead})
		g.record.Events, g.err = append(g.record.Events, events...), cmp.Or(g.err, err)
	}
}

// calls reads those that came before a moment, those under way at it, however long ago they began, and those just after.
func (g *gathering) calls(ctx context.Context, at time.Time) {
	for _, q := range []proto.TimelineQuery{
		{Until: at, Last: callsBefore},
		{Since: at.Add(-margin), Until: at.Add(margin), Last: callsAround},
		{Since: at.Add(margin), Until: at.Add(time.Minute), Last: callsAround},
	} {
		g.addCalls(g.History.Evidence(ctx, g.id, g.env, q))
	}
}

func (g *gathering) addCalls(calls []proto.Call, err error) {
	for _, call := range calls {
		g.record.Calls = append(g.record.Calls, abridged(call))
	}
	g.err = cmp.Or(g.err, err)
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

func (g *gathering) samplesAndLogs(ctx context.Context, at time.Time) {
	samples, err := g.Store.Samples(ctx, g.id, proto.TimelineQuery{Until: at.Add(time.Minute), Last: samplesRead})
	g.record.Samples, g.err = append(g.record.Samples, samples...), cmp.Or(g.err, err)
	lines, err := g.Logs.Records(ctx, g.id, proto.LogQuery{
		Logs: []string{string(proto.LogConsole)}, Since: at.Add(-10 * time.Second), Until: at.Add(time.Second),
	}, consoleRead)
	g.record.Console, g.err = append(g.record.Console, lines...), cmp.Or(g.err, err)
	lines, err = g.Logs.Records(ctx, g.id, proto.LogQuery{
		Logs: []string{string(proto.LogCommand)}, Filters: []string{"limits_hit!="}, Since: at.Add(-margin), Until: at.Add(margin),
	}, resultsRead)
	g.record.LimitResults, g.err = append(g.record.LimitResults, lines...), cmp.Or(g.err, err)
}

// sort puts each list in order of time, with nothing twice.
func (g *gathering) sort() {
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
