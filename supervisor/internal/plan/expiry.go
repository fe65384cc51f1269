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

// Deadlines returns when the TTL and the idle timeout run out. One that does not apply is zero.
func (r *Record) Deadlines(a Activity) (ttl, idle time.Time) {
	if r.Goal == Deleted || r.Goal == Stopped && r.Spec.OnExpiry != proto.ExpiryDelete {
		return ttl, idle
	}
	if r.Spec.IdleTimeout > 0 && !a.Last.IsZero() {
		idle = later(r.IdleFloor, a.Last.Add(r.Spec.IdleTimeout.Duration()))
	}
	return r.ExpiresAt, idle
}

// Expired returns the request that ends a sandbox whose time is up. Being idle takes the
// word of a probe from after the deadline, since work may have begun since the one before.
func (r *Record) Expired(a Activity, now time.Time) (Request, bool) {
	req := Request{Kind: proto.OpStop}
	if r.Spec.OnExpiry == proto.ExpiryDelete {
		req.Kind = proto.OpDelete
	}
	switch ttl, idle := r.Deadlines(a); {
	case !ttl.IsZero() && !now.Before(ttl):
		req.Why = *reason(proto.ReasonExpired, "its TTL of %s ran out", human.Duration(r.Spec.TTL.Duration()))
	case !idle.IsZero() && !a.Checked.Before(idle):
		req.Why = *reason(proto.ReasonExpired, "it was idle for %s", human.Duration(r.Spec.IdleTimeout.Duration()))
	default:
		return Request{}, false
	}
	return req, true
}

// Extend moves both deadlines later.
func (r *Record) Extend(by time.Duration, a Activity, f Facts) *proto.Error {
	ttl, idle := r.Deadlines(a)
	switch {
	case r.Spec.TTL == 0 && r.Spec.IdleTimeout == 0:
		return proto.CodeInvalidRequest.Errorf("cannot extend %s: it has no TTL and no idle timeout, so it never expires", r.Spec.Name)
	case ttl.IsZero() && idle.IsZero():
		return r.Refusal("extend", r.Standing(f))
	}
	if !ttl.IsZero() {
		r.ExpiresAt = later(ttl, f.Now).Add(by)
	}
	if !idle.IsZero() {
		r.IdleFloor = later(idle, f.Now).Add(by)
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
