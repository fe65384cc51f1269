package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Without --all, a report fits a few screens.
const (
	reportRows      = 40
	reportIncidents = 5
	reportWorst     = 5
)

var faultStyles = map[proto.Fault]style{proto.FaultInfrastructure: red, proto.FaultWorkload: yellow, proto.FaultNone: green}

func faultText(fault proto.Fault) styled { return faultStyles[fault].of(string(fault)) }

// ShowReport writes the totals, and then each table that has a row.
func (o *Output) ShowReport(r *proto.Report, all bool) error {
	for _, warning := range r.Warnings {
		o.Notef("%s", warning)
	}
	sum := r.Totals
	if sum.Sandboxes == 0 {
		return o.Say("No sandbox matches. `bulkhead ls --all` shows those whose records are kept.")
	}
	noun := "sandboxes"
	if sum.Sandboxes == 1 {
		noun = "sandbox"
	}
	share := func(n int) string { return fmt.Sprintf("%d (%s)", n, human.Percent(n, sum.Sandboxes)) }
	err := o.Say("%d %s. Infrastructure faults: %s. Workload faults: %s. No fault: %s.", sum.Sandboxes, noun, share(sum.Infrastructure), share(sum.Workload), share(sum.None))
	for _, t := range []*table{o.causeTable(r), o.incidentTable(r, all), o.imageTable(r), o.blameTable(r), o.limitTable(r), o.rowTable(r, all)} {
		if len(t.rows) > 1 && err == nil {
			err = errors.Join(o.Say(""), t.flush())
		}
	}
	if err == nil && !all && (sum.Sandboxes > reportRows || len(r.Incidents) > reportIncidents) {
		err = errors.Join(o.Say(""), o.Say("These are the worst. --all, --csv, --html and -o json have every sandbox and incident."))
	}
	return err
}

func (o *Output) causeTable(r *proto.Report) *table {
	t := o.table("FAULT", "CAUSE", "SANDBOXES", "SHARE")
	for _, count := range r.Causes {
		t.row(faultText(count.Fault), count.Cause, count.Sandboxes, human.Percent(count.Sandboxes, r.Totals.Sandboxes))
	}
	return t
}

func (o *Output) incidentTable(r *proto.Report, all bool) *table {
	incidents := slices.Clone(r.Incidents)
	if !all && len(incidents) > reportIncidents {
		slices.SortStableFunc(incidents, func(a, b proto.Incident) int { return b.Sandboxes - a.Sandboxes })
		incidents = incidents[:reportIncidents]
	}
	t := o.table("INCIDENT", "BEGAN", "LASTED", "STRUCK", "CAUSES")
	for _, in := range incidents {
		t.row(in.Number, localTime(in.From), human.Duration(in.To.Sub(in.From)), fmt.Sprintf("%d of %d", in.Sandboxes, in.Existing), human.Causes(in.Causes))
	}
	return t
}

func (o *Output) imageTable(r *proto.Report) *table {
	t := o.table("WORST IMAGES", "FAULTS", "CAUSES")
	for _, image := range r.Images[:min(len(r.Images), reportWorst)] {
		sum := image.Totals
		t.row(image.Image, fmt.Sprintf("%d of %d", sum.Workload+sum.Infrastructure, sum.Sandboxes), commonestCauses(image.Causes))
	}
	return t
}

func (o *Output) blameTable(r *proto.Report) *table {
	t := o.table("WORST COMMANDS", "FAULTS", "CAUSES")
	for _, command := range r.Commands[:min(len(r.Commands), reportWorst)] {
		t.row(human.Cut(command.Command, textWidth/2), command.Sandboxes, commonestCauses(command.Causes))
	}
	return t
}

func commonestCauses(counts []proto.CauseCount) string {
	const named = 3
	if len(counts) <= named {
		return human.Causes(counts)
	}
	counts = slices.SortedStableFunc(slices.Values(counts), func(a, b proto.CauseCount) int { return b.Sandboxes - a.Sandboxes })
	return human.Causes(counts[:named]) + ", …"
}

func (o *Output) limitTable(r *proto.Report) *table {
	t := o.table("LIMIT", "MEDIAN PEAK", "P99", "HIGHEST", "WOULD HAVE BEEN ENOUGH", "RAN OUT")
	for _, limit := range r.Limits {
		amount := func(n int64) string {
			if n == 0 {
				return ""
			}
			return human.Amount(limit.Resource, n)
		}
		var enough, ranOut string
		if limit.Measured > 0 {
			enough = fmt.Sprintf("%s, for %d", amount(limit.Enough), limit.Measured)
		}
		if limit.RanOut > 0 {
			ranOut = fmt.Sprintf("%d, at up to %s", limit.RanOut, amount(limit.RanOutAt))
		}
		t.row(limit.Resource, amount(limit.Median), amount(limit.P99), amount(limit.Peak), enough, ranOut)
	}
	return t
}

// rowTable puts the worst faults first.
func (o *Output) rowTable(r *proto.Report, all bool) *table {
	order := []proto.Fault{proto.FaultInfrastructure, proto.FaultWorkload, proto.FaultNone}
	rows := slices.SortedStableFunc(slices.Values(r.Sandboxes), func(a, b proto.ReportRow) int {
		return cmp.Or(slices.Index(order, a.Fault)-slices.Index(order, b.Fault), a.At.Compare(b.At))
	})
	if !all {
		rows = rows[:min(len(rows), reportRows)]
	}
	t := o.table("NAME", "FAULT", "CAUSE", "AT", "PEAK MEMORY", "COMMAND")
	for _, row := range rows {
		command := human.Cut(strings.Join(strings.Fields(row.Command), " "), textWidth/3)
		var memory styled
		if row.Peak.Memory > 0 {
			memory = useText(row.Peak.Memory, row.Limits.Memory, human.Size)
		}
		t.row(row.Name, faultText(row.Fault), row.Cause, localTime(row.At), memory, command)
	}
	return t
}
