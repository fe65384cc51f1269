package diagnose

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Verdict says whose fault the failures in a sandbox's life were. The other fields are zero if Fault is none.
type Verdict struct {
	Fault proto.Fault
	Cause proto.Cause
	At    time.Time
	// Summary is that of the finding that decided it.
	Summary string
	// Command is the text of a workload fault's first suspect, or of a command that an infrastructure fault cut off.
	Command string
}

// Judge returns the verdict on a sandbox: that of its newest infrastructure incident, or else of
// its newest workload incident. It reads no samples and no logs. Of the calls it needs those that
// did not simply exit, and those around [VerdictMoments].
func Judge(r *Record) Verdict {
	commands := r.commands()
	deciding := decidingIncident(r.incidents(commands))
	if deciding == nil {
		return Verdict{Fault: proto.FaultNone}
	}
	if r.limitsChangedSince(deciding.at) {
		// Only samples have the limits that held then, and the present ones would mislead.
		withoutLimits := *r
		withoutLimits.Sandbox.Resources.Limits, r = proto.Limits{}, &withoutLimits
	}
	return Verdict{Fault: deciding.fault, Cause: deciding.cause, At: deciding.at, Summary: r.summary(deciding), Command: r.commandToName(deciding, commands)}
}

func (r *Record) commandToName(in *incident, commands []*command) string {
	const longest = 200
	if in.fault == proto.FaultWorkload {
		if ranked := r.suspects(in, commands); len(ranked) > 0 {
			return human.Cut(ranked[0].text, longest)
		}
	} else if i := slices.IndexFunc(in.victims, (*command).started); i >= 0 {
		return human.Cut(in.victims[i].text, longest)
	}
	return ""
}

// VerdictMoments returns the few times at which the verdict depends on what else was running or had run.
// Most sandboxes have none.
func VerdictMoments(r *Record) []time.Time {
	const mostOfEach = 3
	var outages, failures []time.Time
	for _, in := range r.outages() {
		if slices.Contains([]proto.Cause{proto.CauseExpired, proto.CauseAgentCrashed, proto.CauseUnknown}, in.cause) || in.stoppedWithoutSignal() {
			outages = append(outages, in.noticed)
		}
	}
	for _, c := range r.commands() {
		if _, found := symptomOf(c); found && c.couldNotRun() {
			failures = append(failures, c.start)
		}
	}
	// The command behind one of these may have only exited, or may still run.
	var others []time.Time
	for _, in := range slices.Concat(r.denials(nil), last(r.starvations(nil), 1)) {
		others = append(others, in.at)
	}
	return slices.Concat(last(outages, mostOfEach), last(failures, mostOfEach), others)
}

// decidingIncident returns the newest incident of the worst fault, or nil if none has a fault.
func decidingIncident(all []*incident) *incident {
	for _, fault := range []proto.Fault{proto.FaultInfrastructure, proto.FaultWorkload} {
		for _, in := range slices.Backward(all) {
			if in.fault == fault {
				return in
			}
		}
	}
	return nil
}

// faultOf decides from events, counters and outcomes. What a command printed never raises a fault.
func (r *Record) faultOf(in *incident, commands []*command) proto.Fault {
	switch in.cause {
	case proto.CauseStoppedByUser, proto.CauseDegraded:
		return proto.FaultNone
	case proto.CauseOOM, proto.CausePIDLimit, proto.CauseTimedOut, proto.CauseCPUStarved, proto.CauseNetworkDenied:
		return proto.FaultWorkload
	case proto.CauseDiskFull:
		if !in.host {
			return proto.FaultWorkload
		}
	case proto.CauseSystemDamage:
		if slices.ContainsFunc(in.victims, (*command).couldNotRun) {
			return proto.FaultWorkload
		}
		return proto.FaultNone
	case proto.CauseExpired:
		if !slices.ContainsFunc(in.victims, in.wasWork) {
			return proto.FaultNone
		}
	case proto.CausePaused:
		// A pause ends no process, so one that is over has spoiled nothing.
		if reasonCode(in.change) == proto.ReasonPausedByUser || !in.until.IsZero() {
			return proto.FaultNone
		}
	case proto.CauseEngineRestart:
		// The container may have run on while the engine did not answer.
		if reasonCode(in.change) == proto.ReasonEngineUnreachable && !slices.ContainsFunc(in.victims, (*command).unanswered) {
			return proto.FaultNone
		}
	case proto.CauseAgentCrashed, proto.CauseUnknown:
		if r.causedFromInside(in, commands) {
			return proto.FaultWorkload
		}
	default:
	}
	return proto.FaultInfrastructure
}

// wasWork reports whether c shows that the sandbox was still in use when it expired: c was running, or
// was refused soon after. Someone who only looks at an expired sandbox, or comes much later, shows nothing.
func (in *incident) wasWork(c *command) bool {
	const longestThinkingTime = 10 * time.Minute
	return !c.readOnly && c.start.Sub(in.noticed) < longestThinkingTime
}

// causedFromInside reports whether the sandbox's own commands ended its agent.
func (r *Record) causedFromInside(in *incident, commands []*command) bool {
	const killed = 137
	if in.change == nil {
		return false
	}
	exit := in.change.Exit
	// Linux ignores a SIGKILL for PID 1 that comes from inside, and a runtime with a kernel of its own may not.
	if exit != nil && exit.Code == killed && reasonCode(in.change) != proto.ReasonAgentUnresponsive && r.Sandbox.Spec.Runtime == "" {
		return false
	}
	return in.gotStopSignal() || len(r.nearLimits(in.at)) > 0 ||
		slices.ContainsFunc(byText(in, commands, endsAgent), func(s suspect) bool { return s.started() && s.overlaps(in.at.Add(-slack), in.at) })
}
