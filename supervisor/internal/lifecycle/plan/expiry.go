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
	// Checked is when the latest probe that was answered began.
	Checked time.Time
}

// renew starts the TTL again, unless an extension reaches further.
func (r *Record) renew(now time.Time) {
	if r.Spec.TTL > 0 {
		r.ExpiresAt = later(r.ExpiresAt, now.Add(r.Spec.TTL.Duration()))
	}
}

// stopped starts the time that a stopped sandbox is kept for. A second stop does not start it
// again, and one that was neither asked for nor set to happen must not lead to a delete.
func (r *Record) stopped(why proto.Reason, now time.Time) {
	switch {
	case why.Code == proto.ReasonDiskPressure:
		r.DeleteAt = time.Time{}
	case r.Spec.DeleteAfter > 0 && (r.Goal != Stopped || r.DeleteAt.IsZero()):
		r.DeleteAt = now.Add(r.Spec.DeleteAfter.Duration())
	}
}

// Deadlines are when a sandbox's time is up. One that does not apply is zero.
type Deadlines struct{ TTL, Idle, Kept time.Time }

// First is the earliest, or zero.
func (d Deadlines) First() time.Time { return Earliest(d.TTL, Earliest(d.Idle, d.Kept)) }

// Deadlines returns those that apply where the sandbox stands.
func (r *Record) Deadlines(a Activity) (d Deadlines) {
	if r.Goal == Stopped {
		d.Kept = r.DeleteAt
	}
	if r.Goal == Deleted || r.Goal == Stopped && r.Spec.OnExpiry != proto.ExpiryDelete {
		return d
	}
	if d.TTL = r.ExpiresAt; r.Spec.IdleTimeout > 0 && !a.Last.IsZero() {
		d.Idle = later(r.IdleFloor, a.Last.Add(r.Spec.IdleTimeout.Duration()))
	}
	return d
}

// Expired returns the request that ends a sandbox whose time is up. Being idle takes the
// word of a probe from after the deadline, since work may have begun since the one before.
func (r *Record) Expired(a Activity, now time.Time) (Request, bool) {
	req := Request{Kind: proto.OpStop}
	if r.Spec.OnExpiry == proto.ExpiryDelete {
		req.Kind = proto.OpDelete
	}
	switch d := r.Deadlines(a); {
	case Passed(d.Kept, now):
		req = Request{Kind: proto.OpDelete, Why: *reason(proto.ReasonExpired, "it was stopped for %s", human.Duration(r.Spec.DeleteAfter.Duration()))}
	case Passed(d.TTL, now):
		req.Why = *reason(proto.ReasonExpired, "its TTL of %s ran out", human.Duration(r.Spec.TTL.Duration()))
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
	case r.Spec.TTL == 0 && r.Spec.IdleTimeout == 0 && r.Goal != Deleted:
		return proto.CodeInvalidRequest.Errorf("cannot extend %s: it has no TTL and no idle timeout, so it runs until it is stopped", r.Spec.Name)
	default:
		return r.Refusal("extend", r.Standing(f))
	}
	for field, deadline := range map[*time.Time]time.Time{&r.ExpiresAt: d.TTL, &r.IdleFloor: d.Idle, &r.DeleteAt: d.Kept} {
		if !deadline.IsZero() {
			*field = later(deadline, f.Now).Add(by)
		}
	}
	return nil
}

// Passed reports whether there is a deadline, and now is not before it.
func Passed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// Earliest ignores zero times.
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
