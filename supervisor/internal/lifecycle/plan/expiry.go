package plan

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Activity is what is known of a sandbox's use.
type Activity struct {
	// Last is when it last had a call or running work. It is zero unless the sandbox runs.
	Last time.Time
	// LastCall is when it last had a call, in any state.
	LastCall time.Time
	// Checked is when the latest probe that was answered began.
	Checked time.Time
}

// restartTTL starts the TTL again, unless an extension reaches further.
func (r *Record) restartTTL(now time.Time) {
	if r.Spec.TTL > 0 {
		r.ExpiresAt = later(r.ExpiresAt, now.Add(r.Spec.TTL.Duration()))
	}
}

// scheduleDelete sets when a sandbox that is being stopped is deleted. A second stop does not move that
// time. A stop for disk use never leads to a delete, because the user neither asked for it nor scheduled it.
func (r *Record) scheduleDelete(why proto.Reason, now time.Time) {
	switch {
	case why.Code == proto.ReasonDiskPressure:
		r.DeleteAt = time.Time{}
	case r.Spec.DeleteAfter > 0 && (r.Goal != Stopped || r.DeleteAt.IsZero()):
		r.DeleteAt = now.Add(r.Spec.DeleteAfter.Duration())
	}
}

// Deadlines are the times at which a sandbox expires. One that does not apply is zero.
type Deadlines struct{ TTL, Idle, Orphan, Delete time.Time }

// First returns the earliest deadline, or zero.
func (d Deadlines) First() time.Time {
	return Earliest(Earliest(d.TTL, d.Idle), Earliest(d.Orphan, d.Delete))
}

// Deadlines returns the deadlines that apply in the sandbox's present state.
func (r *Record) Deadlines(a Activity) (d Deadlines) {
	if r.Goal == Stopped {
		d.Delete = r.DeleteAt
	}
	if r.Pool.Waiting() || r.Goal == Deleted || r.Goal == Stopped && r.Spec.OnExpiry != proto.ExpiryDelete {
		return d
	}
	if r.AtTimeout == "" || r.Goal == Running {
		d.TTL = r.ExpiresAt
	}
	if r.Spec.IdleTimeout > 0 && !a.Last.IsZero() {
		d.Idle = later(r.IdleNotBefore, a.Last.Add(r.Spec.IdleTimeout.Duration()))
	}
	if r.Spec.OrphanTimeout > 0 {
		d.Orphan = later(r.IdleNotBefore, a.LastCall.Add(r.Spec.OrphanTimeout.Duration()))
	}
	return d
}

// Expired returns the request that stops or deletes a sandbox past a deadline. The idle timeout needs
// a probe from after its deadline, because work may have begun since the probe before.
func (r *Record) Expired(a Activity, now time.Time) (Request, bool) {
	req := Request{Kind: proto.OpStop}
	if r.Spec.OnExpiry == proto.ExpiryDelete {
		req.Kind = proto.OpDelete
	}
	switch d := r.Deadlines(a); {
	case Passed(d.Delete, now):
		req = Request{Kind: proto.OpDelete, Why: *reason(proto.ReasonExpired, "it was stopped for %s", human.Duration(r.Spec.DeleteAfter.Duration()))}
	case Passed(d.TTL, now) && r.AtTimeout != "":
		req = r.timedOut()
	case Passed(d.TTL, now):
		req.Why = *reason(proto.ReasonExpired, "its TTL of %s ran out", human.Duration(r.Spec.TTL.Duration()))
	case Passed(d.Orphan, now):
		req.Why = *reason(proto.ReasonExpired, "no client has called it for %s", human.Duration(r.Spec.OrphanTimeout.Duration()))
	case Passed(d.Idle, a.Checked):
		req.Why = *reason(proto.ReasonExpired, "it was idle for %s", human.Duration(r.Spec.IdleTimeout.Duration()))
	default:
		return Request{}, false
	}
	return req, true
}

// Extend moves each deadline that applies later.
func (r *Record) Extend(by time.Duration, a Activity, f Facts) *proto.Error {
	d := r.Deadlines(a)
	switch {
	case !d.First().IsZero():
	case r.Spec.TTL == 0 && r.Spec.IdleTimeout == 0 && r.Spec.OrphanTimeout == 0 && r.Goal != Deleted:
		return proto.CodeInvalidRequest.Errorf("cannot extend %s: it has no TTL and no idle timeout, so it runs until it is stopped", r.Spec.Name)
	default:
		return r.Refusal("extend", r.Status(f))
	}
	for field, deadline := range map[*time.Time]time.Time{&r.ExpiresAt: d.TTL, &r.IdleNotBefore: later(d.Idle, d.Orphan), &r.DeleteAt: d.Delete} {
		if !deadline.IsZero() {
			*field = later(deadline, f.Now).Add(by)
		}
	}
	return nil
}

// Passed reports whether there is a deadline, and now is not before it.
func Passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Earliest returns the earlier of two times, ignoring one that is zero.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
