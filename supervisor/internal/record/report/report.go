// Package report sums up the verdicts on many sandboxes. It does no I/O.
package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// worstListed is the number of images, and of commands, that a report names.
const worstListed = 10

// Covers reports whether a sandbox with the right labels belongs in the report that q asks for.
// A replay carries the labels of the run that it repeats, and a member that waits in a pool has run no episode.
func Covers(q proto.ReportQuery, box *proto.Sandbox) bool {
	deletedBefore := box.State == proto.StateDeleted && box.ChangedAt.Before(q.Since)
	createdAfter := !q.Until.IsZero() && box.CreatedAt.After(q.Until)
	return !deletedBefore && !createdAfter && box.Spec.ReplayOf == "" && !box.Pool.Waiting()
}

// Build makes the report on rows, which it sorts and keeps.
func Build(rows []proto.ReportRow, now time.Time) proto.Report {
	if rows == nil {
		rows = []proto.ReportRow{}
	}
	slices.SortFunc(rows, func(a, b proto.ReportRow) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	all := make([]*proto.ReportRow, len(rows))
	for i := range rows {
		all[i] = &rows[i]
	}
	return proto.Report{
		GeneratedAt: now, Totals: totals(all), Causes: causes(all), Incidents: numberIncidents(all),
		Images: worstImages(all), Commands: worstCommands(all), Limits: limits(all), Sandboxes: rows,
	}
}

func totals(rows []*proto.ReportRow) proto.ReportTotals {
	sum := proto.ReportTotals{Sandboxes: len(rows)}
	for _, row := range rows {
		switch row.Fault {
		case proto.FaultInfrastructure:
			sum.Infrastructure++
		case proto.FaultWorkload:
			sum.Workload++
		default:
			sum.None++
		}
	}
	return sum
}

func causes(rows []*proto.ReportRow) []proto.CauseCount {
	counts := map[proto.CauseCount]int{}
	for _, row := range rows {
		if row.Fault != proto.FaultNone {
			counts[proto.CauseCount{Fault: row.Fault, Cause: row.Cause}]++
		}
	}
	list := []proto.CauseCount{}
	for entry, count := range counts {
		entry.Sandboxes = count
		list = append(list, entry)
	}
	slices.SortFunc(list, func(a, b proto.CauseCount) int {
		return cmp.Or(Severity(b.Fault)-Severity(a.Fault), b.Sandboxes-a.Sandboxes, cmp.Compare(a.Cause, b.Cause))
	})
	return list
}

// Severity orders faults, from 0 for none.
func Severity(fault proto.Fault) int {
	return slices.Index([]proto.Fault{proto.FaultNone, proto.FaultWorkload, proto.FaultInfrastructure}, fault)
}

// groupBy leaves out the rows whose key is empty.
func groupBy(rows []*proto.ReportRow, key func(*proto.ReportRow) string) map[string][]*proto.ReportRow {
	groups := map[string][]*proto.ReportRow{}
	for _, row := range rows {
		if k := key(row); k != "" {
			groups[k] = append(groups[k], row)
		}
	}
	return groups
}

// worstImages ranks by the number of faults. Of two images with as many, the one with fewer sandboxes fails more often.
func worstImages(rows []*proto.ReportRow) []proto.ReportImage {
	images := []proto.ReportImage{}
	for image, group := range groupBy(rows, func(row *proto.ReportRow) string { return row.Image }) {
		if sum := totals(group); sum.None < sum.Sandboxes {
			images = append(images, proto.ReportImage{Image: image, Totals: sum, Causes: causes(group)})
		}
	}
	faults := func(image proto.ReportImage) int { return image.Totals.Workload + image.Totals.Infrastructure }
	slices.SortFunc(images, func(a, b proto.ReportImage) int {
		return cmp.Or(faults(b)-faults(a), a.Totals.Sandboxes-b.Totals.Sandboxes, cmp.Compare(a.Image, b.Image))
	})
	return images[:min(len(images), worstListed)]
}

// worstCommands leaves out infrastructure faults, whose commands were only their victims.
func worstCommands(rows []*proto.ReportRow) []proto.ReportCommand {
	blamed := func(row *proto.ReportRow) string {
		if row.Fault != proto.FaultWorkload {
			return ""
		}
		return strings.Join(strings.Fields(row.Command), " ")
	}
	commands := []proto.ReportCommand{}
	for text, group := range groupBy(rows, blamed) {
		commands = append(commands, proto.ReportCommand{Command: text, Sandboxes: len(group), Causes: causes(group)})
	}
	slices.SortFunc(commands, func(a, b proto.ReportCommand) int {
		return cmp.Or(b.Sandboxes-a.Sandboxes, cmp.Compare(a.Command, b.Command))
	})
	return commands[:min(len(commands), worstListed)]
}

// Examples returns the ids of at most n sandboxes that have a fault. It takes the newest of each
// cause in turn, so that a common cause does not crowd out a rare one.
func Examples(r *proto.Report, n int) []string {
	byCause := map[proto.CauseCount][]string{}
	for _, row := range slices.SortedFunc(slices.Values(r.Sandboxes), func(a, b proto.ReportRow) int { return b.At.Compare(a.At) }) {
		key := proto.CauseCount{Fault: row.Fault, Cause: row.Cause}
		byCause[key] = append(byCause[key], row.ID)
	}
	var ids []string
	for round := range n {
		for _, cause := range r.Causes {
			if group := byCause[proto.CauseCount{Fault: cause.Fault, Cause: cause.Cause}]; round < len(group) && len(ids) < n {
				ids = append(ids, group[round])
			}
		}
	}
	return ids
}
