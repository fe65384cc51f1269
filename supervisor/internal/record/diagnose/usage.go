package diagnose

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// users ranks commands by how much of a resource they used.
func (r *Record) users(in *incident, limit proto.Limit, commands []*command) []suspect {
	held := r.holdings(in, limit)
	commands = withHolders(commands, held)
	var ranked []suspect
	switch limit {
	case proto.LimitMemory:
		ranked = r.memoryUsers(in, commands, held)
	case proto.LimitPIDs:
		ranked = r.processUsers(in, commands, held)
	case proto.LimitDisk:
		ranked = r.diskUsers(in, commands, held)
	}
	slices.SortStableFunc(ranked, func(a, b suspect) int { return cmp.Compare(b.amount, a.amount) })
	return filter(ranked, func(s suspect) bool { return s.amount >= ranked[0].amount/4 })
}

// A holding is what a command's processes had when the agent looked.
type holding struct {
	text   string
	amount int64
}

// holdings is the most that each command had in any of the agent's reports. Unlike a
// result, it covers what a command left running, and the main command.
func (r *Record) holdings(in *incident, limit proto.Limit) map[string]holding {
	reports := slices.Clone(in.hits)
	if raised := r.pressureBefore(in.at, limit); raised != nil && (len(reports) == 0 || in.at.Sub(raised.Time) < slack) {
		reports = append(reports, *raised.Pressure)
	}
	held := map[string]holding{}
	for _, report := range reports {
		for _, holder := range report.Holders {
			if holder.Amount > held[holder.CommandID].amount {
				held[holder.CommandID] = holding{holder.Command, holder.Amount}
			}
		}
	}
	return held
}

// withHolders adds the commands that the agent named and that history, as far as it was read, lacks.
func withHolders(commands []*command, held map[string]holding) []*command {
	var missing []*command
	for id, h := range held {
		if !slices.ContainsFunc(commands, func(c *command) bool { return c.id == id }) {
			missing = append(missing, &command{id: id, text: h.text})
		}
	}
	slices.SortFunc(missing, func(a, b *command) int { return cmp.Compare(a.id, b.id) })
	return append(slices.Clip(commands), missing...)
}

// present is true for a command that was running when the incident began.
func (in *incident) present(c *command) bool {
	if in.change != nil {
		return c.overlaps(in.at.Add(-slack), in.at) && (c.lost || c.end.After(in.at)) || slices.Contains(in.victims, c)
	}
	return c.overlaps(in.at, in.until) || slices.Contains(in.victims, c)
}

// leftBehindBy explains how a command that had ended could still hold something.
func (in *incident) leftBehindBy(c *command) string {
	if c.end.IsZero() || !c.end.Before(in.at.Add(-slack)) {
		return ""
	}
	return ", in what it left running when it ended " + relative(c.end, in.at)
}

func (r *Record) memoryUsers(in *incident, commands []*command, held map[string]holding) []suspect {
	limit := r.limitAt(in.at, proto.LimitMemory)
	var ranked []suspect
	for _, c := range commands {
		amount := held[c.id].amount
		if in.present(c) {
			amount = max(amount, c.result.Usage.PeakMemory)
		}
		if amount == 0 || amount < limit/5 {
			continue
		}
		why := "used at least " + share(amount, limit, human.Size) // it may have grown after the last look
		if limit > 0 && amount >= limit {                          // pages that its processes share count once for each
			why = "used all of the " + human.Size(limit)
		}
		if c.result.Outcome == proto.OutcomeOOMKilled {
			why += ", and was the one killed"
		} else {
			why += in.leftBehindBy(c)
		}
		ranked = append(ranked, suspect{command: c, why: why, amount: amount})
	}
	// Files in a tmpfs are memory that no process holds.
	for _, c := range commands {
		written, tmpfs := c.result.Usage.Written, r.tmpfsNamedBy(c)
		mayBeTmpfs := tmpfs != "" || in.present(c) && len(r.Sandbox.Spec.Tmpfs) > 0
		if written > 0 && written >= limit/5 && !c.start.Before(r.runStart(in.at)) && mayBeTmpfs {
			why := "wrote " + human.Size(written) + ", and files in a tmpfs count as memory"
			ranked = append(ranked, suspect{command: c, why: why, amount: written, tmpfs: tmpfs})
		}
	}
	return ranked
}

func (r *Record) tmpfsNamedBy(c *command) string {
	sharedMemory := proto.Tmpfs{Path: sharedMemoryPath} // every container has it
	for _, tmpfs := range append(slices.Clip(r.Sandbox.Spec.Tmpfs), sharedMemory) {
		if strings.Contains(c.script()+" "+c.request.Cwd, tmpfs.Path) {
			return tmpfs.Path
		}
	}
	return ""
}

func (r *Record) processUsers(in *incident, commands []*command, held map[string]holding) []suspect {
	limit := r.limitAt(in.at, proto.LimitPIDs)
	var ranked []suspect
	for _, c := range commands {
		amount := held[c.id].amount
		if in.present(c) || amount > 0 {
			amount = max(amount, int64(c.result.Usage.PeakProcesses))
		}
		if amount < 3 {
			continue
		}
		why := "had " + share(amount, limit, count) + " processes and threads" + in.leftBehindBy(c)
		ranked = append(ranked, suspect{command: c, why: why, amount: amount})
	}
	return ranked
}

func (r *Record) diskUsers(in *incident, commands []*command, held map[string]holding) []suspect {
	// Files outlive their writer, so earlier commands count, back to when there was last free space.
	var since time.Time
	for _, event := range r.Events {
		if event.Type == proto.EventPressureCleared && event.Pressure != nil && event.Pressure.Resource == proto.LimitDisk && event.Time.Before(in.at) {
			since = event.Time
		}
	}
	var writers, growers []suspect
	var mostWritten, mostGrown int64
	for _, c := range commands {
		if held[c.id].amount == 0 && c.end.Before(since) {
			continue
		}
		if written := max(held[c.id].amount, c.result.Usage.Written); written >= 64<<10 {
			why := "wrote " + human.Size(written)
			if !in.present(c) && !c.end.IsZero() {
				why += ", and ended " + relative(c.end, in.at)
			}
			writers, mostWritten = append(writers, suspect{command: c, why: why, amount: written}), max(mostWritten, written)
		}
		if grown := r.diskGrowth(c); grown >= 1<<20 {
			growers, mostGrown = append(growers, suspect{command: c, why: "the disk grew by " + human.Size(grown) + " while it ran", amount: grown}), max(mostGrown, grown)
		}
	}
	// Growth also points at every other command that was running, so it only counts where writes do not
	// explain it, as after fallocate. The shortest command that saw it is the likeliest.
	if mostGrown/4 > mostWritten {
		slices.SortStableFunc(growers, func(a, b suspect) int { return cmp.Compare(a.end.Sub(a.start), b.end.Sub(b.start)) })
		for i := range growers {
			growers[i].amount = min(growers[i].amount, mostGrown*3/4)
		}
		return growers
	}
	return writers
}
