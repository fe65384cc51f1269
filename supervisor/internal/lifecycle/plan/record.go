// Package plan decides what to do with a sandbox. It does no I/O and reads no clock.
//
// A [Record] holds what is wanted, and the little that the engine cannot remember.
// [Facts] are what was observed just now. A sandbox's loop repeats four calls:
//
//	record.Notice(facts)           update the record with what has happened
//	step := record.Next(facts)     pick one step
//	err := …                       run it
//	record.After(step, err, facts) update the record with its result
//
// Each step follows from the facts and not from the step before, so the loop can be
// killed anywhere and continue from the last record that it saved.
//
// [Record.Validate] lists the legal combinations of a record's booleans. New work that takes
// several steps gets a struct of its own with a phase, and adds no boolean.
package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A Goal is the state that a sandbox is kept in.
type Goal string

// Goals. A sandbox has none until its create has left the queue.
const (
	Running Goal = "running"
	Paused  Goal = "paused"
	Stopped Goal = "stopped"
	Deleted Goal = "deleted"
)

// A Policy holds the supervisor's settings and the engine's capabilities that decisions depend on.
type Policy struct {
	PauseGrace        time.Duration
	PendingDeadline   time.Duration
	AdmissionDeadline time.Duration
	Backoff           time.Duration
	MaxBackoff        time.Duration
	CrashLimit        int
	StableAfter       time.Duration
	// KeepsFiles is false where a stopped container keeps nothing but its volume.
	KeepsFiles bool
	// Pulls is true where an image must be pulled before a container is created from it.
	Pulls bool
	// HostCPUs is the highest CPU limit that a [CPULift] may set. It is zero where the engine cannot lift one.
	HostCPUs float64
}

// A Record is the stored state of one sandbox. Its JSON names are those of the first release.
// Use [Record.Clone] for a copy that another goroutine may read.
type Record struct {
	ID        string     `json:"id"`
	RunID     string     `json:"run_id"`
	Spec      proto.Spec `json:"spec"`
	CreatedAt time.Time  `json:"created_at"`
	DeletedAt time.Time  `json:"deleted_at,omitzero"`

	// Pool is set if the sandbox was made for one.
	Pool *proto.Membership `json:"pool,omitempty"`
	// Revisions are the settings that have been in force, oldest first.
	Revisions []proto.Revision `json:"revisions,omitempty"`

	Goal Goal `json:"goal,omitempty"`
	// Why explains a goal other than Running.
	Why proto.Reason `json:"why,omitzero"`
	// StartRequested is true from a request to bring the sandbox up until its agent answers.
	// It overrides manual recovery.
	StartRequested bool `json:"owed,omitempty"`
	// Creating is true while a create is under way. A failure then deletes the sandbox.
	Creating bool `json:"unborn,omitempty"`
	// HadContainer is true once a container has existed, other than one that a rebuild has yet to verify. From then on, a sandbox without one is missing.
	HadContainer bool `json:"made,omitempty"`
	// WorkDir is where the commands of its latest container start.
	WorkDir string `json:"workdir,omitempty"`
	// Origin is the snapshot that it was made from or last reset to, and Generation is that of its volume.
	Origin     *proto.Origin `json:"origin,omitempty"`
	Generation string        `json:"generation,omitempty"`
	// Hold is the status of a failed or quarantined sandbox, which is left alone until the next request.
	Hold *Status `json:"hold,omitempty"`
	// Failure is why the latest operation failed.
	Failure *proto.Error `json:"failure,omitempty"`
	// DataLoss says which files the latest operation gave up because it was forced.
	DataLoss string `json:"loss,omitempty"`

	Run Run `json:"run,omitzero"`
	// Outage is set from an end that nobody asked for until the sandbox runs again.
	Outage *Outage `json:"down,omitempty"`
	// Crashes counts crashes in a row.
	Crashes int `json:"crashes,omitempty"`
	// RetryAt is the earliest time for the next step on the engine.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Recovery is the step that is bringing the sandbox back. It becomes RecoveredVia when the agent answers.
	Recovery     proto.Recovery `json:"via,omitempty"`
	RecoveredVia proto.Recovery `json:"recovered_via,omitempty"`
	Restarts     int            `json:"restarts,omitempty"`

	// Update is the spec that an update under way asks for.
	Update  *proto.Spec `json:"update,omitempty"`
	CPULift *CPULift    `json:"cpu_lift,omitempty"`
	Rebuild *Rebuild    `json:"swap,omitempty"`
	// UnusedVolumes are the generations that an ended reset has yet to remove.
	UnusedVolumes []string `json:"unused_volumes,omitempty"`
	// WorkspaceOnHost is true while the workspace is in a file on the host, and has yet to be restored to a container.
	WorkspaceOnHost bool `json:"carrying,omitempty"`
	// KeptOnHost are the other directories that are in that state.
	KeptOnHost []KeptCopy `json:"kept_on_host,omitempty"`

	// ExpiresAt is when the TTL runs out.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// AtTimeout is set once the TTL has become a timeout, which counts only while the goal is Running. It is the operation that then begins.
	AtTimeout proto.OperationKind `json:"at_timeout,omitempty"`
	// IdleNotBefore is the earliest time at which the idle or orphan timeout may run out. An extension sets it.
	IdleNotBefore time.Time `json:"idle_floor,omitzero"`
	// DeleteAt is when a stopped sandbox is deleted, if its spec has DeleteAfter.
	DeleteAt time.Time `json:"delete_at,omitzero"`

	// The remaining fields are not saved.
	policy Policy
	// progressAt is when the sandbox last came closer to its goal.
	progressAt time.Time
	// liftEndedAt is when the CPU limit was last put back.
	liftEndedAt time.Time
	// updateNotBefore is the earliest time for an update. Unlike RetryAt, it outlasts a new request.
	updateNotBefore time.Time
	// waiting is the engine's latest reason for a pending container.
	waiting proto.Reason
	// engineWasDown is true if the previous observation failed.
	engineWasDown bool
	// attempts counts steps that failed in a row.
	attempts int
	// gaveUp is true once they are so many that the operation fails. The goal is still retried.
	gaveUp bool
	// restoredTo is the container that the workspace on the host has been restored to.
	restoredTo string
	image      imagePhase
}

// An imagePhase says what is known of the image of a container that is about to be created.
// The create is tried first, so that an image which is on the host, as most are, costs no extra call.
type imagePhase int

const (
	imageUnchecked imagePhase = iota
	imageMissing
	imagePulled
)

// A Run lasts from a container's start until its end has been noticed.
type Run struct {
	Container string `json:"container"`
	// StartedAt is zero until the container has been seen running.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Boot identifies the boot of the host in which the run began.
	Boot string `json:"boot,omitempty"`
	// AgentAnswered is true once the agent of this run has answered a probe.
	AgentAnswered bool `json:"confirmed,omitempty"`
	// RequestWaiting is true if a request waits for this run's agent, and fails if the run ends first.
	RequestWaiting bool `json:"trial,omitempty"`
	// StoppedByRequest is true once the supervisor has stopped the container, so its end is no crash.
	StoppedByRequest bool `json:"halted,omitempty"`
	// PausedAt is when a pause from outside was noticed.
	PausedAt time.Time `json:"paused_at,omitzero"`
	// KillReason is set once the supervisor has decided to kill the container.
	KillReason *proto.Reason `json:"condemned,omitempty"`
}

// An Outage is an end of a run that nobody asked for.
type Outage struct {
	Reason proto.Reason `json:"reason"`
	Exit   *proto.Exit  `json:"exit,omitempty"`
}

// A Rebuild is the replacement of a container that is under way. It is saved before each of its steps.
type Rebuild struct {
	// Operation marks the new container, so that a roll-back removes no other.
	Operation string     `json:"operation"`
	Spec      proto.Spec `json:"spec"`
	// Reset is the snapshot that the rebuild returns to, if it is a reset.
	Reset *proto.Origin `json:"reset,omitempty"`
	// Force lets the rebuild continue with an empty workspace if the old one cannot be kept.
	Force bool `json:"force,omitempty"`
	// Old is the container being replaced, if there is one.
	Old string `json:"old,omitempty"`
	// OldWasUp is true if a roll-back must start Old again.
	OldWasUp bool `json:"was_up,omitempty"`
	// CopyWorkspace is true if the workspace is in Old, and has to be copied out.
	CopyWorkspace bool `json:"carry,omitempty"`
	// Keep has the other directories that are in Old, and have to be copied out.
	Keep []string `json:"keep,omitempty"`
	// SavedFrom is the start time of the run of Old that the copy was made from.
	SavedFrom time.Time `json:"saved_from,omitzero"`
	// ImageReady is true once the image is on the host. Until then nothing has been changed.
	ImageReady bool `json:"fetched,omitempty"`
	// Verified is true once the new agent has answered. Only then may Old be removed.
	Verified bool `json:"verified,omitempty"`
	// RollingBack is true once the rebuild has failed and is being undone.
	RollingBack bool `json:"abandoned,omitempty"`
}

// pastPull reports whether the rebuild may have changed anything yet. It is false for nil.
func (s *Rebuild) pastPull() bool { return s != nil && s.ImageReady }

// expectsEnds reports whether the rebuild itself stops and removes containers now, so that
// the end of a run is no crash. It is false for nil.
func (s *Rebuild) expectsEnds() bool {
	return s.pastPull() && (!s.Verified || s.RollingBack)
}

// Clone returns a copy that later changes to r do not affect. Only Rebuild is changed in
// place: the values behind the other pointers are always replaced.
func (r *Record) Clone() Record {
	clone := *r
	if r.Rebuild != nil {
		clone.Rebuild = new(*r.Rebuild)
	}
	return clone
}

// lateCallTime is how long a call of a supervisor that was killed may take to reach the engine.
const lateCallTime = 2 * time.Second

// stopMayBeUnderWay reports whether an interrupted rebuild had copied out files that end with the old container's run.
// Its next step was to stop that container, and the engine may still do so. The roll-back therefore
// completes the stop and restores the copies, where it would otherwise drop them.
func (r *Record) stopMayBeUnderWay() bool {
	if s := r.Rebuild; s == nil || !s.RollingBack || r.Failure == nil || r.Failure.Code != proto.CodeInterrupted || r.nextToSave(true) != "" {
		return false
	}
	if r.Rebuild.CopyWorkspace && r.Volatile() {
		return r.WorkspaceOnHost
	}
	return slices.ContainsFunc(r.Rebuild.Keep, r.VolatileDir)
}

// Resume prepares a new or loaded record for use. An interrupted rebuild is finished
// if its new container was verified, and otherwise rolled back.
func (r *Record) Resume(policy Policy, now time.Time) {
	r.policy, r.progressAt = policy, now
	if s := r.Rebuild; s.pastPull() && !s.Verified && !s.RollingBack {
		r.beginRollBack(proto.CodeInterrupted.Errorf("cannot %s %s: the supervisor ended midway, so the %[1]s was rolled back", s.verb(), r.Spec.Name).
			WithHint("run the %s again", s.verb()))
	}
	// A create, park or stop of the last supervisor must take effect before this one builds on what it sees.
	if r.Creating || r.Rebuild != nil {
		r.RetryAt = now.Add(lateCallTime)
	}
	// Its change of limits would undo a later update.
	if r.Update != nil || r.CPULift != nil {
		r.updateNotBefore = now.Add(lateCallTime)
	}
}

// settings returns the settings of a container of this sandbox that has a spec.
func (r *Record) settings(s proto.Spec) driver.Settings {
	settings := driver.Settings{ID: r.ID, RunID: r.RunID, CreatedAt: r.CreatedAt, Pool: r.Pool, Spec: s, Origin: r.Origin, Generation: r.Generation}
	if r.Rebuild != nil {
		settings.Operation, settings.Origin, settings.Generation = r.Rebuild.Operation, cmp.Or(r.Rebuild.Reset, r.Origin), r.generationIn(r.Rebuild)
	}
	return settings
}

// Replacing reports whether a container or the workspace is being replaced. The result of each step must then be saved at once.
func (r *Record) Replacing() bool {
	return r.Rebuild != nil || r.HasCopies() || len(r.UnusedVolumes) > 0
}

// IsDeleted reports whether the sandbox has been deleted.
func (r *Record) IsDeleted() bool { return !r.DeletedAt.IsZero() }

// Volatile reports whether the workspace is lost each time that the container stops.
func (r *Record) Volatile() bool {
	return driver.WorkspaceIsTmpfs(r.Spec) || r.inContainer() && !r.policy.KeepsFiles
}

// inContainer reports whether the workspace is neither a volume nor a directory of the host.
func (r *Record) inContainer() bool {
	for _, mount := range r.Spec.Mounts {
		if mount.Target == r.Spec.WorkspacePath() {
			return false
		}
	}
	return r.Spec.Storage == proto.StorageEphemeral
}

// workspaceLost reports whether a workspace that should have been kept no longer exists.
func (r *Record) workspaceLost(f Facts) bool {
	if !r.HadContainer || r.WorkspaceOnHost || r.Volatile() {
		return false
	}
	if r.Spec.Storage == proto.StorageEphemeral {
		return r.inContainer() && f.Current() == nil
	}
	return f.Volume == nil
}

// mayStart reports whether the sandbox may be brought up now.
func (r *Record) mayStart() bool {
	return r.StartRequested || r.Hold == nil && r.Spec.Recover != proto.RecoverManual
}

func (r *Record) overdue(f Facts) bool { return !f.Now.Before(r.deadline()) }

func (r *Record) deadline() time.Time { return r.progressAt.Add(r.policy.PendingDeadline) }
