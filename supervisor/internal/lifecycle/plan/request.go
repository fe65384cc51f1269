package plan

import (
	"cmp"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// A Request is what an operation asks for.
type Request struct {
	Operation string              `json:"operation"`
	Kind      proto.OperationKind `json:"kind"`
	// Why is shown as the reason for a stop, pause or delete.
	Why     proto.Reason         `json:"why,omitzero"`
	Rebuild proto.RebuildRequest `json:"rebuild,omitzero"`
}

// Begin makes req the sandbox's goal, or refuses it and changes nothing. It follows Notice of the same facts.
func (r *Record) Begin(req Request, f Facts) *proto.Error {
	if err := r.refuse(req, f); err != nil {
		return err
	}
	if r.Swap != nil && !r.Swap.Verified {
		r.Swap.Abandoned = true // it outlived its operation, while the engine was away
	}
	r.Failure, r.Loss, r.RetryAt, r.progressAt, r.attempts, r.stuck = nil, "", time.Time{}, f.Now, 0, false
	switch req.Kind {
	case proto.OpCreate, proto.OpStart:
		r.Unborn = r.Goal == ""
		r.Goal, r.Owed, r.Hold, r.Crashes, r.Run.Trial = Running, true, nil, 0, false
		r.renew(f.Now)
		if is(f.Current(), driver.Running) && f.Agent >= Unresponsive {
			r.condemn(f)
		}
	case proto.OpPause:
		r.Goal, r.Why = Paused, req.Why
	case proto.OpStop:
		r.stopped(req.Why, f.Now)
		r.Goal, r.Why, r.Owed, r.Unborn, r.Hold, r.Down, r.Via = Stopped, req.Why, false, false, nil, nil, ""
	case proto.OpDelete:
		r.Goal, r.Why, r.Owed, r.Hold, r.Swap, r.Carrying = Deleted, req.Why, false, nil, nil, false
	case proto.OpRebuild:
		r.Swap = &Swap{Operation: req.Operation, Spec: Rebuilt(r.Spec, req.Rebuild), Force: req.Rebuild.Force}
		r.Owed, r.Unborn, r.Run.Trial = false, false, false
		if old := f.Current(); old != nil {
			r.Swap.Old, r.Swap.WasUp = old.ID, live(old)
			r.Swap.Carry = r.inContainer() && !r.Carrying && (!r.Volatile() || live(old))
		}
	}
	return nil
}

func (r *Record) refuse(req Request, f Facts) *proto.Error {
	standing, verb := r.Standing(f), string(req.Kind)
	switch {
	case req.Kind == proto.OpCreate || req.Kind == proto.OpDelete:
		return nil
	case r.Goal == Deleted:
		return r.Refusal(verb, standing)
	case req.Kind == proto.OpPause && standing.State != proto.StateRunning && standing.State != proto.StatePaused,
		req.Kind == proto.OpPause && standing.State == proto.StateRunning && f.Agent >= Unresponsive,
		req.Kind == proto.OpStart && standing.State == proto.StateMissing:
		return r.Refusal(verb, standing)
	case req.Kind == proto.OpRebuild && r.Swap != nil:
		return proto.CodeBusy.Errorf("cannot rebuild %s: an earlier rebuild is still being rolled back", r.Spec.Name).
			WithHint("run `bulkhead events %s` to see what holds it up", r.Spec.Name)
	case req.Kind == proto.OpRebuild && !req.Rebuild.Force && r.workspaceLost(f):
		return r.lostError()
	}
	return nil
}

// Verdict reports whether the operation that was begun last has ended, and how.
func (r *Record) Verdict(kind proto.OperationKind, f Facts) (ended bool, failure *proto.Error) {
	c := f.Current()
	switch {
	case r.Gone() || r.stuck:
		return true, r.failureOf(kind)
	case f.Err != nil:
		return r.overdue(f), proto.CodeEngineUnreachable.Errorf("cannot finish the %s of %s: %w", kind, r.Spec.Name, f.Err).
			WithHint("start the engine, and the supervisor goes on from here")
	case r.Goal == Deleted || r.Swap != nil || r.Owed:
		ended = false
	case kind == proto.OpStop:
		ended = !live(c)
	case kind == proto.OpPause:
		if standing := r.Standing(f); standing.State != proto.StateRunning && standing.State != proto.StatePaused {
			return true, r.Refusal("pause", standing)
		}
		ended = is(c, driver.Paused)
	default:
		ended = true
	}
	if !ended && r.overdue(f) && r.Next(f).Action == Wait {
		return true, cmp.Or(r.Failure, proto.CodeDeadline.
			Errorf("cannot finish the %s of %s: no progress in %s", kind, r.Spec.Name, human.Duration(r.policy.PendingDeadline)).
			WithHint("run `bulkhead status %s`; the supervisor keeps trying", r.Spec.Name))
	}
	return ended, r.Failure
}

func (r *Record) failureOf(kind proto.OperationKind) *proto.Error {
	if r.Gone() && kind == proto.OpDelete {
		return nil
	}
	return r.Failure
}

// Curb returns the request that halts a sandbox which is filling the host, unless that has been made.
// It is a pause where a stop would lose the workspace.
func (r *Record) Curb(why proto.Reason) (Request, bool) {
	req := Request{Kind: proto.OpStop, Why: why}
	if r.Volatile() {
		req.Kind = proto.OpPause
	}
	return req, r.Goal == Running
}

// Rebuilt is s with the changes that req asks for.
func Rebuilt(s proto.Spec, req proto.RebuildRequest) proto.Spec {
	s.Image, s.Limits = cmp.Or(req.Image, s.Image), spec.Override(s.Limits, req.Limits)
	return s
}

// Adopt makes the record of a sandbox that the store does not know, to be kept in the state that it is in.
// Something of it must exist.
func Adopt(f Facts) Record {
	r := Record{Goal: Stopped, Made: true, RecoveredVia: proto.RecoveryAdopted}
	c := f.Current()
	var settings driver.Settings
	if c != nil {
		settings = c.Settings
	} else {
		settings = f.Volume.Settings
	}
	r.ID, r.RunID, r.Spec, r.CreatedAt = settings.ID, settings.RunID, settings.Spec, cmp.Or(settings.CreatedAt, f.Now)
	if ident.Check("an id", r.ID) != nil || ident.Check("an id", r.RunID) != nil {
		r.ID, r.RunID = "", "" // the caller gives it new ones
	}
	r.Spec.Recover = cmp.Or(r.Spec.Recover, proto.RecoverAuto)
	if r.Spec.Storage == "" {
		r.Spec.Storage = proto.StorageEphemeral
		if f.Volume != nil {
			r.Spec.Storage = proto.StoragePersistent
		}
	}
	switch {
	case is(c, driver.Paused):
		r.Goal, r.Why = Paused, *reason(proto.ReasonAdopted, "it was paused when it was adopted")
	case live(c):
		r.Goal = Running
	default:
		r.Why = *reason(proto.ReasonAdopted, "it was not running when it was adopted")
	}
	// Extensions were lost with the store, so its time starts afresh. DeleteAfter waits for a
	// stop that was asked for: what is not running now may only have gone down with the host.
	r.renew(f.Now)
	return r
}
