package plan

import (
	"cmp"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Notice updates the record with what has happened since the last observation. It returns the end
// of a run that no request asked for, if there was one. A failed observation changes nothing.
func (r *Record) Notice(f Facts) *Outage {
	if f.Err != nil || r.IsDeleted() {
		r.engineWasDown = true
		return nil
	}
	if r.engineWasDown {
		r.progressAt = f.Now
	}
	c := f.Current()
	unverified := r.Rebuild != nil && !r.Rebuild.Verified && c == r.replacement(f) // A roll-back would remove it.
	r.HadContainer = r.HadContainer || c != nil && !unverified
	if c != nil {
		r.WorkDir = c.WorkDir
	}
	if c != nil && r.Spec.Workspace == proto.WorkspaceWorkDir {
		r.Spec.Workspace = c.Settings.Spec.Workspace // The path must stay the same if a rebuild changes the image.
	}
	r.noticeLimits(f)
	r.noticeRevision(f)
	r.noticeStarvation(f)
	var outage *Outage
	if r.Run.Container != "" && !r.Run.continuesIn(c) {
		outage = r.endRun(f)
	}
	r.engineWasDown = false
	if live(c) {
		r.noticeLive(f, c)
	}
	if r.Rebuild != nil {
		r.checkRebuild(f)
	} else if r.Goal == Running || r.Goal == Paused {
		r.checkProgress(f, c)
	}
	return outage
}

func (run Run) continuesIn(c *driver.Container) bool {
	return live(c) && c.ID == run.Container &&
		(run.StartedAt.IsZero() || c.State == driver.Stopping || run.StartedAt.Equal(c.StartedAt))
}

// ended closes the run, and decides when another may begin.
func (r *Record) endRun(f Facts) *Outage {
	run := r.Run
	r.Run = Run{}
	if r.Volatile() {
		r.restoredTo = ""
	}
	r.keptRunEnded()
	if run.StoppedByRequest || r.Goal == Stopped || r.Goal == Deleted || r.Rebuild.expectsEnds() && !run.RequestWaiting {
		return nil
	}
	outage := explainEnd(run, f, r.engineWasDown)
	hostFault := outage.Reason.Code == proto.ReasonHostReboot || outage.Reason.Code == proto.ReasonEngineRestart
	// If an agent that once ran here now exits at once, a command has damaged the container's
	// files, for example by removing the sandbox's user. Only a new container helps.
	var next *proto.Step
	if outage.Reason.Code == proto.ReasonAgentCrashed && !run.AgentAnswered && !r.Creating && r.policy.KeepsFiles {
		next = r.rebuildHint()
	}
	if run.RequestWaiting {
		if !hostFault {
			r.fail(r.earlyExitError(outage, f.AgentOutput), proto.ReasonStartFailed)
			r.setHoldHint(next)
		}
		return nil
	}
	r.Outage, r.Recovery, r.progressAt = outage, "", f.Now
	// The engine's time is used, because the run may have ended long before this observation.
	endedAt := f.Now
	if outage.Exit != nil && !outage.Exit.At.IsZero() {
		endedAt = outage.Exit.At
	}
	if run.AgentAnswered && endedAt.Sub(run.StartedAt) >= r.policy.StableAfter {
		r.Crashes = 0
	}
	if !hostFault && !r.StartRequested && r.mayStart() && r.countCrash(f.Now) {
		r.Hold = &Status{State: proto.StateQuarantined, Reason: reason(proto.ReasonCrashLoop,
			"it crashed %d times in a row, and is kept whole; the last time, %s", r.Crashes, outage.Reason.Message)}
		r.setHoldHint(next)
	}
	return outage
}

// countCrash counts a crash and sets the backoff, which is zero for the first. It reports whether the crash limit is reached.
func (r *Record) countCrash(now time.Time) (limitReached bool) {
	r.Crashes++
	if r.Crashes >= r.policy.CrashLimit {
		return true
	}
	if r.Crashes > 1 {
		wait := r.policy.Backoff
		for n := 2; n < r.Crashes && wait < r.policy.MaxBackoff; n++ {
			wait *= 2
		}
		r.RetryAt = now.Add(min(wait, r.policy.MaxBackoff))
	}
	return false
}

// noticeLive updates the run from a container that is live, whoever started it.
func (r *Record) noticeLive(f Facts, c *driver.Container) {
	if r.Run.Container == "" && c.State != driver.Stopping {
		r.beginRun(f, c)
	}
	if r.Run.Container == "" {
		return
	}
	if r.Run.StartedAt.IsZero() && (c.State == driver.Running || c.State == driver.Paused) {
		r.Run.StartedAt, r.progressAt = c.StartedAt, f.Now
	}
	if c.State == driver.Pending && c.Waiting != r.waiting {
		r.noteWaiting(c.Waiting, f.Now)
	}
	switch {
	case c.State != driver.Paused || r.Goal != Running:
		r.Run.PausedAt = time.Time{}
	case r.Run.PausedAt.IsZero():
		r.Run.PausedAt = f.Now
	}
	// A run that a request has just started has until the pending deadline.
	if c.State == driver.Running && r.Rebuild == nil && r.mayStart() && f.Agent >= Hung && !r.Run.RequestWaiting {
		r.markForKill(f)
	}
}

// noteWaiting counts each stage of a start as progress until one fails. After that, an engine may alternate between stages for ever.
func (r *Record) noteWaiting(why proto.Reason, now time.Time) {
	failed := r.waiting.Code == proto.ReasonPullFailed || r.waiting.Code == proto.ReasonStartFailed
	switch {
	case why.Code != proto.ReasonStarting:
		r.waiting = why
	case !failed:
		r.waiting, r.progressAt = why, now
	}
}

func (r *Record) beginRun(f Facts, c *driver.Container) {
	r.Run, r.waiting, r.progressAt = Run{Container: c.ID, Boot: f.Boot}, proto.Reason{}, f.Now
	if r.Outage != nil && r.Rebuild == nil {
		r.Restarts++
		r.Recovery = cmp.Or(r.Recovery, r.startedVia())
	}
}

func (r *Record) startedVia() proto.Recovery {
	if r.policy.KeepsFiles {
		return proto.RecoveryStarted
	}
	return proto.RecoveryRecreated
}

// markForKill has the container killed, so that it can be started again.
func (r *Record) markForKill(f Facts) {
	r.Run.KillReason = reason(proto.ReasonAgentUnresponsive, "its agent stopped answering, so the supervisor ended it")
	if f.LinkRefused != nil {
		r.Run.KillReason = reason(proto.ReasonAgentUnresponsive, "the supervisor ended it, because %s", f.LinkRefused.Message)
	} else if f.Agent == Unreachable {
		r.Run.KillReason = reason(proto.ReasonAgentUnresponsive, "the supervisor ended it, because %v", driver.ErrStaleLink)
	}
}

// checkProgress gives up on a start that cannot succeed, or that has made no progress in time.
func (r *Record) checkProgress(f Facts, c *driver.Container) {
	switch {
	case r.StartRequested && c == nil && r.HadContainer && !r.WorkspaceOnHost:
		r.StartRequested, r.Creating = false, false
		r.Failure = cmp.Or(r.Failure, r.Refusal("start", r.missing(f)))
	case r.StartRequested && r.awaitsRefusedLink(f):
		r.fail(r.linkError(f), proto.ReasonStartFailed)
	case r.stalled(f, c) && (r.StartRequested || c.State == driver.Pending && r.Hold == nil):
		r.fail(r.stallError(c))
	}
}

func (r *Record) checkRebuild(f Facts) {
	s := r.Rebuild
	old, replacement := f.find(s.Old), r.replacement(f)
	if !s.RollingBack && !s.Verified {
		r.checkKeptReachable(old)
	}
	switch {
	case s.RollingBack:
	case s.Verified:
		if replacement == nil {
			r.beginRollBack(r.startError("its new container was removed"))
		}
	case f.Primary != nil && f.Primary != old && f.Primary != replacement:
		r.beginRollBack(r.startError("another container has taken its name"))
	case s.CopyWorkspace && !r.WorkspaceOnHost && (old == nil || r.Volatile() && !live(old)):
		r.saveFailed(proto.CodeSandboxMissing.Errorf("its container ended first"))
	case !s.Force && replacement == nil && r.workspaceLost(f):
		r.beginRollBack(r.lostError())
	case r.awaitsRefusedLink(f):
		r.fail(r.linkError(f), proto.ReasonStartFailed)
	case r.stalled(f, f.Current()):
		r.fail(r.stallError(f.Current()))
	}
}

// awaitsRefusedLink reports whether a request waits for an agent that cannot connect.
func (r *Record) awaitsRefusedLink(f Facts) bool {
	return f.LinkRefused != nil && r.Run.RequestWaiting && r.Run.KillReason == nil
}

func (r *Record) linkError(f Facts) *proto.Error {
	return proto.CodeStartFailed.Errorf("cannot start %s: %s", r.Spec.Name, f.LinkRefused.Message).WithHint("%s", f.LinkRefused.Hint)
}

// stalled reports whether c has kept the sandbox waiting past the deadline.
func (r *Record) stalled(f Facts, c *driver.Container) bool {
	waits := is(c, driver.Pending) || is(c, driver.Stopping) || is(c, driver.Running) && f.Agent != Answering
	return waits && r.overdue(f) && r.Next(f).Action == Wait
}

func (r *Record) stallError(c *driver.Container) (*proto.Error, proto.ReasonCode) {
	why := proto.Reason{Code: proto.ReasonStartFailed, Message: "its agent does not answer"}
	if c.State == driver.Stopping {
		why.Message = "the engine is still stopping its container"
	}
	if c.State == driver.Pending {
		why.Message = cmp.Or(r.waiting.Message, "its container does not run")
		if r.waiting.Code == proto.ReasonPullFailed || r.waiting.Code == proto.ReasonUnschedulable {
			why.Code = r.waiting.Code
		}
	}
	err := proto.CodeDeadline.Errorf("cannot start %s: no progress in %s: %s", r.Spec.Name, human.Duration(r.policy.PendingDeadline), why.Message)
	return hint.With(err, r.hint(proto.ActionDiagnose, "")), why.Code
}

func (r *Record) startError(format string, args ...any) *proto.Error {
	err := proto.CodeStartFailed.Errorf("cannot start %s: "+format, append([]any{r.Spec.Name}, args...)...)
	return hint.With(err, r.hint(proto.ActionDiagnose, ""))
}

func (r *Record) lostError() *proto.Error {
	return hint.With(proto.CodeBackupFailed.Errorf("cannot rebuild %s: its workspace is gone", r.Spec.Name),
		proto.Step{Action: proto.ActionRebuild, Sandbox: r.Spec.Name, Force: true, Note: "that goes on with an empty one"})
}
