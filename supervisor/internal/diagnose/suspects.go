package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxSuspects = 3
	// textReach is how long after its end a command's text still makes it a suspect for an outage.
	textReach = 15 * time.Second
)

type suspect struct {
	*command
	why string
	// amount is how much of the resource it used.
	amount int64
	// tmpfs is where its files hold memory, if that is known.
	tmpfs string
}

// suspects ranks the commands that may have caused an incident. It would rather name
// nobody than a bystander.
func (r *Record) suspects(in *incident, commands []*command) []suspect {
	commands = keep(commands, func(c *command) bool { return c.started() && !c.start.After(in.lastSign()) })
	var ranked []suspect
	switch in.cause {
	case proto.CauseOOM, proto.CausePIDLimit, proto.CauseDiskFull:
		ranked = r.users(in, in.limit, commands)
		if len(ranked) == 0 {
			ranked = r.bystanders(in, commands)
		}
	case proto.CauseAgentCrashed, proto.CauseUnknown:
		for _, limit := range r.strained(in.at) {
			ranked = append(ranked, r.users(in, limit, commands)...)
		}
		if ranked = append(ranked, byText(in, commands, attackOnInit)...); len(ranked) == 0 {
			ranked = r.bystanders(in, commands)
		}
	case proto.CauseKilledExternally, proto.CausePaused:
		ranked = byText(in, commands, attackOnEngine)
	case proto.CauseStartFailed:
		if in.change.Operation == nil {
			ranked = systemChangers(in, commands, r.lastRefresh(in.at))
		}
	case proto.CauseSystemDamage:
		ranked = damagers(in, commands)
	default: // no command can cause it
	}
	seen := map[string]bool{}
	ranked = slices.DeleteFunc(ranked, func(s suspect) bool {
		defer func() { seen[s.id] = true }()
		return seen[s.id]
	})
	return ranked[:min(len(ranked), maxSuspects)]
}

// lastSign is the latest time at which a command could start and still be its cause.
func (in *incident) lastSign() time.Time {
	if in.change == nil && in.damage == nil {
		return in.until
	}
	return in.at
}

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
	return keep(ranked, func(s suspect) bool { return s.amount >= ranked[0].amount/4 })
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

// present is true for a command that was running when the incident struck.
func (in *incident) present(c *command) bool {
	if in.change != nil {
		return c.overlaps(in.at.Add(-slack), in.at) && (c.lost || c.end.After(in.at)) || slices.Contains(in.victims, c)
	}
	return c.overlaps(in.at, in.until) || slices.Contains(in.victims, c)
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
		why := "used " + share(amount, limit, human.Size)
		if limit > 0 && amount >= limit { // pages that its processes share count once for each
			why = "used all of the " + human.Size(limit)
		}
		if c.result.Outcome == proto.OutcomeOOMKilled {
			why += ", and was the one killed"
		}
		ranked = append(ranked, suspect{command: c, why: why, amount: amount})
	}
	if len(r.Sandbox.Spec.Tmpfs) == 0 {
		return ranked
	}
	// Files in a tmpfs are memory that no process holds.
	for _, c := range commands {
		written, tmpfs := c.result.Usage.Written, r.tmpfsNamedBy(c)
		if written > 0 && written >= limit/5 && !c.start.Before(r.lifeStart(in.at)) && (in.present(c) || tmpfs != "") {
			why := "wrote " + human.Size(written) + ", and files in a tmpfs count as memory"
			ranked = append(ranked, suspect{command: c, why: why, amount: written, tmpfs: tmpfs})
		}
	}
	return ranked
}

func (r *Record) tmpfsNamedBy(c *command) string {
	for _, tmpfs := range r.Sandbox.Spec.Tmpfs {
		if strings.Contains(c.script(), tmpfs.Path) {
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
		why := "had " + share(amount, limit, count) + " processes and threads"
		if !c.end.IsZero() && c.end.Before(in.at.Add(-slack)) {
			why += ", which it left running when it ended " + relative(c.end, in.at)
		}
		ranked = append(ranked, suspect{command: c, why: why, amount: amount})
	}
	return ranked
}

func (r *Record) diskUsers(in *incident, commands []*command, held map[string]holding) []suspect {
	// Files outlive their writer, so earlier commands count, back to when there was last room.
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
	// Growth convicts whoever else was running too, so it only counts where writes do not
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

// bystanders is the last resort: who was there, those that suffered first.
func (r *Record) bystanders(in *incident, commands []*command) []suspect {
	var victims, others []suspect
	for _, c := range slices.Backward(commands) {
		switch {
		case in.limit != "" && c.hit(in.limit) && slices.Contains(in.victims, c) && c.failed():
			victims = append(victims, suspect{command: c, why: "ran into the limit and " + c.ending()})
		case in.present(c):
			others = append(others, suspect{command: c, why: "was running at the time; nothing measured points at it"})
		}
	}
	if len(victims) > 0 {
		return victims
	}
	if main := r.Sandbox.Spec.Command; len(main) > 0 && len(others) == 0 && in.at.Sub(r.lifeStart(in.at)) < textReach {
		return []suspect{{command: &command{id: proto.MainCommandID, text: human.Quote(main...)}, why: "is the main command, and had just been started"}}
	}
	return others
}

// byText returns the commands, latest first, whose text the judge holds against them.
func byText(in *incident, commands []*command, judge func(script string) string) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if why := judge(c.script()); why != "" && c.overlaps(in.at.Add(-textReach), in.at) {
			ranked = append(ranked, suspect{command: c, why: fmt.Sprintf("its text %s; it started %s", why, relative(c.start, in.at))})
		}
	}
	return ranked
}

// systemChangers returns the commands since a time whose text changes the system's files, latest first.
func systemChangers(in *incident, commands []*command, since time.Time) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if changed := systemChanges(c.script()); len(changed) > 0 && !c.start.Before(since) {
			ranked = append(ranked, changer(in, c, changed[0]))
		}
	}
	return ranked
}

func changer(in *incident, c *command, target string) suspect {
	return suspect{command: c, why: fmt.Sprintf("its text changes %s; it ran %s", human.Cut(target, 60), relative(c.start, in.at))}
}

func damagers(in *incident, commands []*command) []suspect {
	var ranked []suspect
	for _, c := range in.damage.changers {
		ranked = append(ranked, changer(in, c, in.damage.symptom.changedBy(c)))
	}
	if len(ranked) > 0 {
		return ranked
	}
	// It broke after it last worked, so the cause ran in between.
	worked := in.damage.worked
	between := slices.DeleteFunc(commands, func(c *command) bool {
		return c == worked || c.end.Before(worked.start) || slices.Contains(in.victims, c)
	})
	if ranked = systemChangers(in, between, time.Time{}); len(ranked) > 0 {
		return ranked
	}
	for _, c := range slices.Backward(between) {
		s := suspect{command: c, why: "ran after " + in.damage.symptom.program + " last worked"}
		if strings.Contains(c.script(), in.damage.symptom.program) {
			s.why, s.amount = s.why+", and its text names it", 1
		}
		ranked = append(ranked, s)
	}
	slices.SortStableFunc(ranked, func(a, b suspect) int { return cmp.Compare(b.amount, a.amount) })
	return ranked
}
