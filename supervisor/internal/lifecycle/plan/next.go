package plan

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An Action is a kind of step.
type Action string

// Actions on the engine.
const (
	Fetch   Action = "fetch" // make sure of the image
	Create  Action = "create"
	Start   Action = "start"
	Stop    Action = "stop"
	Kill    Action = "kill"
	Pause   Action = "pause"
	Unpause Action = "unpause"
	Park    Action = "park"
	Unpark  Action = "unpark"
	Remove  Action = "remove"
	Purge   Action = "purge" // remove the volume of a deleted sandbox
	Save    Action = "save"  // copy the workspace to a file on the host
	Fill    Action = "fill"  // copy that file into a container
)

// Actions that change only the record.
const (
	Wait     Action = "wait"
	Confirm  Action = "confirm" // the agent has answered
	Commit   Action = "commit"
	RollBack Action = "roll back"
)

// A Step is the one thing to do next.
type Step struct {
	Action Action
	// Container is what to act on.
	Container *driver.Container
	// At is when to look again, for Wait, where zero means at the next change. For Park it names the backup.
	At time.Time
}

// Next picks the step that brings the sandbox closer to its goal. It changes nothing.
func (r *Record) Next(f Facts) Step {
	switch {
	case r.Gone() || r.Goal == "":
		return Step{Action: Wait}
	case f.Err != nil:
		return r.waitForProgress(f)
	}
	step := r.choose(f)
	if step.Action != Wait && step.Action != Confirm && f.Now.Before(r.RetryAt) {
		return Step{Action: Wait, At: r.RetryAt}
	}
	return step
}

func (r *Record) choose(f Facts) Step {
	switch {
	case r.Goal == Deleted && f.Current() != nil:
		return Step{Action: Remove, Container: f.Current()}
	case r.Goal == Deleted:
		return Step{Action: Purge}
	case r.Swap != nil:
		return r.rebuild(f)
	case r.Goal == Stopped:
		return r.halt(f, f.Current())
	}
	return r.keep(f)
}

// keep is the recovery table.
func (r *Record) keep(f Facts) Step {
	c := f.Current()
	switch {
	case c == nil && r.mayAct() && (!r.Made || r.Carrying):
		return Step{Action: Create}
	case c == nil:
		return Step{Action: Wait} // missing: only a person may decide to make it anew
	case c != f.Primary && r.mayAct():
		return Step{Action: Unpark, Container: c}
	case !live(c) && !r.mayAct():
		return Step{Action: Wait}
	case c.State == driver.Paused && !r.Owed:
		return r.whilePaused(f, c)
	}
	if step, up := r.bringUp(f, c); !up {
		return step
	}
	if !r.Run.Confirmed || r.Owed || r.Via != "" || r.Carrying {
		return Step{Action: Confirm, Container: c}
	}
	if r.Goal == Paused {
		return Step{Action: Pause, Container: c}
	}
	return Step{Action: Wait}
}

// whilePaused leaves a pause from outside alone for a while, since someone may need it.
func (r *Record) whilePaused(f Facts, c *driver.Container) Step {
	if r.Goal == Paused || !r.mayAct() {
		return Step{Action: Wait}
	}
	if until := r.Run.PausedAt.Add(r.policy.PauseGrace); f.Now.Before(until) {
		return Step{Action: Wait, At: until}
	}
	return Step{Action: Unpause, Container: c}
}

// bringUp leads to a container that holds the workspace and whose agent answers.
func (r *Record) bringUp(f Facts, c *driver.Container) (step Step, up bool) {
	unfilled := r.Carrying && r.filled != c.ID
	switch {
	case !live(c) && unfilled && !r.Volatile():
		return Step{Action: Fill, Container: c}, false // before the main command can look
	case !live(c):
		return Step{Action: Start, Container: c}, false
	case c.State == driver.Paused:
		return Step{Action: Unpause, Container: c}, false
	case c.State == driver.Running && r.Run.Condemned != nil:
		return Step{Action: Kill, Container: c}, false
	case c.State != driver.Running || f.Agent != Answering:
		return r.waitForProgress(f), false
	case unfilled:
		return Step{Action: Fill, Container: c}, false
	}
	return Step{}, true
}

func (r *Record) halt(f Facts, c *driver.Container) Step {
	switch {
	case !live(c):
		return Step{Action: Wait}
	case c.State == driver.Stopping:
		return r.waitForProgress(f)
	}
	return Step{Action: Stop, Container: c}
}

// waitForProgress waits for a change, but not past the deadline.
func (r *Record) waitForProgress(f Facts) Step {
	if r.overdue(f) {
		return Step{Action: Wait}
	}
	return Step{Action: Wait, At: r.deadline()}
}

// rebuild never removes a container unless another one, or the volume, holds the workspace.
func (r *Record) rebuild(f Facts) Step {
	s := r.Swap
	old, fresh := f.find(s.Old), r.fresh(f)
	switch {
	case s.Abandoned && fresh != nil:
		return Step{Action: Remove, Container: fresh}
	case s.Abandoned && old != nil && f.Primary == nil && s.Fetched:
		return Step{Action: Unpark, Container: old}
	case s.Abandoned:
		return Step{Action: RollBack}
	case s.Verified && old != nil:
		return Step{Action: Remove, Container: old}
	case s.Verified:
		return Step{Action: Commit}
	case !s.Fetched:
		return Step{Action: Fetch}
	case s.Carry && !r.Carrying:
		return r.saveWorkspace(f, old)
	case live(old):
		return r.halt(f, old)
	case old != nil && old == f.Primary:
		return Step{Action: Park, Container: old, At: parkTime(f)}
	case fresh == nil:
		return Step{Action: Create}
	}
	if step, up := r.bringUp(f, fresh); !up {
		return step
	}
	return Step{Action: Confirm, Container: fresh}
}

// saveWorkspace stops the container first where that keeps its files, so that no write comes after the copy.
func (r *Record) saveWorkspace(f Facts, old *driver.Container) Step {
	switch {
	case live(old) && !r.Volatile():
		return r.halt(f, old)
	case is(old, driver.Paused):
		return Step{Action: Unpause, Container: old}
	case is(old, driver.Running) && f.Agent == Awaited:
		return r.waitForProgress(f)
	}
	return Step{Action: Save, Container: old}
}

// fresh is the container that the rebuild has made, if it has.
func (r *Record) fresh(f Facts) *driver.Container {
	for _, c := range f.containers() {
		if c.Settings.Operation == r.Swap.Operation {
			return c
		}
	}
	return nil
}

// parkTime gives a name that is free and the newest, whatever the clock has done.
func parkTime(f Facts) time.Time {
	if len(f.Backups) > 0 && f.Backups[0].ParkedAt.Unix() >= f.Now.Unix() {
		return f.Backups[0].ParkedAt.Add(time.Second)
	}
	return f.Now
}
