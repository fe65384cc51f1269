package plan

import (
	"cmp"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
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
	Update  proto.UpdateRequest  `json:"update,omitzero"`
	// Allow, if set, holds the network rules that an update stores.
	Allow []string      `json:"allow,omitzero"`
	Reset *proto.Origin `json:"reset,omitempty"`
}

// Begin makes req the sandbox's goal, or refuses it and changes nothing. Call Notice with the same facts first.
func (r *Record) Begin(req Request, f Facts) *proto.Error {
	if err := r.refuse(req, f); err != nil {
		return err
	}
	if r.Rebuild != nil && !r.Rebuild.Verified {
		r.Rebuild.RollingBack = true // Its operation ended while the engine was down.
	}
	r.Failure, r.DataLoss, r.RetryAt, r.progressAt, r.attempts, r.gaveUp = nil, "", time.Time{}, f.Now, 0, false
	r.image, r.Update = imageUnchecked, nil
	if req.Kind == proto.OpStop || req.Kind == proto.OpDelete || req.Kind == proto.OpRebuild || req.Kind == proto.OpReset {
		r.liftCPUToEnd(f)
	}
	switch req.Kind {
	case proto.OpCreate, proto.OpStart:
		if r.Goal == "" && f.Unadmitted != "" {
			r.turnAway(f)
			break
		}
		r.Creating = r.Goal == ""
		r.Goal, r.StartRequested, r.Hold, r.Crashes, r.Run.RequestWaiting = Running, true, nil, 0, false
		r.restartTTL(f.Now)
		if is(f.Current(), driver.Running) && f.Agent >= Unresponsive {
			r.markForKill(f)
		}
	case proto.OpUpdate:
		if r.Update = new(Updated(r.Spec, req.Update)); req.Allow != nil {
			r.Update.Allow = req.Allow
		}
	case proto.OpPause:
		r.Goal, r.Why = Paused, req.Why
	case proto.OpStop:
		r.scheduleDelete(req.Why, f.Now)
		r.Goal, r.Why, r.StartRequested, r.Creating, r.Hold, r.Outage, r.Recovery = Stopped, req.Why, false, false, nil, nil, ""
	case proto.OpDelete:
		r.Goal, r.Why, r.Hold, r.Rebuild, r.UnusedVolumes = Deleted, req.Why, nil, nil, nil
		r.StartRequested, r.Creating, r.WorkspaceOnHost, r.KeptOnHost = false, false, false, nil
	case proto.OpRebuild:
		r.Rebuild = &Rebuild{Operation: req.Operation, Spec: Rebuilt(r.Spec, req.Rebuild), Force: req.Rebuild.Force}
		r.StartRequested, r.Creating, r.Run.RequestWaiting = false, false, false
		if old := f.Current(); old != nil {
			r.Rebuild.Old, r.Rebuild.OldWasUp = old.ID, live(old)
			r.Rebuild.CopyWorkspace = r.inContainer() && !r.WorkspaceOnHost && (!r.Volatile() || live(old))
		}
		r.beginKeeping(req.Rebuild.Keep, f.Current())
	case proto.OpReset:
		r.beginReset(req, f)
	}
	return nil
}

func (r *Record) refuse(req Request, f Facts) *proto.Error {
	status, verb := r.Status(f), string(req.Kind)
	switch {
	case req.Kind == proto.OpCreate || req.Kind == proto.OpDelete:
		return nil
	case r.Goal == Deleted:
		return r.Refusal(verb, status)
	case req.Kind == proto.OpPause && status.State != proto.StateRunning && status.State != proto.StatePaused,
		req.Kind == proto.OpPause && status.State == proto.StateRunning && f.Agent >= Unresponsive,
		req.Kind == proto.OpStart && status.State == proto.StateMissing:
		return r.Refusal(verb, status)
	case (req.Kind == proto.OpRebuild || req.Kind == proto.OpReset || req.Kind == proto.OpUpdate) && r.Rebuild != nil:
		return hint.With(proto.CodeBusy.Errorf("cannot %s %s: an earlier rebuild is still being rolled back", verb, r.Spec.Name),
			r.hint(proto.ActionEvents, "that shows what holds it up"))
	case req.Kind == proto.OpRebuild && !req.Rebuild.Force && r.workspaceLost(f):
		return r.lostError()
	case req.Kind == proto.OpReset:
		return r.refuseReset()
	}
	return nil
}

// Outcome reports whether the operation that was begun last has ended, and how.
func (r *Record) Outcome(kind proto.OperationKind, f Facts) (ended bool, failure *proto.Error) {
	c := f.Current()
	switch {
	case r.IsDeleted() || r.gaveUp:
		return true, r.failureOf(kind)
	case f.Err != nil:
		return r.overdue(f), proto.CodeEngineUnreachable.Errorf("cannot finish the %s of %s: %w", kind, r.Spec.Name, f.Err).
			WithHint("start the engine, and the supervisor goes on from here")
	case kind == proto.OpUpdate:
		ended = r.Update == nil
	case r.Goal == Deleted || r.Rebuild != nil || r.StartRequested || r.CPULift != nil || len(r.UnusedVolumes) > 0:
		ended = false
	case r.AwaitsHealth(kind, f):
		return r.healthOutcome(f)
	case kind == proto.OpStop:
		ended = !live(c)
	case kind == proto.OpPause:
		if status := r.Status(f); status.State != proto.StateRunning && status.State != proto.StatePaused {
			return true, r.Refusal("pause", status)
		}
		ended = is(c, driver.Paused)
	default:
		ended = true
	}
	if !ended && r.overdue(f) && r.Next(f).Action == Wait {
		late := proto.CodeDeadline.Errorf("cannot finish the %s of %s: no progress in %s", kind, r.Spec.Name, human.Duration(r.policy.PendingDeadline))
		return true, cmp.Or(r.Failure, hint.With(late, r.hint(proto.ActionStatus, "the supervisor keeps trying")))
	}
	return ended, r.Failure
}

func (r *Record) failureOf(kind proto.OperationKind) *proto.Error {
	if r.IsDeleted() && kind == proto.OpDelete {
		return nil
	}
	return r.Failure
}

// HaltForDisk returns the request that halts a sandbox which is filling the host's disk, and whether it is still needed.
// It asks for a pause where a stop would lose the workspace.
func (r *Record) HaltForDisk(why proto.Reason) (Request, bool) {
	req := Request{Kind: proto.OpStop, Why: why}
	if r.Volatile() {
		req.Kind = proto.OpPause
	}
	return req, r.Goal == Running
}

// Rebuilt is s with the changes that req asks for.
func Rebuilt(s proto.Spec, req proto.RebuildRequest) proto.Spec {
	if req.Image != "" && req.Image != s.Image {
		s.From = ""
	}
	s.Image, s.Limits = cmp.Or(req.Image, s.Image), spec.Override(s.Limits, req.Limits)
	return s
}

// Adopt makes the record of a sandbox that the store does not know. Its goal is the state that it is in.
// f must have a container or a volume.
func Adopt(f Facts) Record {
	r := Record{Goal: Stopped, HadContainer: true, RecoveredVia: proto.RecoveryAdopted}
	c := f.Current()
	var settings driver.Settings
	if c != nil {
		settings = c.Settings
	} else {
		settings = f.Volume.Settings
	}
	r.ID, r.RunID, r.Spec, r.CreatedAt = settings.ID, settings.RunID, settings.Spec, cmp.Or(settings.CreatedAt, f.Now)
	r.Origin, r.Generation = settings.Origin, settings.Generation
	r.Pool = settings.Pool
	if ident.Check("an id", r.ID) != nil || ident.Check("an id", r.RunID) != nil {
		r.ID, r.RunID = "", "" // The caller gives it new ones.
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
	// Extensions were lost with the store, so the TTL starts again. DeleteAfter waits for a
	// requested stop, because a sandbox that is not running now may only have gone down with the host.
	r.restartTTL(f.Now)
	return r
}
