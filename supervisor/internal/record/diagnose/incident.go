package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An incident is one thing that went wrong, before it is explained. It is an outage, a limit
// that was hit, a command that timed out or was lost, damage to the system's files, or bad health.
type incident struct {
	cause proto.Cause
	fault proto.Fault
	at    time.Time
	// until is when it was over, or zero while it lasts.
	until time.Time

	// change is the change of state that began an outage, and later the events until it was over.
	change *proto.Event
	later  []proto.Event
	// noticed is the time of an outage's first event. For a stop that was asked for, that is before the container ended.
	noticed     time.Time
	stateBefore proto.State

	// limit is the resource that ran out, and hits are the reports of that.
	limit proto.Limit
	hits  []proto.Pressure
	// path is the file system that filled, unless that is the sandbox's whole disk.
	path string
	// host and unsure are as in [proto.Hit].
	host, unsure bool

	// detail is the supervisor's own account of a starvation.
	detail string

	damage *damage
	// denied are the latest refusals by the network rules.
	denied []proto.Event

	// victims are the calls that it made fail.
	victims []*command
}

// incidents returns all that the record shows, oldest first.
func (r *Record) incidents(commands []*command) []*incident {
	outages := r.outages()
	for _, in := range outages {
		in.victims = r.interruptedCalls(in, commands)
		if in.stoppedFromInside(commands) {
			in.cause = proto.CauseAgentCrashed
		}
	}
	all := slices.Concat(outages, mergeIntoOutages(outages, r.limits(commands)), r.damages(commands), r.starvations(commands), r.denials(commands), networkCuts(commands))
	all = append(all, r.unexplainedEnds(commands, all)...)
	slices.SortStableFunc(all, func(a, b *incident) int { return a.at.Compare(b.at) })
	all = append(all, r.degradation(all)...)
	for _, in := range all {
		in.fault = r.faultOf(in, commands)
	}
	return all
}

// unexplainedEnds makes an incident of each command that timed out or was lost, unless another incident explains it.
func (r *Record) unexplainedEnds(commands []*command, others []*incident) []*incident {
	explained := map[*command]bool{}
	for _, in := range others {
		for _, c := range in.victims {
			// An outage loses commands, and a used-up resource makes them slow.
			explained[c] = explained[c] || c.lost == (in.change != nil)
		}
	}
	var found []*incident
	for _, c := range commands {
		switch {
		case explained[c]:
		case c.result.Outcome == proto.OutcomeTimedOut:
			found = append(found, &incident{cause: proto.CauseTimedOut, at: c.end, until: c.end, victims: []*command{c}})
		case c.result.Outcome == proto.OutcomeLost && !r.changedStateNear(c):
			found = append(found, &incident{cause: proto.CauseUnknown, at: c.end, until: c.end, victims: []*command{c}})
		}
	}
	return found
}

// changedStateNear reports whether the sandbox left the running state, as in a rebuild, while c ran or soon after.
func (r *Record) changedStateNear(c *command) bool {
	return slices.ContainsFunc(r.Events, func(event proto.Event) bool {
		left := event.Type == proto.EventPreempted || event.Type == proto.EventStateChanged && event.To != proto.StateRunning
		return left && !event.Time.Before(c.start.Add(-slack)) && event.Time.Before(c.end.Add(suspectWindow))
	})
}

// endOf is when the incident was over, or the present.
func (r *Record) endOf(in *incident) time.Time { return cmp.Or(in.until, r.Now) }

func isGone(state proto.State) bool {
	return state == proto.StateDeleting || state == proto.StateDeleted
}

// routine is true for what the user did on purpose, if it explains nothing: it made no
// call fail, and is either over or the end of a deleted sandbox.
func (r *Record) routine(in *incident) bool {
	if in.change == nil || len(in.victims) > 0 {
		return false
	}
	switch reasonCode(in.change) {
	case proto.ReasonStoppedByUser, proto.ReasonPausedByUser, proto.ReasonDeletedByUser:
		return !in.until.IsZero() || isGone(r.Sandbox.State)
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
