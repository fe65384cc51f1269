package plan

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// retryPause is the wait after a step first fails. It grows with each attempt.
const retryPause = 150 * time.Millisecond

// After takes in how a step went. f is what the step was chosen from, with the time of its end.
// It returns the step that brought the sandbox back, when that completes a recovery.
func (r *Record) After(step Step, err error, f Facts) proto.Recovery {
	if err != nil {
		r.stumbled(step, proto.ErrorOf(err), f.Now)
		return ""
	}
	r.attempts, r.stuck, r.progressAt = 0, false, f.Now
	switch step.Action {
	case Fetch:
		r.Swap.Fetched = true
	case Start:
		r.launched(f, step.Container)
		r.Run.Trial = r.Owed || r.Swap != nil
		r.via(r.startedVia())
	case Stop:
		r.Run.Halted = r.Run.Container == step.Container.ID
	case Unpause:
		r.via(proto.RecoveryUnpaused)
	case Unpark:
		r.Via = proto.RecoveryRestoredBackup
	case Save:
		r.Carrying, r.filled, r.Swap.SavedFrom = true, "", step.Container.StartedAt
	case Fill:
		r.filled = step.Container.ID
	case Purge:
		r.DeletedAt = f.Now
	case Confirm:
		return r.confirm(f.Now)
	case Commit:
		r.commit(f.Now)
	case RollBack:
		r.rollBack(f)
	case Create, Kill, Pause, Park, Remove, Wait: // the next look tells
	}
	return ""
}

// via keeps the first step of a way back, which is the one that says what was wrong.
func (r *Record) via(step proto.Recovery) {
	if !r.Unborn && r.Swap == nil {
		r.Via = cmp.Or(r.Via, step)
	}
}

func (r *Record) confirm(now time.Time) (recovered proto.Recovery) {
	r.Run.Confirmed, r.Run.Trial = true, false
	if r.Swap != nil {
		r.Swap.Verified, r.Goal, r.Why = true, Running, proto.Reason{}
		r.Hold, r.Down, r.Crashes, r.Via, r.RecoveredVia = nil, nil, 0, "", ""
		return ""
	}
	// Starting what a request had stopped or paused is no recovery.
	if r.Down != nil || r.Via == proto.RecoveryRestoredBackup || r.Via == proto.RecoveryUnpaused && r.Why.Code == "" {
		recovered = r.Via
	}
	if r.Owed {
		r.renew(now)
	}
	if r.Goal == Running {
		r.Why = proto.Reason{}
	}
	r.RecoveredVia = cmp.Or(r.Via, r.RecoveredVia)
	r.Owed, r.Unborn, r.Carrying, r.Hold, r.Down, r.Via, r.RetryAt = false, false, false, nil, nil, "", time.Time{}
	return recovered
}

func (r *Record) commit(now time.Time) {
	r.Spec, r.Swap = r.Swap.Spec, nil
	r.Carrying = r.Carrying && r.Volatile() && r.filled == "" // the run that was filled may have ended
	r.Owed = r.Owed || r.Carrying && r.Goal == Running
	r.renew(now)
}

// rollBack closes a swap whose new container is gone. The goal is still what it was before.
func (r *Record) rollBack(f Facts) {
	s, old := r.Swap, f.find(r.Swap.Old)
	r.Swap, r.filled, r.Run.Trial = nil, "", false
	if s.Carry && old != nil && (!r.Volatile() || live(old) && old.StartedAt.Equal(s.SavedFrom)) {
		r.Carrying = false // the workspace never left
	}
	if s.Fetched && !live(old) && s.WasUp && r.Goal != Stopped && (old != nil || r.Carrying) {
		r.Owed, r.Via = true, proto.RecoveryRestoredBackup
	}
}

// stumbled tries a failed step again, after a fresh look: the world has often just moved.
func (r *Record) stumbled(step Step, err *proto.Error, now time.Time) {
	if err.Code == proto.CodeEngineUnreachable || err.Code == proto.CodeSuperseded {
		r.RetryAt = now.Add(retryPause)
		return
	}
	if r.attempts++; r.attempts < patience(step.Action, err.Code) {
		r.RetryAt = now.Add(time.Duration(r.attempts) * retryPause)
		return
	}
	r.attempts = 0
	s := r.Swap
	starting := s == nil && r.Goal != Stopped && r.Goal != Deleted && step.Action != Pause
	switch {
	case step.Action == Save:
		r.unsaved(err)
	case step.Action == Fill && s != nil && s.Force && !s.Carry:
		// An earlier rebuild left this copy, and it has failed to go back before.
		r.Carrying, r.Loss = false, "the workspace could not be put back whole, and its copy was given up: "+err.Message
	case s != nil && s.Verified && !s.Abandoned:
		s.Old = "" // it stays behind as a backup
	case s != nil && !s.Abandoned, starting && r.Owed:
		r.failAt(step, err)
	case starting:
		if r.strike(now) {
			r.failAt(step, err)
		}
	default:
		// The goal stands, and is tried for again now and then.
		r.Failure, r.stuck, r.RetryAt = cmp.Or(r.Failure, err), true, now.Add(r.policy.MaxBackoff)
	}
}

// patience is how many times a step may fail in a row.
func patience(action Action, code proto.Code) int {
	switch {
	case action == Fetch, code == proto.CodeImageNotFound, code == proto.CodePullFailed, code == proto.CodeDeadline,
		code == proto.CodeInvalidRequest, code == proto.CodeUnsupported, code == proto.CodeAgentUnusable:
		return 1
	case code == proto.CodeSandboxExists, action == Remove, action == Purge:
		return 10 // the engine may still be at work on the same call, from a supervisor that was killed
	}
	return 3
}

// failAt gives up over a step that keeps failing.
func (r *Record) failAt(step Step, err *proto.Error) {
	code := proto.ReasonStartFailed
	if err.Code == proto.CodeImageNotFound || err.Code == proto.CodePullFailed || err.Code == proto.CodeDeadline && step.Action == Create {
		code = proto.ReasonPullFailed
	}
	r.fail(err, code)
	if errors.Is(err, driver.ErrWedged) && r.Goal != Deleted {
		r.advise(r.renewal())
	}
	if step.Action == Fill {
		r.advise(fmt.Sprintf("bulkhead backup %[1]s %[1]s-rescued.tar && bulkhead rebuild %[1]s --force --yes"+
			" # its workspace is kept as a copy that would not go back in, so this saves that first", r.Spec.Name))
	}
}

// renewal is the hint for a container that no start mends.
func (r *Record) renewal() string {
	return "bulkhead rebuild " + r.Spec.Name + " --yes # that keeps the workspace, and renews the other files"
}

// advise gives a sandbox that was just put on hold a hint other than a start, if there is one.
func (r *Record) advise(hint string) {
	if hint == "" || r.Swap != nil {
		return
	}
	if r.Hold.Hint = hint; r.Failure != nil {
		r.Failure = r.Failure.WithHint("%s", r.Hold.advice())
	}
}

// fail gives up bringing the sandbox up. A create that was refused is undone, so that its name
// is free for the corrected one. One that only ran out of time is kept, to be started later.
func (r *Record) fail(err *proto.Error, code proto.ReasonCode) {
	if r.Swap != nil {
		r.abandon(err)
		return
	}
	why := proto.Reason{Code: code, Message: err.Message}
	if r.Unborn && err.Code != proto.CodeDeadline {
		r.Goal, r.Why = Deleted, why
	}
	r.Owed, r.Unborn, r.RetryAt, r.Failure = false, false, time.Time{}, cmp.Or(r.Failure, err)
	r.Hold = &Standing{State: proto.StateFailed, Reason: &why}
}

func (r *Record) abandon(err *proto.Error) {
	r.Swap.Abandoned, r.Failure, r.RetryAt = true, cmp.Or(r.Failure, err), time.Time{}
}

// unsaved handles a workspace that could not be copied out.
func (r *Record) unsaved(err *proto.Error) {
	if r.Swap.Force {
		r.Swap.Carry, r.Loss = false, "the workspace could not be backed up, so it is now empty: "+err.Message
		return
	}
	r.abandon(proto.CodeBackupFailed.Errorf("cannot rebuild %s: its workspace could not be backed up: %w", r.Spec.Name, err).
		WithHint("mend that and run the rebuild again, or add --force to go on with an empty workspace"))
}
