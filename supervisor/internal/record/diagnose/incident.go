package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An incident is one thing that went wrong, before it is explained. It is an outage, a
// limit that was hit, damage to the system's files, or trouble that goes on now.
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
	return append(all, r.trouble(all)...)
}

// routine is true for what the user did on purpose, if it explains nothing: it hurt no
// call, and is either over or the end of a deleted sandbox.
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
