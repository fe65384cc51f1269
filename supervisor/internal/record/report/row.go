package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
)

// A Use is what the record says of one sandbox's resources over its whole life.
type Use struct {
	Peak proto.PeakUse
	// DiskSize is that of the largest file system that was sampled.
	DiskSize int64
	// RanOut lists the resources whose limit it reached.
	RanOut []proto.Limit
}

var limitOfCause = map[proto.Cause]proto.Limit{proto.CauseOOM: proto.LimitMemory, proto.CausePIDLimit: proto.LimitPIDs}

// Row is one sandbox's line of a report.
func Row(box *proto.Sandbox, verdict diagnose.Verdict, use Use) proto.ReportRow {
	row := proto.ReportRow{
		Name: box.Name, ID: box.ID, Image: box.Image, Labels: box.Spec.Labels, State: box.State, CreatedAt: box.CreatedAt.UTC(),
		Fault: verdict.Fault, Cause: verdict.Cause, At: verdict.At.UTC(), Summary: verdict.Summary, Command: verdict.Command,
		Limits: box.Resources.Limits, Peak: use.Peak, LimitsHit: use.RanOut,
	}
	// Each fork call makes an image, by which no failures could be grouped.
	if box.Spec.From != "" && box.Origin != nil {
		row.Image = cmp.Or(box.Origin.Image, row.Image)
	}
	if box.State == proto.StateDeleted {
		row.DeletedAt = box.ChangedAt.UTC()
	}
	// An agent that was killed for a limit has not reported it.
	if limit, ok := limitOfCause[row.Cause]; ok && !slices.Contains(row.LimitsHit, limit) {
		row.LimitsHit = append(slices.Clip(row.LimitsHit), limit)
	}
	// A file system that is larger than the limit is the host's, which others fill too. A quota's size is rounded.
	if use.DiskSize > row.Limits.Disk+row.Limits.Disk/10 {
		row.Peak.Disk = 0
	}
	return row
}

// A Detail is all that is shown of one sandbox.
type Detail struct {
	Sandbox   proto.Sandbox
	Diagnosis proto.Diagnosis
	Timeline  diagnose.Timeline
	// Asked is the time that the diagnosis is about, if any.
	Asked, Now time.Time
}
