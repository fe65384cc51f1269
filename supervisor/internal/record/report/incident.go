package report

import (
	"slices"
	"sort"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// incidentGap is the longest time between two faults of one incident. It covers the time that a supervisor
// takes to notice one event in many sandboxes, and is short enough that unrelated faults seldom meet.
const incidentGap = 30 * time.Second

// numberIncidents finds the infrastructure faults that cluster in time, and gives each of their rows its incident's number.
// The causes may differ, because one event has several: a restart of the engine also fails the creates under way.
// The rows must be in order of creation.
func numberIncidents(rows []*proto.ReportRow) []proto.Incident {
	var struck []*proto.ReportRow
	var deletions []time.Time
	for _, row := range rows {
		if row.Fault == proto.FaultInfrastructure {
			struck = append(struck, row)
		}
		if !row.DeletedAt.IsZero() {
			deletions = append(deletions, row.DeletedAt)
		}
	}
	slices.SortStableFunc(struck, func(a, b *proto.ReportRow) int { return a.At.Compare(b.At) })
	slices.SortFunc(deletions, time.Time.Compare)

	incidents := []proto.Incident{}
	for len(struck) > 0 {
		size := 1
		for size < len(struck) && struck[size].At.Sub(struck[size-1].At) <= incidentGap {
			size++
		}
		cluster := struck[:size]
		if struck = struck[size:]; size == 1 {
			continue
		}
		incident := proto.Incident{Number: len(incidents) + 1, From: cluster[0].At, To: cluster[size-1].At, Sandboxes: size, Causes: causes(cluster)}
		created := sort.Search(len(rows), func(i int) bool { return rows[i].CreatedAt.After(incident.To) })
		deleted, _ := slices.BinarySearchFunc(deletions, incident.From, time.Time.Compare)
		// A failed create is undone at once, so its deletion may be stamped just before its fault.
		incident.Existing = max(created-deleted, size)
		for _, row := range cluster {
			row.Incident = incident.Number
		}
		incidents = append(incidents, incident)
	}
	return incidents
}
