package report

import (
	"math/bits"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A resource says where a row has the figures for one limit.
type resource struct {
	name    proto.Limit
	figures func(*proto.ReportRow) (peak, limit int64)
	// least is the smallest limit worth advising.
	least int64
}

var resources = []resource{
	{proto.LimitMemory, func(r *proto.ReportRow) (int64, int64) { return r.Peak.Memory, r.Limits.Memory }, 64 << 20},
	{proto.LimitPIDs, func(r *proto.ReportRow) (int64, int64) { return r.Peak.PIDs, r.Limits.PIDs }, 64},
	{proto.LimitDisk, func(r *proto.ReportRow) (int64, int64) { return r.Peak.Disk, r.Limits.Disk }, 64 << 20},
}

// limits keeps the sandboxes that ran out apart from the rest. Their peak is only their limit, and says nothing of their need.
func limits(rows []*proto.ReportRow) []proto.ReportLimit {
	list := []proto.ReportLimit{}
	for _, resource := range resources {
		entry := proto.ReportLimit{Resource: resource.name}
		var peaks []int64
		for _, row := range rows {
			switch peak, limit := resource.figures(row); {
			case limit > 0 && slices.Contains(row.LimitsHit, resource.name):
				entry.RanOut++
				entry.RanOutAt = max(entry.RanOutAt, limit)
			case peak > 0:
				peaks = append(peaks, peak)
			}
		}
		if entry.Measured = len(peaks); entry.Measured > 0 {
			slices.Sort(peaks)
			entry.Median, entry.P99, entry.Peak = percentile(peaks, 50), percentile(peaks, 99), percentile(peaks, 100)
			entry.Enough = roundUp(max(entry.Peak+entry.Peak/4, resource.least))
		}
		if entry.Measured+entry.RanOut > 0 {
			list = append(list, entry)
		}
	}
	return list
}

// percentile is by nearest rank, so it is always a value that was measured.
func percentile(sorted []int64, percent int) int64 { return sorted[(len(sorted)*percent+99)/100-1] }

// roundUp keeps three significant bits, which gives amounts that people choose: 512, 640, 768, 896, 1024.
func roundUp(n int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(n))-3, 0)
	return (n + step - 1) / step * step
}
