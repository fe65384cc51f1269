package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An incident is one thing that went wrong, before it is explained. It is an outage, a
// limit that was hit, or damage to the system's files.
type incident struct {
	cause proto.Cause
	at    time.Time
	// until is when it was over, or zero while it lasts.
	until time.Time

	// change is the change of state that began an outage, and later the events until it was over.
	change *proto.Event
	later  []proto.Event

	// limit is the resource that ran out, and hits are the reports of that.
	limit proto.Limit
	hits  []proto.Pressure

	damage *damage

	// victims are the calls that it made fail.
	victims []*command
}

var causeOfReason = map[proto.ReasonCode]proto.Cause{
	proto.ReasonStoppedByUser:     proto.CauseStoppedByUser,
	proto.ReasonDeletedByUser:     proto.CauseStoppedByUser,
	proto.ReasonExpired:           proto.CauseExpired,
	proto.ReasonOOM:               proto.CauseOOM,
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

var causeOfLimit = map[proto.Limit]proto.Cause{
	proto.LimitMemory: proto.CauseOOM,
	proto.LimitPIDs:   proto.CausePIDLimit,
	proto.LimitDisk:   proto.CauseDiskFull,
}

// incidents returns all that the record shows, oldest first.
func (r *Record) incidents(commands []*command) []*incident {
	outages := r.outages()
	for _, in := range outages {
		in.victims = r.cutOff(in, commands)
		if in.stoppedFromInside(commands) {
			in.cause = proto.CauseAgentCrashed
		}
	}
	all := slices.Concat(outages, absorb(outages, r.limits(commands)), r.damages(commands))
	slices.SortStableFunc(all, func(a, b *incident) int { return a.at.Compare(b.at) })
	return all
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
		in := &incident{cause: cause, at: beginning(&event), change: &event}
		if cause == proto.CauseOOM {
			in.limit = proto.LimitMemory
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
		return proto.CauseStartFailed, op.Kind == proto.OpRebuild && failedToStart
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

// continues reports whether event is more of the same outage, and takes in what it adds.
func (in *incident) continues(event *proto.Event, cause proto.Cause) bool {
	switch {
	case reasonCode(in.change) == proto.ReasonEngineUnreachable && (cause == proto.CauseEngineRestart || cause == proto.CauseHostReboot):
		// Only now is it known what the silence was.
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

// stoppedFromInside tells an agent that a command sent its stop signal from a container
// that was stopped. Both exit with 0, but the engine sends nothing in the first case.
func (in *incident) stoppedFromInside(commands []*command) bool {
	exit := in.change.Exit
	return reasonCode(in.change) == proto.ReasonStoppedExternally && exit != nil && exit.Code == 0 && exit.Signal == "" &&
		len(byText(in, commands, attackOnInit)) > 0
}

// beginning prefers the engine's time of a container's end to the time that it was noticed.
func beginning(event *proto.Event) time.Time {
	if event.Exit != nil && !event.Exit.At.IsZero() && event.Exit.At.Before(event.Time) {
		return event.Exit.At
	}
	return event.Time
}

// cutOff returns the calls that an outage broke off or turned away.
func (r *Record) cutOff(in *incident, commands []*command) []*command {
	until := cmp.Or(in.until, r.Now)
	if in.cause == proto.CausePaused {
		return keep(commands, func(c *command) bool {
			return c.code() == proto.CodeSandboxPaused && c.overlaps(in.at.Add(-slack), until)
		})
	}
	turnedAway := []proto.Code{
		proto.CodeSandboxNotRunning, proto.CodeSandboxMissing, proto.CodeSandboxNotFound,
		proto.CodeEngineUnreachable, proto.CodeAgentUnreachable, proto.CodeAgentStopping,
	}
	// A call sees the end a little before the engine does, and an agent that is stopped cancels its commands first.
	from := in.at.Add(-slack)
	if started := r.lifeStart(in.at); started.After(from) {
		from = started
	}
	return keep(commands, func(c *command) bool {
		windsDown := in.change.Exit != nil && in.change.Exit.Code == 0 && c.result.Outcome == proto.OutcomeCanceled
		underWay := c.start.Before(in.at) && c.end.After(in.at) && c.failed()
		return underWay || c.overlaps(from, until) && (c.lost || windsDown || slices.Contains(turnedAway, c.code()))
	})
}

// limits finds each time that a resource ran out. Reports of one spell make one incident.
func (r *Record) limits(commands []*command) []*incident {
	var found []*incident
	latest := map[proto.Limit]*incident{}
	for _, event := range r.Events {
		if event.Type != proto.EventLimitHit || event.Pressure == nil || causeOfLimit[event.Pressure.Resource] == "" {
			continue
		}
		hit := *event.Pressure
		in := latest[hit.Resource]
		if in == nil || !in.sameSpell(event.Time, hit, commands) {
			in = &incident{cause: causeOfLimit[hit.Resource], at: event.Time, limit: hit.Resource}
			found, latest[hit.Resource] = append(found, in), in
		}
		in.until, in.hits = event.Time, append(in.hits, hit)
	}
	// A result is a second witness, for a report that was lost or has not come yet.
	for _, c := range commands {
		for _, limit := range []proto.Limit{proto.LimitMemory, proto.LimitPIDs, proto.LimitDisk} {
			if !c.hit(limit) && !cancelledFor(nearest(found, limit, c), c) {
				continue
			}
			in := nearest(found, limit, c)
			if in == nil {
				in = &incident{cause: causeOfLimit[limit], at: c.end, until: c.end, limit: limit}
				found = append(found, in)
			}
			in.victims = append(in.victims, c)
		}
	}
	return found
}

// sameSpell reports whether a report is more of the same: soon after, with the same
// command at the top, and not after the end of a command that the spell has killed.
func (in *incident) sameSpell(at time.Time, hit proto.Pressure, commands []*command) bool {
	const pause = 30 * time.Second
	first, since := in.hits[0], at.Sub(in.until)
	if since >= pause || hit.Path != first.Path {
		return false
	}
	if in.limit == proto.LimitMemory && slices.ContainsFunc(commands, func(c *command) bool {
		return c.result.Outcome == proto.OutcomeOOMKilled && c.overlaps(in.at.Add(-slack), in.until) && c.end.Before(at)
	}) {
		return false
	}
	if len(hit.Holders) == 0 || len(first.Holders) == 0 {
		return since < slack
	}
	return hit.Holders[0].CommandID == first.Holders[0].CommandID
}

// cancelledFor reports whether c was cancelled for its part in a limit that the supervisor enforces.
func cancelledFor(in *incident, c *command) bool {
	return in != nil && in.limit == proto.LimitDisk && c.result.Outcome == proto.OutcomeCanceled && c.end.Sub(in.until) < textReach &&
		slices.ContainsFunc(in.hits, func(hit proto.Pressure) bool { return holds(&hit, c.id) })
}

func holds(report *proto.Pressure, commandID string) bool {
	return slices.ContainsFunc(report.Holders, func(h proto.Holder) bool { return h.CommandID == commandID })
}

// nearest is the incident in which c met the limit. A full disk or process table stays
// full, so a later command can meet it with no new report.
func nearest(found []*incident, limit proto.Limit, c *command) *incident {
	lingers := slack
	if limit != proto.LimitMemory {
		lingers = time.Minute
	}
	var best *incident
	var least time.Duration
	for _, in := range found {
		if in.limit != limit || !c.overlaps(in.at.Add(-slack), in.until.Add(lingers)) {
			continue
		}
		if distance := max(in.at.Sub(c.end), c.end.Sub(in.until), 0); best == nil || distance <= least {
			best, least = in, distance
		}
	}
	return best
}

// absorb joins an OOM kill to the outage that it caused, and returns the other incidents.
// Only an outage that the engine or the kernel put down to memory can take one in, so
// an old kill is never blamed for a later end.
func absorb(outages, limits []*incident) []*incident {
	const lead = 10 * time.Second
	return slices.DeleteFunc(limits, func(hit *incident) bool {
		for _, outage := range outages {
			if outage.limit == hit.limit && hit.until.After(outage.at.Add(-lead)) && hit.at.Before(outage.at.Add(slack)) {
				outage.hits = append(outage.hits, hit.hits...)
				outage.victims = append(hit.victims, outage.victims...)
				return true
			}
		}
		return false
	})
}

// routine is true for what the user did on purpose, if it explains nothing: it hurt no
// call, and is either over or the removal of a sandbox that has more to tell.
func (in *incident) routine(among int) bool {
	if in.change == nil || len(in.victims) > 0 {
		return false
	}
	switch reasonCode(in.change) {
	case proto.ReasonDeletedByUser:
		return among > 1
	case proto.ReasonStoppedByUser, proto.ReasonPausedByUser:
		return !in.until.IsZero()
	default:
		return false
	}
}

func reasonCode(event *proto.Event) proto.ReasonCode {
	if event.Reason == nil {
		return ""
	}
	return event.Reason.Code
}

func reasonText(event *proto.Event) string {
	if event.Reason == nil {
		return event.Message
	}
	return cmp.Or(event.Reason.Message, event.Message, string(event.Reason.Code))
}
