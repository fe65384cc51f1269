package plan

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// retryDelay is the wait after a step first fails. It grows with each attempt.
const retryDelay = 150 * time.Millisecond

// After updates the record with the result of a step. f holds the facts that the step was chosen from,
// with the time at which it ended. If the step completes a recovery, After returns the kind of recovery.
func (r *Record) After(step Step, err error, f Facts) proto.Recovery {
	if step.Action == Create && errors.Is(err, proto.CodeImageNotFound) && r.mayStillPull() {
		r.image = imageMissing
		return ""
	}
	if err != nil {
		r.stepFailed(step, proto.ErrorOf(err), f.Now)
		return ""
	}
	if step.Action == RaiseCPU || step.Action == RestoreCPU {
		r.attempts = 0 // A lift is no progress, or a starved sandbox would never reach a deadline.
		r.advanceCPULift(step, f.Now)
		return ""
	}
	r.attempts, r.gaveUp, r.progressAt = 0, false, f.Now
	switch step.Action {
	case FetchImage:
		r.Rebuild.ImageReady = true
	case Update:
		r.Spec, r.Update = *r.Update, nil
	case Pull:
		r.image = imagePulled
	case Start:
		r.beginRun(f, step.Container)
		r.Run.RequestWaiting = r.StartRequested || r.Rebuild != nil
		r.noteRecovery(r.startedVia())
	case Stop:
		r.Run.StoppedByRequest = r.Run.Container == step.Container.ID
	case Unpause:
		r.noteRecovery(proto.RecoveryUnpaused)
	case Unpark:
		r.Recovery = proto.RecoveryRestoredBackup
	case SaveWorkspace:
		r.WorkspaceOnHost, r.restoredTo, r.Rebuild.SavedFrom = true, "", step.Container.StartedAt
	case RestoreWorkspace:
		r.restoredTo = step.Container.ID
	case SaveDir:
		r.keptSaved(step)
	case RestoreDir:
		r.keptRestored(step)
	case RemoveVolume:
		r.DeletedAt = f.Now
	case RemoveUnused:
		r.UnusedVolumes = r.UnusedVolumes[1:]
	case Confirm:
		return r.confirm(f.Now)
	case FinishRebuild:
		r.finishRebuild(f.Now)
	case FinishRollBack:
		r.finishRollBack(f)
	case Create, Kill, Pause, Park, Remove, Wait: // The next observation shows their effect.
	}
	return ""
}

func (r *Record) mayStillPull() bool {
	return r.policy.Pulls && r.image == imageUnchecked && r.Spec.Pull != proto.PullNever
}

// noteRecovery keeps the first step of a recovery, because that one shows what was wrong.
func (r *Record) noteRecovery(step proto.Recovery) {
	if !r.Creating && r.Rebuild == nil {
		r.Recovery = cmp.Or(r.Recovery, step)
	}
}

func (r *Record) confirm(now time.Time) (recovered proto.Recovery) {
	r.Run.AgentAnswered, r.Run.RequestWaiting = true, false
	if r.Rebuild != nil {
		r.Rebuild.Verified, r.Goal, r.Why = true, Running, proto.Reason{}
		r.Hold, r.Outage, r.Crashes, r.Recovery, r.RecoveredVia = nil, nil, 0, "", ""
		return ""
	}
	// Starting a sandbox that a request had stopped or paused does not count as a recovery.
	if r.Outage != nil || r.Recovery == proto.RecoveryRestoredBackup || r.Recovery == proto.RecoveryUnpaused && r.Why.Code == "" {
		recovered = r.Recovery
	}
	if r.StartRequested {
		r.restartTTL(now)
	}
	if r.Goal == Running {
		r.Why = proto.Reason{}
	}
	r.RecoveredVia = cmp.Or(r.Recovery, r.RecoveredVia)
	r.StartRequested, r.Creating, r.WorkspaceOnHost, r.Hold, r.Outage, r.Recovery, r.RetryAt = false, false, false, nil, nil, "", time.Time{}
	r.KeptOnHost = nil
	return recovered
}

func (r *Record) finishRebuild(now time.Time) {
	r.endReset(r.Rebuild, true)
	r.Spec, r.Rebuild = r.Rebuild.Spec, nil
	r.WorkspaceOnHost = r.WorkspaceOnHost && r.Volatile() && r.restoredTo == "" // The run that received the files may have ended.
	r.changeKept(func(kept *KeptCopy) bool { return r.VolatileDir(kept.Dir) && kept.restoredTo == "" })
	r.StartRequested = r.StartRequested || r.HasCopies() && r.Goal == Running
	r.restartTTL(now)
}

// finishRollBack ends a rebuild whose new container is gone. The goal is still what it was before.
func (r *Record) finishRollBack(f Facts) {
	s, old := r.Rebuild, f.find(r.Rebuild.Old)
	r.Rebuild, r.restoredTo, r.Run.RequestWaiting = nil, "", false
	if s.CopyWorkspace && old != nil && (!r.Volatile() || live(old) && old.StartedAt.Equal(s.SavedFrom)) {
		r.WorkspaceOnHost = false // The old container still has the workspace.
	}
	r.keptRolledBack(s, old)
	r.endReset(s, false)
	if s.ImageReady && !live(old) && s.OldWasUp && r.Goal != Stopped && (old != nil || r.WorkspaceOnHost) {
		r.StartRequested, r.Recovery = true, proto.RecoveryRestoredBackup
	}
}

// stepFailed schedules a retry, or gives up after too many.
func (r *Record) stepFailed(step Step, err *proto.Error, now time.Time) {
	if err.Code == proto.CodeEngineUnreachable || err.Code == proto.CodeSuperseded {
		r.RetryAt = now.Add(retryDelay)
		return
	}
	if r.attempts++; r.attempts < maxAttempts(step.Action, err.Code) {
		r.RetryAt = now.Add(time.Duration(r.attempts) * retryDelay)
		return
	}
	r.attempts = 0
	s := r.Rebuild
	starting := r.isStarting(step)
	switch {
	case step.Action == Update:
		r.Update, r.Failure = nil, r.KeepingWorkDir(err)
	case step.Action == RemoveUnused:
		r.UnusedVolumes = r.UnusedVolumes[1:] // It goes with the sandbox.
	case step.Action == RaiseCPU, step.Action == RestoreCPU:
		r.cpuLiftFailed(step, now)
	case step.Action == SaveWorkspace:
		r.saveFailed(err)
	case step.Action == RestoreWorkspace && s != nil && s.Force && !s.CopyWorkspace:
		// An earlier rebuild left this copy, and it has failed to go back before.
		r.WorkspaceOnHost = false
		r.NoteLoss("the workspace could not be put back whole, and its copy was given up: " + err.Message)
	case step.Action == SaveDir:
		r.keepFailed(step.Dir, err)
	case step.Action == RestoreDir && s != nil && s.Force && !slices.Contains(s.Keep, step.Dir):
		r.changeKept(func(kept *KeptCopy) bool { return kept.Dir != step.Dir })
		r.NoteLoss(step.Dir + " could not be put back, and its copy was given up: " + err.Message)
	case s != nil && s.Verified && !s.RollingBack:
		s.Old = "" // The old container stays behind as a backup.
	case s != nil && !s.RollingBack, starting && r.StartRequested:
		r.giveUpOn(step, err)
	case starting:
		if r.countCrash(now) {
			r.giveUpOn(step, err)
		}
	default:
		// The operation fails, but the goal stays and is retried after the longest backoff.
		r.Failure, r.gaveUp, r.RetryAt = cmp.Or(r.Failure, err), true, now.Add(r.policy.MaxBackoff)
	}
}

// isStarting reports whether step belongs to a start, and not to a rebuild, a pause or a stop.
func (r *Record) isStarting(step Step) bool {
	return r.Rebuild == nil && r.Goal != Stopped && r.Goal != Deleted && step.Action != Pause
}

// maxAttempts is how many times a step may fail in a row.
func maxAttempts(action Action, code proto.Code) int {
	switch {
	case action == FetchImage, action == RaiseCPU, code == proto.CodeImageNotFound, code == proto.CodePullFailed, code == proto.CodeDeadline,
		code == proto.CodeInvalidRequest, code == proto.CodeUnsupported, code == proto.CodeAgentUnusable, code == proto.CodeSnapshotMissing:
		return 1
	case code == proto.CodeSandboxExists, action == Remove, action == RemoveVolume, action == RemoveUnused:
		return 10 // The engine may still be working on the same call from a supervisor that was killed.
	}
	return 3
}

// giveUpOn fails the start or rebuild whose step keeps failing.
func (r *Record) giveUpOn(step Step, err *proto.Error) {
	code := proto.ReasonStartFailed
	if err.Code == proto.CodeImageNotFound || err.Code == proto.CodePullFailed || err.Code == proto.CodeDeadline && step.Action == Pull {
		code = proto.ReasonPullFailed
	}
	r.fail(r.KeepingWorkDir(err), code)
	if errors.Is(err, driver.ErrWedged) && r.Goal != Deleted {
		r.setHoldHint(r.rebuildHint())
	}
	if step.Action == RestoreDir {
		r.setHoldHint(&proto.Step{Action: proto.ActionRebuild, Sandbox: r.Spec.Name, Note: "that tries the copy of " + step.Dir + " in a new container; --force gives it up if that fails"})
	}
	if name := r.Spec.Name; step.Action == RestoreWorkspace {
		r.setHoldHint(&proto.Step{
			Action: proto.ActionBackup, Sandbox: name, Path: name + "-rescued.tar",
			Then: &proto.Step{Action: proto.ActionRebuild, Sandbox: name, Force: true, Keep: r.rebuildHint().Keep},
			Note: "its workspace is kept as a copy that would not go back in, so this saves that first",
		})
	}
}

// rebuildHint is the hint for a container that can never start again.
func (r *Record) rebuildHint() *proto.Step {
	return new(hint.Rebuild(r.Spec, r.WorkDir, "that makes a new container"))
}

// KeepingWorkDir completes the hint of a driver's error that calls for a rebuild. A driver does not know what must be kept.
func (r *Record) KeepingWorkDir(err *proto.Error) *proto.Error {
	if err.Step == nil || err.Step.Action != proto.ActionRebuild || err.Step.Force {
		return err
	}
	step := r.rebuildHint()
	step.Limits = err.Step.Limits
	return hint.With(err, *step)
}

// setHoldHint replaces the usual hint, a start, of a sandbox that was just put on hold. It does nothing for nil.
func (r *Record) setHoldHint(next *proto.Step) {
	if next == nil || r.Rebuild != nil {
		return
	}
	r.Hold = new(r.Hold.WithHint(*next))
	if r.Failure != nil {
		r.Failure = hint.With(r.Failure, *next)
	}
}

// fail gives up bringing the sandbox up. A create that was refused is undone, so that its name
// is free for a corrected one. A create that only ran out of time is kept, and can be started later.
func (r *Record) fail(err *proto.Error, code proto.ReasonCode) {
	if r.Rebuild != nil {
		r.beginRollBack(err)
		return
	}
	why := proto.Reason{Code: code, Message: err.Message}
	if r.Creating && err.Code != proto.CodeDeadline {
		r.Goal, r.Why = Deleted, why
	}
	r.StartRequested, r.Creating, r.RetryAt, r.Failure = false, false, time.Time{}, cmp.Or(r.Failure, err)
	r.Hold = &Status{State: proto.StateFailed, Reason: &why}
}

func (r *Record) beginRollBack(err *proto.Error) {
	r.Rebuild.RollingBack, r.Failure, r.RetryAt = true, cmp.Or(r.Failure, err), time.Time{}
}

// saveFailed handles a workspace that could not be copied out.
func (r *Record) saveFailed(err *proto.Error) {
	if r.Rebuild.Force {
		r.Rebuild.CopyWorkspace = false
		r.NoteLoss("the workspace could not be backed up, so it is now empty: " + err.Message)
		return
	}
	r.beginRollBack(proto.CodeBackupFailed.Errorf("cannot rebuild %s: its workspace could not be backed up: %w", r.Spec.Name, err).
		WithHint("mend that and run the rebuild again, or add --force to go on with an empty workspace"))
}
