package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var causeOfReason = map[proto.ReasonCode]proto.Cause{
	proto.ReasonStoppedByUser:     proto.CauseStoppedByUser,
	proto.ReasonDeletedByUser:     proto.CauseStoppedByUser,
	proto.ReasonExpired:           proto.CauseExpired,
	proto.ReasonDiskPressure:      proto.CauseDiskFull,
	proto.ReasonOOM:               proto.CauseOOM,
	proto.ReasonHostOOM:           proto.CauseHostOOM,
	proto.ReasonKilledExternally:  proto.CauseKilledExternally,
	proto.ReasonStoppedExternally: proto.CauseKilledExternally,
	proto.ReasonRemovedExternally: proto.CauseKilledExternally,
	proto.ReasonHostReboot:        proto.CauseHostReboot,
	proto.ReasonEngineRestart:     proto.CauseEngineRestart,
	proto.ReasonEngineUnreachable: proto.CauseEngineRestart,
	proto.ReasonAgentCrashed:      proto.CauseAgentCrashed,
	proto.ReasonAgentUnresponsive: proto.CauseAgentCrashed,
	proto.ReasonPausedByUser:      proto.CausePaused,
	proto.ReasonPausedExternally:  proto.CausePaused,
	proto.ReasonStartFailed:       proto.CauseStartFailed,
	proto.ReasonPullFailed:        proto.CauseStartFailed,
	proto.ReasonUnschedulable:     proto.CauseStartFailed,
	proto.ReasonPreempted:         proto.CausePreempted,
	proto.ReasonUnknown:           proto.CauseUnknown,
}

// outages finds each period in which the sandbox did not run.
func (r *Record) outages() []*incident {
	var outages, open []*incident
	for _, event := range r.timeline() {
		for _, in := range open {
			in.later = append(in.later, event)
		}
		if event.Type == proto.EventRecovered && len(open) == 0 && len(outages) > 0 {
			last := outages[len(outages)-1]
			last.later = append(last.later, event)
		}
		if event.Type == proto.EventStateChanged && event.To == proto.StateRunning || event.Type == proto.EventRecovered && event.RecoveredVia != proto.RecoveryAdopted {
			for _, in := range open {
				in.until = event.Time
			}
			open = nil
			continue
		}
		cause, ok := causeOfEvent(&event)
		if !ok {
			continue
		}
		if len(open) > 0 && open[len(open)-1].continues(&event, cause) {
			continue
		}
		in := &incident{cause: cause, at: beginning(&event), noticed: event.Time, stateBefore: cmp.Or(event.From, proto.StateRunning), change: &event}
		switch cause {
		case proto.CauseOOM:
			in.limit = proto.LimitMemory
		case proto.CauseHostOOM:
			in.limit, in.host = proto.LimitMemory, true
		case proto.CauseDiskFull:
			in.limit = proto.LimitDisk
		default:
		}
		outages = append(outages, in)
		if event.Type == proto.EventOperationFailed {
			in.until = event.Time // it was rolled back, or the change of state comes apart
		} else {
			open = append(open, in)
		}
	}
	return outages
}

// timeline is the events, ending with the present state even where its event was not recorded.
func (r *Record) timeline() []proto.Event {
	box := r.Sandbox
	for _, event := range slices.Backward(r.Events) {
		if event.Type == proto.EventStateChanged {
			if event.To == box.State || !event.Time.Before(box.ChangedAt) {
				return r.Events
			}
			break
		}
	}
	return append(slices.Clip(r.Events), proto.Event{Type: proto.EventStateChanged, Time: box.ChangedAt, To: box.State, Reason: box.StateReason})
}

func causeOfEvent(event *proto.Event) (proto.Cause, bool) {
	if op := event.Operation; event.Type == proto.EventOperationFailed && op != nil && op.Error != nil {
		// A failed rebuild leaves the old container running, and so no other trace.
		failedToStart := slices.Contains([]proto.Code{proto.CodeStartFailed, proto.CodePullFailed, proto.CodeImageNotFound}, op.Error.Code)
		return proto.CauseStartFailed, (op.Kind == proto.OpRebuild || op.Kind == proto.OpReset) && failedToStart
	}
	if event.Type == proto.EventPreempted {
		return cmp.Or(causeOfReason[reasonCode(event)], proto.CauseUnknown), true
	}
	if event.Type != proto.EventStateChanged || event.To == proto.StatePending {
		return "", false
	}
	if cause, known := causeOfReason[reasonCode(event)]; known {
		return cause, true
	}
	switch event.To {
	case proto.StateFailed:
		return proto.CauseStartFailed, true
	case proto.StatePaused:
		return proto.CausePaused, true
	case proto.StateCrashed, proto.StateQuarantined, proto.StateMissing:
		return proto.CauseUnknown, true
	default:
		return "", false
	}
}

// continues reports whether event belongs to the same outage, and adds its details to it.
func (in *incident) continues(event *proto.Event, cause proto.Cause) bool {
	switch {
	case reasonCode(in.change) == proto.ReasonEngineUnreachable && (cause == proto.CauseEngineRestart || cause == proto.CauseHostReboot):
		// The engine answers again, and this event says why it did not.
		in.cause, in.change = cause, event
		return true
	case reasonCode(event) == proto.ReasonEngineUnreachable, reasonCode(event) == proto.ReasonCrashLoop:
		return true // it was down already
	}
	if cause == in.cause && in.change.Exit == nil && event.Exit != nil {
		in.change, in.at = event, beginning(event)
	}
	return cause == in.cause || cause == proto.CauseUnknown
}

// stoppedFromInside reports whether a command sent the agent its stop signal, on an engine that does
// not say what it sent itself. A container that was stopped from outside also exits with 0.
func (in *incident) stoppedFromInside(commands []*command) bool {
	return in.stoppedWithoutSignal() && len(byText(in, commands, endsAgent)) > 0
}

func (in *incident) stoppedWithoutSignal() bool {
	exit := in.change.Exit
	return reasonCode(in.change) == proto.ReasonStoppedExternally && exit != nil && exit.Code == 0 && exit.Signal == ""
}

// gotStopSignal reports whether the agent ended in good order though the engine had not asked it to.
func (in *incident) gotStopSignal() bool {
	exit := in.change.Exit
	return in.cause == proto.CauseAgentCrashed && exit != nil && exit.Code == 0 && reasonCode(in.change) != proto.ReasonAgentUnresponsive
}

// deliberate reports whether the supervisor stopped the sandbox because it was asked to, or because its time was up.
func (in *incident) deliberate() bool {
	return in.cause == proto.CauseStoppedByUser || in.cause == proto.CauseExpired
}

// beginning prefers the engine's time of a container's end to the time that it was noticed.
func beginning(event *proto.Event) time.Time {
	if event.Exit != nil && !event.Exit.At.IsZero() && event.Exit.At.Before(event.Time) {
		return event.Exit.At
	}
	return event.Time
}

// refusalsWhileDown are the errors of a call on a sandbox that is not running.
var refusalsWhileDown = []proto.Code{
	proto.CodeSandboxNotRunning, proto.CodeSandboxMissing, proto.CodeSandboxNotFound,
	proto.CodeEngineUnreachable, proto.CodeAgentUnreachable, proto.CodeAgentStopping,
}

// interruptedCalls returns the calls that an outage broke off or that were refused during it.
func (r *Record) interruptedCalls(in *incident, commands []*command) []*command {
	until := r.endOf(in)
	if in.cause == proto.CausePaused {
		return filter(commands, func(c *command) bool {
			return c.code() == proto.CodeSandboxPaused && c.overlaps(in.at.Add(-slack), until)
		})
	}
	// A call sees the end a little before the engine does, and an agent that is stopped cancels its commands first.
	from := in.noticed.Add(-slack)
	if in.at.Before(in.noticed) {
		from = in.at.Add(-slack)
	}
	if started := r.runStart(in.at); started.After(from) {
		from = started
	}
	if in.deliberate() && endsProcesses(in.stateBefore) {
		// Nothing was running, and an earlier outage explains the calls that failed up to now.
		return filter(commands, func(c *command) bool {
			return c.refusedWhileDown() && c.start.After(in.noticed) && c.start.Before(until)
		})
	}
	endedInOrder := in.deliberate() || in.change.Exit != nil && in.change.Exit.Code == 0
	return filter(commands, func(c *command) bool {
		cancelled := endedInOrder && c.result.Outcome == proto.OutcomeCanceled && !c.killedOnRequest && c.result.Fault != proto.FaultWorkload
		underWay := !in.deliberate() && c.start.Before(in.at) && c.end.After(in.at) && c.failed()
		return underWay || c.overlaps(from, until) && (c.lost || cancelled || c.refusedWhileDown())
	})
}
