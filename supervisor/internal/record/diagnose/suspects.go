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
	case proto.CauseDegraded:
		ranked = r.users(in, in.limit, commands)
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
func byText(in *incident, commands []*command, judge func([]step) string) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if why := judge(c.steps()); why != "" && c.overlaps(in.at.Add(-textReach), in.at) {
			ranked = append(ranked, suspect{command: c, why: fmt.Sprintf("its text %s; it started %s", why, relative(c.start, in.at))})
		}
	}
	return ranked
}

// systemChangers returns the commands since a time whose text changes the system's files, latest first.
func systemChangers(in *incident, commands []*command, since time.Time) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if changed := systemChanges(c.steps()); len(changed) > 0 && !c.start.Before(since) {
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
