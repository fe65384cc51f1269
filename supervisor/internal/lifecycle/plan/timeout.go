package plan

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Timeout replaces a sandbox's TTL with one that counts from now, and only while the sandbox is meant to run.
type Timeout struct {
	After time.Duration
	// Then is a delete, a stop or a pause.
	Then proto.OperationKind
	// OnlyLater keeps a running sandbox's deadline if that is later.
	OnlyLater bool
}

// SetTimeout applies t.
func (r *Record) SetTimeout(t Timeout, f Facts) *proto.Error {
	deadline := f.Now.Add(t.After)
	switch {
	case r.Goal == Deleted:
		return r.Refusal("set the timeout of", r.Status(f))
	case t.OnlyLater && r.Goal == Running && r.ExpiresAt.After(deadline):
		return nil
	}
	r.Spec.TTL, r.ExpiresAt, r.AtTimeout, r.Spec.OnExpiry = proto.MillisOf(t.After), deadline, t.Then, proto.ExpiryStop
	if t.Then == proto.OpDelete {
		r.Spec.OnExpiry = proto.ExpiryDelete
	}
	return nil
}

// timedOut is the request at the end of a timeout. A pause cuts no work short, so it is no expiry.
func (r *Record) timedOut() Request {
	why := reason(proto.ReasonExpired, "its timeout of %s ran out", human.Duration(r.Spec.TTL.Duration()))
	if r.AtTimeout == proto.OpPause {
		why.Code = proto.ReasonPausedByUser
	}
	return Request{Kind: r.AtTimeout, Why: *why}
}
