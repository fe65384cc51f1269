package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// sampleAt is the last sample up to t, if there is a fresh one.
func (r *Record) sampleAt(t time.Time) (proto.Sample, bool) {
	for _, sample := range slices.Backward(r.Samples) {
		if !sample.Time.After(t) {
			return sample, t.Sub(sample.Time) < 2*time.Minute
		}
	}
	return proto.Sample{}, false
}

// samplesAround returns a window that shows how the incident built up.
func (r *Record) samplesAround(at time.Time) []proto.Sample {
	const before, after = 90, 30
	i, _ := slices.BinarySearchFunc(r.Samples, at, func(s proto.Sample, t time.Time) int { return s.Time.Compare(t) })
	window := slices.Concat(r.Samples[max(i-before, 0):min(i+after, len(r.Samples))], r.reportedPeaks())
	slices.SortStableFunc(window, func(a, b proto.Sample) int { return a.Time.Compare(b.Time) })
	return slices.DeleteFunc(window, func(s proto.Sample) bool {
		return at.Sub(s.Time) > 10*time.Minute || s.Time.Sub(at) > 2*time.Minute
	})
}

// reportedPeaks turns the agent's reports into samples. A process can grow and be killed between two of the host's samples.
func (r *Record) reportedPeaks() []proto.Sample {
	var peaks []proto.Sample
	for _, event := range r.Events {
		if event.Pressure == nil {
			continue
		}
		sample, ok := r.sampleAt(event.Time)
		if !ok {
			continue
		}
		share := min(max(event.Pressure.Percent, 0), 100) / 100
		switch event.Pressure.Resource {
		case proto.LimitMemory:
			sample.Memory = int64(share * float64(sample.MemoryLimit))
		case proto.LimitPIDs:
			sample.PIDs = int64(share * float64(sample.PIDLimit))
		default:
			continue // it may be another disk than the sample's
		}
		sample.Time = event.Time
		peaks = append(peaks, sample)
	}
	return peaks
}

// diskGrowth is how much the disk filled between the samples on either side of c.
func (r *Record) diskGrowth(c *command) int64 {
	before, ok := r.sampleAt(c.start)
	if !ok || c.start.IsZero() {
		return 0
	}
	var most int64
	for _, sample := range r.Samples {
		if sample.Time.After(c.start) && sample.DiskLimit == before.DiskLimit && sample.Time.Before(c.end.Add(slack)) {
			most = max(most, sample.Disk-before.Disk)
			if sample.Time.After(c.end) {
				break
			}
		}
	}
	return most
}

// useAt gives the last figures before t.
func (r *Record) useAt(t time.Time) []string {
	sample, ok := r.sampleAt(t)
	if !ok {
		return nil
	}
	return []string{fmt.Sprintf("last use: memory %s, processes %s",
		share(sample.Memory, sample.MemoryLimit, human.Size), share(sample.PIDs, sample.PIDLimit, count))}
}

// limitAt is the limit that held at t, which an update or a rebuild may have changed since.
func (r *Record) limitAt(t time.Time, limit proto.Limit) int64 {
	memory, pids := r.Sandbox.Resources.Memory, r.Sandbox.Resources.PIDs
	if sample, ok := r.sampleAt(t); ok && r.limitsChangedSince(t) {
		memory, pids = sample.MemoryLimit, sample.PIDLimit
	}
	return map[proto.Limit]int64{proto.LimitMemory: memory, proto.LimitPIDs: pids}[limit]
}

func (r *Record) limitsChangedSince(t time.Time) bool {
	return r.succeededSince(t, proto.OpUpdate) || r.succeededSince(t, proto.OpRebuild)
}
