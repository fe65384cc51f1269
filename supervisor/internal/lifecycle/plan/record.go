// Package plan decides what to do with a sandbox. It does no I/O and reads no clock.
//
// A [Record] holds what is wanted, and the little that the engine cannot remember.
// [Facts] are what was seen just now. A sandbox's loop repeats four calls:
//
//	record.Notice(facts)           take in what happened meanwhile
//	step := record.Next(facts)     pick one step
//	err := …                       take it
//	record.After(step, err, facts) take in how it went
//
// Each step follows from the facts and not from the step before, so the loop can be
// killed anywhere and go on from the last record that it saved.
package plan

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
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

// A Policy is the part of the supervisor's settings, and of the engine's nature, that decisions depend on.
type Policy struct {
	PauseGrace      time.Duration
	PendingDeadline time.Duration
	Backoff         time.Duration
	MaxBackoff      time.Duration
	CrashLimit      int
	StableAfter     time.Duration
	// KeepsFiles is false where a stopped container keeps nothing but its volume.
	KeepsFiles bool
}

// A Record is what is remembered of one sandbox. What its pointers lead to is replaced and
// never changed, except for Swap, so a copy of the rest is a snapshot.
type Record struct {
	ID        string     `json:"id"`
	RunID     string     `json:"run_id"`
	Spec      proto.Spec `json:"spec"`
	CreatedAt time.Time  `json:"created_at"`
	DeletedAt time.Time  `json:"deleted_at,omitzero"`

	Goal Goal `json:"goal,omitempty"`
	// Why explains a goal other than Running.
	Why proto.Reason `json:"why,omitzero"`
	// Owed is true from a request to bring the sandbox up until its agent answers.
	// It overrides manual recovery.
	Owed bool `json:"owed,omitempty"`
	// Unborn is true while a create is under way, when a failure leaves nothing behind.
	Unborn bool `json:"unborn,omitempty"`
	// Made is true once there has been a container. From then on, having none is being missing.
	Made bool `json:"made,omitempty"`
	// Hold keeps a failed or quarantined sandbox as it is until someone asks for it.
	Hold *Standing `json:"hold,omitempty"`
	// Failure is why the latest operation did not do what was asked.
	Failure *proto.Error `json:"failure,omitempty"`
	// Loss says what the latest operation gave up, because it was forced.
	Loss string `json:"loss,omitempty"`

	Run Run `json:"run,omitzero"`
	// Down is an end that nobody asked for, until the sandbox is back.
	Down *Outage `json:"down,omitempty"`
	// Crashes counts ends in a row.
	Crashes int       `json:"crashes,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Via is the step that is bringing the sandbox back. It becomes RecoveredVia when the agent answers.
	Via          proto.Recovery `json:"via,omitempty"`
	RecoveredVia proto.Recovery `json:"recovered_via,omitempty"`
	Restarts     int            `json:"restarts,omitempty"`

	Swap *Swap `json:"swap,omitempty"`
	// Carrying is true while the workspace is in a file on the host, on its way into a container.
	Carrying bool `json:"carrying,omitempty"`

	// ExpiresAt is when the TTL runs out, and IdleFloor the earliest that the idle timeout may.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	IdleFloor time.Time `json:"idle_floor,omitzero"`
	// DeleteAt is when a sandbox that is stopped has been so for its spec's DeleteAfter.
	DeleteAt time.Time `json:"delete_at,omitzero"`

	// The rest is not saved.
	policy Policy
	// progressAt is when the sandbox last came closer to its goal.
	progressAt time.Time
	// waiting is the engine's latest word on a pending container.
	waiting proto.Reason
	// blind is true if the last look failed.
	blind bool
	// attempts counts steps that failed in a row, and stuck is true once they are too many.
	attempts int
	stuck    bool
	// filled is the container that has been given the carried workspace.
	filled string
}

// A Run is one life of a container, from its start until its end has been noticed.
type Run struct {
	Container string `json:"container"`
	// StartedAt is zero until the container has been seen to run.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Boot is the host's.
	Boot string `json:"boot,omitempty"`
	// Confirmed is true once the agent has answered.
	Confirmed bool `json:"confirmed,omitempty"`
	// Trial is true if a request waits on this run, and fails with it.
	Trial bool `json:"trial,omitempty"`
	// Halted is true once it was stopped for a request.
	Halted bool `json:"halted,omitempty"`
	// PausedAt is when a pause from outside was noticed.
	PausedAt time.Time `json:"paused_at,omitzero"`
	// Condemned says why the supervisor is ending it.
	Condemned *proto.Reason `json:"condemned,omitempty"`
}

// An Outage is an end that nobody asked for.
type Outage struct {
	Reason proto.Reason `json:"reason"`
	Exit   *proto.Exit  `json:"exit,omitempty"`
}

// A Swap is a rebuild under way. It is saved before each of its steps.
type Swap struct {
	// Operation marks the new container, so that a roll-back removes no other.
	Operation string     `json:"operation"`
	Spec      proto.Spec `json:"spec"`
	Force     bool       `json:"force,omitempty"`
	// Old is the container being replaced, if there is one.
	Old string `json:"old,omitempty"`
	// WasUp is true if a roll-back must start Old again.
	WasUp bool `json:"was_up,omitempty"`
	// Carry is true if the workspace is in Old, and has to be copied out.
	Carry bool `json:"carry,omitempty"`
	// SavedFrom is the start of the run of Old that the copy was made from.
	SavedFrom time.Time `json:"saved_from,omitzero"`
	// Fetched is true once the image is at hand. Until then nothing has been touched.
	Fetched bool `json:"fetched,omitempty"`
	// Verified is true once the new agent has answered. Only then may Old go.
	Verified bool `json:"verified,omitempty"`
	// Abandoned is true once it is being rolled back.
	Abandoned bool `json:"abandoned,omitempty"`
}

// replacing reports whether the end of a run is the swap's own business. It is false for nil.
func (s *Swap) replacing() bool { return s != nil && s.Fetched && (!s.Verified || s.Abandoned) }

// Resume readies a record, new or loaded, for use. A rebuild that was cut short is
// finished if its new container was verified, and else rolled back.
func (r *Record) Resume(policy Policy, now time.Time) {
	r.policy, r.progressAt = policy, now
	if s := r.Swap; s != nil && s.Fetched && !s.Verified && !s.Abandoned {
		r.abandon(proto.CodeInterrupted.Errorf("cannot rebuild %s: the supervisor ended midway, so the rebuild was rolled back", r.Spec.Name).
			WithHint("run the rebuild again"))
	}
}

// Moving reports whether a container or the workspace is being replaced. What each step does must then be saved at once.
func (r *Record) Moving() bool { return r.Swap != nil || r.Carrying }

// Gone reports whether the sandbox has been deleted.
func (r *Record) Gone() bool { return !r.DeletedAt.IsZero() }

// Volatile reports whether the workspace ends with each run of the container.
func (r *Record) Volatile() bool {
	for _, tmpfs := range r.Spec.Tmpfs {
		if tmpfs.Path == proto.Workspace {
			return true
		}
	}
	return r.inContainer() && !r.policy.KeepsFiles
}

// inContainer reports whether the workspace is neither a volume nor a directory of the host.
func (r *Record) inContainer() bool {
	for _, mount := range r.Spec.Mounts {
		if mount.Target == proto.Workspace {
			return false
		}
	}
	return r.Spec.Storage == proto.StorageEphemeral
}

// workspaceLost reports whether a workspace that should have been kept is nowhere.
func (r *Record) workspaceLost(f Facts) bool {
	if !r.Made || r.Carrying || r.Volatile() {
		return false
	}
	if r.Spec.Storage == proto.StorageEphemeral {
		return r.inContainer() && f.Current() == nil
	}
	return f.Volume == nil
}

// mayAct reports whether the sandbox may be brought up now.
func (r *Record) mayAct() bool {
	return r.Owed || r.Hold == nil && r.Spec.Recover != proto.RecoverManual
}

func (r *Record) overdue(f Facts) bool { return !f.Now.Before(r.deadline()) }

func (r *Record) deadline() time.Time { return r.progressAt.Add(r.policy.PendingDeadline) }
