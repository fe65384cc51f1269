package evidence

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/report"
)

// Report sums up the sandboxes that q picks. It reads a stored verdict and a row of peaks for each, and none of its history.
func (r *Reader) Report(ctx context.Context, q proto.ReportQuery) (proto.Report, error) {
	r.Recorder.FlushSamples()
	var rows []proto.ReportRow
	for boxes, err := range r.Sandboxes.All(ctx, q.Labels, q.Since) {
		if err == nil {
			rows, err = r.appendRows(ctx, rows, slices.DeleteFunc(boxes, func(box proto.Sandbox) bool { return !report.Covers(q, &box) }))
		}
		if err != nil {
			return proto.Report{}, err
		}
	}
	return report.Build(rows, time.Now().UTC()), nil
}

func (r *Reader) appendRows(ctx context.Context, rows []proto.ReportRow, boxes []proto.Sandbox) ([]proto.ReportRow, error) {
	verdicts, err := r.Verdicts(ctx, boxes)
	if err != nil {
		return nil, err
	}
	peaks, err := r.Store.Peaks(ctx, idsOf(boxes))
	for i := range boxes {
		used := peaks[boxes[i].ID]
		rows = append(rows, report.Row(&boxes[i], verdicts[i], report.Use{Peak: used.PeakUse, DiskSize: used.DiskSize, RanOut: used.RanOut}))
	}
	return rows, err
}

// Detail returns all that a sandbox's page shows.
func (r *Reader) Detail(ctx context.Context, id string, q proto.DiagnoseQuery) (*report.Detail, error) {
	diagnosis, g, err := r.diagnose(ctx, id, q)
	if err != nil {
		return nil, err
	}
	// Thinning bounds the samples of a whole life.
	samples, err := r.Store.Samples(ctx, id, proto.TimelineQuery{})
	if err != nil {
		return nil, err
	}
	g.record.Samples = append(g.record.Samples, samples...)
	g.sort()
	return &report.Detail{Sandbox: g.record.Sandbox, Diagnosis: diagnosis, Timeline: diagnose.TimelineOf(&g.record), Asked: q.At, Now: g.record.Now}, nil
}

// Details calls use with the detail of each sandbox, for a few at once. It skips one whose retention has just ended.
func (r *Reader) Details(ctx context.Context, ids []string, use func(i int, detail *report.Detail)) error {
	const atOnce = 4
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, id := range ids {
		group.Go(func() error {
			detail, err := r.Detail(ctx, id, proto.DiagnoseQuery{})
			if err == nil {
				use(i, detail)
			}
			if errors.Is(err, proto.CodeSandboxNotFound) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}
