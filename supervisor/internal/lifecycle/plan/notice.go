package plan

import (
	"cmp"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Notice takes in what has happened since the last look. It returns the end of a run that
// no request asked for, if there was one. A look that failed changes nothing.
func (r *Record) Notice(f Facts) *Outage {
	if f.Err != nil || r.Gone() {
		r.blind = true
		return nil
	}
	if r.blind {
		r.progressAt = f.Now
	}
	c := f.Current()
	r.Made = r.Made || c != nil
	var outage *Outage
	if r.Run.Container != "" && !r.Run.goesOn(c) {
		outage = r.ended(f)
	}
	r.blind = false
	if live(c) {
		r.follow(f, c)
	}
	if r.Swap != nil {
		r.checkSwap(f)
	} else if r.Goal == Running || r.Goal == Paused {
		r.checkProgress(f, c)
	}
	return outage
}

func (run Run) goesOn(c *driver.Container) bool {
	return live(c) && c.ID == run.Container &&
		(run.StartedAt.IsZero() || c.State == driver.Stopping || run.StartedAt.Equal(c.StartedAt))
}

// ended closes the run, and decides when another may begin.
func (r *Record) ended(f Facts) *Outage {
	run := r.Run
	r.Run = Run{}
	if r.Volatile() {
		r.filled = ""
	}
	if run.Halted || r.Goal == Stopped || r.Goal == Deleted || r.Swap.replacing() && !run.Trial {
		return nil
	}
	outage := explainEnd(run, f, r.blind)
	blameless := outage.Reason.Code == proto.ReasonHostReboot || outage.Reason.Code == proto.ReasonEngineRestart
	// An agent that once ran here and now gives up at once is kept from starting by what a command
	// did to the container's files, such as removing the sandbox's user. No start mends that.
	hint := ""
	if outage.Reason.Code == proto.ReasonAgentCrashed && !run.Confirmed && !r.Unborn && r.policy.KeepsFiles {
		hint = r.renewal()
	}
	if run.Trial {
		if !blameless {
			r.fail(r.stillborn(outage, f.LastWords), proto.ReasonStartFailed)
			r.advise(hint)
		}
		return nil
	}
	r.Down, r.Via, r.progressAt = outage, "", f.Now
	// The end is dated by the engine: it may have come long before this look.
	endedAt := f.Now
	if outage.Exit != nil && !outage.Exit.At.IsZero() {
		endedAt = outage.Exit.At
	}
	if run.Confirmed && endedAt.Sub(run.StartedAt) >= r.policy.StableAfter {
		r.Crashes = 0
	}
	if !blameless && !r.Owed && r.mayAct() && r.strike(f.Now) {
		r.Hold = &Standing{State: proto.StateQuarantined, Reason: reason(proto.ReasonCrashLoop,
			"it crashed %d times in a row, and is kept whole; the last time, %s", r.Crashes, outage.Reason.Message)}
		r.advise(hint)
	}
	return outage
}

// strike counts a crash, and reports whether it is one too many. The first costs no wait.
func (r *Record) strike(now time.Time) (out bool) {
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

// follow keeps up with a container that is live, whoever started it.
func (r *Record) follow(f Facts, c *driver.Container) {
	if r.Run.Container == "" && c.State != driver.Stopping {
		r.launched(f, c)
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
	if c.State == driver.Running && r.Swap == nil && r.mayAct() && f.Agent >= Hung && !r.Run.Trial {
		r.condemn(f)
	}
}

// noteWaiting takes each stage of a start for progress, until one fails. The engine may then go back and forth for ever.
func (r *Record) noteWaiting(why proto.Reason, now time.Time) {
	failed := r.waiting.Code == proto.ReasonPullFailed || r.waiting.Code == proto.ReasonStartFailed
	switch {
	case why.Code != proto.ReasonStarting:
		r.waiting = why
	case !failed:
		r.waiting, r.progressAt = why, now
	}
}

func (r *Record) launched(f Facts, c *driver.Container) {
	r.Run, r.waiting, r.progressAt = Run{Container: c.ID, Boot: f.Boot}, proto.Reason{}, f.Now
	if r.Down != nil && r.Swap == nil {
		r.Restarts++
		r.Via = cmp.Or(r.Via, r.startedVia())
	}
}

func (r *Record) startedVia() proto.Recovery {
	if r.policy.KeepsFiles {
		return proto.RecoveryStarted
	}
	return proto.RecoveryRecreated
}

// condemn has the run ended, so that another can take its place.
func (r *Record) condemn(f Facts) {
	r.Run.Condemned = reason(proto.ReasonAgentUnresponsive, "its agent stopped answering, so the supervisor ended it")
	if f.Agent == CutOff {
		r.Run.Condemned = reason(proto.ReasonAgentUnresponsive, "the supervisor ended it, because %v", driver.ErrStaleLink)
	}
}

// checkProgress gives up on a start that cannot succeed, or that has made no progress in time.
func (r *Record) checkProgress(f Facts, c *driver.Container) {
	switch {
	case r.Owed && c == nil && r.Made && !r.Carrying:
		r.Owed, r.Unborn = false, false
		r.Failure = cmp.Or(r.Failure, r.Refusal("start", r.missing(f)))
	case r.stalled(f, c) && (r.Owed || c.State == driver.Pending && r.Hold == nil):
		r.fail(r.stall(c))
	}
}

func (r *Record) checkSwap(f Facts) {
	s := r.Swap
	old, fresh := f.find(s.Old), r.fresh(f)
	switch {
	case s.Abandoned:
	case s.Verified:
		if fresh == nil {
			r.abandon(r.startError("its new container was removed"))
		}
	case f.Primary != nil && f.Primary != old && f.Primary != fresh:
		r.abandon(r.startError("another container has taken its name"))
	case s.Carry && !r.Carrying && (old == nil || r.Volatile() && !live(old)):
		r.unsaved(proto.CodeSandboxMissing.Errorf("its container ended first"))
	case !s.Force && fresh == nil && r.workspaceLost(f):
		r.abandon(r.lostError())
	case r.stalled(f, f.Current()):
		r.fail(r.stall(f.Current()))
	}
}

// stalled reports whether c has kept the sandbox waiting past the deadline.
func (r *Record) stalled(f Facts, c *driver.Container) bool {
	waits := is(c, driver.Pending) || is(c, driver.Stopping) || is(c, driver.Running) && f.Agent != Answering
	return waits && r.overdue(f) && r.Next(f).Action == Wait
}

func (r *Record) stall(c *driver.Container) (*proto.Error, proto.ReasonCode) {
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
	return proto.CodeDeadline.Errorf("cannot start %s: no progress in %s: %s", r.Spec.Name, human.Duration(r.policy.PendingDeadline), why.Message).
		WithHint("run `bulkhead diagnose %s`", r.Spec.Name), why.Code
}

func (r *Record) startError(format string, args ...any) *proto.Error {
	return proto.CodeStartFailed.Errorf("cannot start %s: "+format, append([]any{r.Spec.Name}, args...)...).
		WithHint("run `bulkhead diagnose %s`", r.Spec.Name)
}

func (r *Record) lostError() *proto.Error {
	return proto.CodeBackupFailed.Errorf("cannot rebuild %s: its workspace is gone", r.Spec.Name).
		WithHint("run `bulkhead rebuild %s --force --yes` to go on with an empty one", r.Spec.Name)
}
