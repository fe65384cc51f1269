package plan

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An Action is a kind of step.
type Action string

// Actions on the engine.
const (
	FetchImage       Action = "fetch image" // Check that the image of a rebuild is on the host, and pull it if needed.
	Pull             Action = "pull"
	Create           Action = "create"
	Start            Action = "start"
	Stop             Action = "stop"
	Kill             Action = "kill"
	Pause            Action = "pause"
	Unpause          Action = "unpause"
	Park             Action = "park"
	Unpark           Action = "unpark"
	Update           Action = "update"
	RaiseCPU         Action = "raise CPU limit"
	RestoreCPU       Action = "restore CPU limit"
	Remove           Action = "remove"
	RemoveVolume     Action = "remove volume"        // This is the last step of a delete.
	RemoveUnused     Action = "remove unused volume" // This is the last step of a reset.
	SaveWorkspace    Action = "save workspace"       // Copy the workspace to a file on the host.
	RestoreWorkspace Action = "restore workspace"    // Copy that file into a container.
	SaveDir          Action = "save directory"       // The same two, for a directory that a rebuild keeps.
	RestoreDir       Action = "restore directory"
)

// Actions that change only the record.
const (
	Wait           Action = "wait"
	Confirm        Action = "confirm" // Record that the agent has answered.
	FinishRebuild  Action = "finish rebuild"
	FinishRollBack Action = "finish roll-back"
)

// A Step is the one thing to do next.
type Step struct {
	Action Action
	// Container is what to act on.
	Container *driver.Container
	// Settings are those of the container that is wanted, for the steps that fetch an image, or create or update a container.
	// For RemoveUnused they hold only the generation.
	Settings driver.Settings
	// For Wait, At is when to observe again, and zero means at the next change. For Park, it is the time in the backup's name.
	At time.Time
	// Dir is the directory to save or restore.
	Dir string
}

// Next picks the step that brings the sandbox closer to its goal. It changes nothing.
func (r *Record) Next(f Facts) Step {
	switch {
	case r.AwaitsAdmission(f):
		return Step{Action: Wait, At: r.admissionDeadline()}
	case r.IsDeleted() || r.Goal == "":
		return Step{Action: Wait}
	case f.Err != nil:
		return r.waitForProgress(f)
	}
	step := r.withCPULift(r.choose(f), f)
	if step.Action == Wait && step.At.IsZero() && r.unready(f) {
		return r.waitForProgress(f) // A wait for the health command has a deadline.
	}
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
		return Step{Action: RemoveVolume}
	case r.Rebuild != nil:
		return r.nextInRebuild(f)
	case len(r.UnusedVolumes) > 0:
		return Step{Action: RemoveUnused, Settings: driver.Settings{Generation: r.UnusedVolumes[0]}}
	case r.Update != nil && f.Now.Before(r.updateNotBefore):
		return Step{Action: Wait, At: r.updateNotBefore}
	case r.Update != nil:
		return Step{Action: Update, Container: f.Current(), Settings: r.settings(*r.Update)}
	case r.Goal == Stopped:
		return r.stop(f, f.Current())
	}
	return r.keepUp(f)
}

// keepUp picks the step for a sandbox that should be running or paused.
func (r *Record) keepUp(f Facts) Step {
	c := f.Current()
	switch {
	case c == nil && r.mayStart() && (!r.HadContainer || r.WorkspaceOnHost):
		return r.create()
	case c == nil:
		return Step{Action: Wait} // The sandbox is missing, and only a rebuild makes a new container.
	case c != f.Primary && r.mayStart():
		return Step{Action: Unpark, Container: c}
	case !live(c) && !r.mayStart():
		return Step{Action: Wait}
	case c.State == driver.Paused && !r.StartRequested:
		return r.whilePaused(f, c)
	}
	if step, up := r.bringUp(f, c); !up {
		return step
	}
	if !r.Run.AgentAnswered || r.StartRequested || r.Recovery != "" || r.HasCopies() {
		return Step{Action: Confirm, Container: c}
	}
	if r.Goal == Paused {
		return Step{Action: Pause, Container: c}
	}
	return Step{Action: Wait}
}

func (r *Record) create() Step {
	step := Step{Action: Create, Settings: r.settings(r.Spec)}
	if r.Rebuild != nil {
		step.Settings.Spec = r.Rebuild.Spec
	}
	if r.needsPull() {
		step.Action = Pull
	}
	return step
}

// needsPull ignores the pull policy during a rebuild, whose first step has followed it.
func (r *Record) needsPull() bool {
	return r.policy.Pulls && (r.image == imageMissing || r.image == imageUnchecked && r.Rebuild == nil && r.Spec.Pull == proto.PullAlways)
}

// whilePaused undoes a pause from outside only after a grace period, since whoever paused it may need it so.
func (r *Record) whilePaused(f Facts, c *driver.Container) Step {
	if r.Goal == Paused || !r.mayStart() {
		return Step{Action: Wait}
	}
	if until := r.Run.PausedAt.Add(r.policy.PauseGrace); f.Now.Before(until) {
		return Step{Action: Wait, At: until}
	}
	return Step{Action: Unpause, Container: c}
}

// bringUp picks the next step toward a container that holds the workspace and whose agent answers. It reports up if none is needed.
func (r *Record) bringUp(f Facts, c *driver.Container) (step Step, up bool) {
	needsRestore := r.WorkspaceOnHost && r.restoredTo != c.ID
	dir := r.nextToRestore(c)
	switch {
	case !live(c) && needsRestore && !r.Volatile():
		return Step{Action: RestoreWorkspace, Container: c}, false // The main command must find the files in place.
	case !live(c) && dir != "":
		return Step{Action: RestoreDir, Container: c, Dir: dir}, false
	case !live(c):
		return Step{Action: Start, Container: c}, false
	case c.State == driver.Paused:
		return Step{Action: Unpause, Container: c}, false
	case c.State == driver.Running && r.Run.KillReason != nil:
		return Step{Action: Kill, Container: c}, false
	case c.State != driver.Running || f.Agent != Answering:
		return r.waitForProgress(f), false
	case needsRestore:
		return Step{Action: RestoreWorkspace, Container: c}, false
	case dir != "":
		return Step{Action: RestoreDir, Container: c, Dir: dir}, false
	}
	return Step{}, true
}

func (r *Record) stop(f Facts, c *driver.Container) Step {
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

// nextInRebuild picks a rebuild's next step. It never removes a container unless another one, or the volume, holds the workspace.
func (r *Record) nextInRebuild(f Facts) Step {
	s := r.Rebuild
	old, replacement := f.find(s.Old), r.replacement(f)
	switch {
	case s.RollingBack && replacement != nil:
		return Step{Action: Remove, Container: replacement}
	case live(old) && r.stopMayBeUnderWay():
		return r.stop(f, old)
	case s.RollingBack && old != nil && f.Primary == nil && s.ImageReady:
		return Step{Action: Unpark, Container: old}
	case s.RollingBack:
		return Step{Action: FinishRollBack}
	case s.Verified && old != nil:
		return Step{Action: Remove, Container: old}
	case s.Verified:
		return Step{Action: FinishRebuild}
	case !s.ImageReady:
		return Step{Action: FetchImage, Settings: r.settings(s.Spec)}
	case r.nextToSave(true) != "":
		return r.save(f, Step{Action: SaveDir, Container: old, Dir: r.nextToSave(true)}, true)
	case s.CopyWorkspace && !r.WorkspaceOnHost:
		return r.save(f, Step{Action: SaveWorkspace, Container: old}, r.Volatile())
	case r.nextToSave(false) != "":
		return r.save(f, Step{Action: SaveDir, Container: old, Dir: r.nextToSave(false)}, false)
	case live(old):
		return r.stop(f, old)
	case old != nil && old == f.Primary:
		return Step{Action: Park, Container: old, At: parkTime(f)}
	case replacement == nil:
		return r.create()
	}
	if step, up := r.bringUp(f, replacement); !up {
		return step
	}
	return Step{Action: Confirm, Container: replacement}
}

// save leads to a step that copies files out. Unless they are volatile it stops the container first, so that no write comes after the copy.
func (r *Record) save(f Facts, step Step, volatile bool) Step {
	switch old := step.Container; {
	case live(old) && !volatile:
		return r.stop(f, old)
	case is(old, driver.Paused):
		return Step{Action: Unpause, Container: old}
	case is(old, driver.Running) && f.Agent == Awaited:
		return r.waitForProgress(f)
	}
	return step
}

// replacement returns the container that the rebuild has made, or nil.
func (r *Record) replacement(f Facts) *driver.Container {
	for _, c := range f.containers() {
		if c.Settings.Operation == r.Rebuild.Operation {
			return c
		}
	}
	return nil
}

// parkTime returns a time that gives the backup a free name and makes it the newest, even if the clock was set back.
func parkTime(f Facts) time.Time {
	if len(f.Backups) > 0 && f.Backups[0].ParkedAt.Unix() >= f.Now.Unix() {
		return f.Backups[0].ParkedAt.Add(time.Second)
	}
	return f.Now
}
