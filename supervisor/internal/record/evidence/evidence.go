// Package evidence reads what package diagnose needs from a sandbox's record, and keeps each
// sandbox's verdict in the store, so that a status or a report costs one row for each sandbox.
package evidence

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/logs"
)

// Sandboxes is what a Reader needs of the sandbox manager.
type Sandboxes interface {
	Status(ref string) (proto.Sandbox, error)
	Spec(ref string) (proto.Spec, error)
	All(ctx context.Context, labels []string, since time.Time) iter.Seq2[[]proto.Sandbox, error]
}

// Recorder has the parts of the record that are not in the store yet.
type Recorder interface {
	// Collect stores the latest log lines and samples of a sandbox. It returns the present sample, which is zero if there is none.
	Collect(ctx context.Context, id string) proto.Sample
	// FlushSamples stores the samples that have been taken of all sandboxes.
	FlushSamples()
	// UnstoredEvents returns the events that wait for free space on the disk.
	UnstoredEvents(id string) []proto.Event
}

// A Reader answers questions about why sandboxes failed. It changes no sandbox.
type Reader struct {
	Store     *store.Store
	Logs      *logs.Archive
	History   *history.History
	Sandboxes Sandboxes
	Recorder  Recorder
	Log       *slog.Logger
}

// Diagnose explains a sandbox's incidents.
func (r *Reader) Diagnose(ctx context.Context, id string, q proto.DiagnoseQuery) (proto.Diagnosis, error) {
	diagnosis, _, err := r.diagnose(ctx, id, q)
	return diagnosis, err
}

// diagnose also returns what it read.
func (r *Reader) diagnose(ctx context.Context, id string, q proto.DiagnoseQuery) (proto.Diagnosis, *gathering, error) {
	present := r.Recorder.Collect(ctx, id)
	box, err := r.Sandboxes.Status(id)
	if err != nil {
		return proto.Diagnosis{}, nil, err
	}
	verdicts, err := r.Verdicts(ctx, []proto.Sandbox{box})
	if err != nil {
		return proto.Diagnosis{}, nil, err
	}
	g := r.gatherForVerdict(ctx, box)
	if g.record.At = q.At; q.At.IsZero() {
		g.calls(ctx, g.record.Now)
	} else {
		from, to := g.record.Asked()
		g.events(ctx, to.Add(time.Minute))
		g.calls(ctx, from)
		g.calls(ctx, to)
	}
	g.sort()
	for _, moment := range diagnose.Moments(&g.record) {
		g.calls(ctx, moment)
		g.samplesAndLogs(ctx, moment)
	}
	if !present.Time.IsZero() {
		g.record.Samples = append(g.record.Samples, present)
	}
	g.sort()
	if g.err != nil {
		return proto.Diagnosis{}, nil, g.err
	}
	diagnosis := diagnose.Diagnose(&g.record)
	diagnosis.Fault, diagnosis.Cause = verdicts[0].Fault, verdicts[0].Cause
	return diagnosis, g, nil
}
