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
	// suspectWindow is how long after its end a command's text still makes it a suspect for an outage.
	suspectWindow = 15 * time.Second
)

type suspect struct {
	*command
	why string
	// amount is how much of the resource it used.
	amount int64
	// tmpfs is where its files hold memory, if that is known.
	tmpfs string
}

// suspects ranks the commands that may have caused an incident. It names none
// where the evidence points at none.
func (r *Record) suspects(in *incident, commands []*command) []suspect {
	if in.host || in.cause == proto.CauseUnknown && in.change == nil {
		return nil // no command of this sandbox caused it
	}
	commands = filter(commands, func(c *command) bool { return c.started() && !c.start.After(r.latestCauseStart(in)) })
	var ranked []suspect
	switch in.cause {
	case proto.CauseOOM, proto.CausePIDLimit, proto.CauseDiskFull:
		ranked = r.users(in, in.limit, commands)
		if len(ranked) == 0 {
			ranked = r.presentCommands(in, commands)
		}
	case proto.CauseTimedOut:
		ranked = []suspect{{command: in.victims[0], why: "ran past its timeout" + cpuNote(in.victims[0])}}
	case proto.CauseSupervisorAway:
	case proto.CauseNetworkDenied:
		ranked = runningAtDenial(in, commands)
	case proto.CauseCPUStarved:
		ranked = r.cpuUsers(in, commands)
	case proto.CauseDegraded:
		ranked = r.users(in, in.limit, commands)
	case proto.CauseAgentCrashed, proto.CauseUnknown:
		for _, limit := range r.nearLimits(in.at) {
			ranked = append(ranked, r.users(in, limit, commands)...)
		}
		if ranked = append(ranked, byText(in, commands, endsAgent)...); len(ranked) == 0 {
			ranked = r.presentCommands(in, commands)
		}
	case proto.CauseKilledExternally, proto.CausePaused:
		ranked = byText(in, commands, endsContainer)
	case proto.CauseStartFailed:
		if in.change.Operation == nil {
			ranked = systemChangers(in, commands, r.lastReset(in.at))
		}
	case proto.CauseSystemDamage:
		ranked = damageSuspects(in, commands)
	default: // no command can cause it
	}
	seen := map[string]bool{}
	ranked = slices.DeleteFunc(ranked, func(s suspect) bool {
		defer func() { seen[s.id] = true }()
		return seen[s.id]
	})
	return ranked[:min(len(ranked), maxSuspects)]
}

// latestCauseStart is the latest time at which a command could start and still be its cause.
func (r *Record) latestCauseStart(in *incident) time.Time {
	if in.change == nil && in.damage == nil {
		return r.endOf(in)
	}
	return in.at
}

// presentCommands is for when nothing was measured. It returns the commands that failed on the limit, or else those that were running.
func (r *Record) presentCommands(in *incident, commands []*command) []suspect {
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
	if main := r.Sandbox.Spec.Command; len(main) > 0 && len(others) == 0 && in.at.Sub(r.runStart(in.at)) < suspectWindow {
		return []suspect{{command: &command{id: proto.MainCommandID, text: human.Quote(main...)}, why: "is the main command, and had just been started"}}
	}
	return others
}

// byText returns the commands, latest first, for whose text judge returns a reason.
func byText(in *incident, commands []*command, judge func([]simpleCommand) string) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if why := judge(c.simpleCommands()); why != "" && c.overlaps(in.at.Add(-suspectWindow), in.at) {
			ranked = append(ranked, suspect{command: c, why: fmt.Sprintf("its text %s; it started %s", why, relative(c.start, in.at))})
		}
	}
	return ranked
}

// systemChangers returns the commands since a time whose text changes the system's files, latest first.
func systemChangers(in *incident, commands []*command, since time.Time) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if changed := systemChanges(c.simpleCommands()); len(changed) > 0 && !c.start.Before(since) {
			ranked = append(ranked, changer(in, c, changed[0]))
		}
	}
	return ranked
}

func changer(in *incident, c *command, target string) suspect {
	return suspect{command: c, why: fmt.Sprintf("its text changes %s; it ran %s", human.Cut(target, 60), relative(c.start, in.at))}
}

func damageSuspects(in *incident, commands []*command) []suspect {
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

// cpuNote tells a command that was computing from one that was waiting.
func cpuNote(c *command) string {
	if c.result.Usage.CPU == 0 {
		return ""
	}
	return ", and used " + human.Duration(c.result.Usage.CPU.Duration()) + " of processor time"
}

// cpuUsers returns the commands that ran during a starvation. Those that used most processor time come first.
func (r *Record) cpuUsers(in *incident, commands []*command) []suspect {
	var ranked []suspect
	for _, c := range slices.Backward(commands) {
		if c.overlaps(in.at, r.endOf(in)) {
			ranked = append(ranked, suspect{command: c, why: "was running at the time" + cpuNote(c), amount: int64(c.result.Usage.CPU)})
		}
	}
	slices.SortStableFunc(ranked, func(a, b suspect) int { return cmp.Compare(b.amount, a.amount) })
	return ranked
}
