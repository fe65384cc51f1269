package proto

import "time"

// A Snapshot is all of a sandbox's files at one instant, with its settings. It holds no
// process, and nothing of a host mount or a tmpfs.
type Snapshot struct {
	// Name is empty for the snapshot that a fork took, and for a removed one that is still in
	// use. Such a snapshot goes with its last user.
	Name string `json:"name,omitempty"`
	// ID is never reused, though a name may be. It is taken wherever the name is.
	ID    string        `json:"id"`
	State SnapshotState `json:"state"`
	// Sandbox and SandboxID are those of the sandbox that it was taken from.
	Sandbox   string    `json:"sandbox"`
	SandboxID string    `json:"sandbox_id"`
	CreatedAt time.Time `json:"created_at"`
	// Image is the engine's name for the image that holds its files.
	Image string `json:"image"`
	// Size counts what it adds to the image of the sandbox that it was taken from.
	Size int64 `json:"size_bytes"`
	// Users are the names of the sandboxes that were made from it or reset to it.
	Users []string `json:"users"`
	// Spec has the settings that a sandbox made from it starts with, and the environment's values masked.
	Spec Spec `json:"spec"`
	// Warnings name what it lacks of the sandbox's files and settings.
	Warnings []string `json:"warnings,omitempty"`
}

// A SnapshotState says whether a snapshot can be used.
type SnapshotState string

// Snapshot states. The image of a missing snapshot was removed from outside Bulkhead.
const (
	SnapshotReady   SnapshotState = "ready"
	SnapshotMissing SnapshotState = "missing"
)

// A SnapshotRequest takes a snapshot of a sandbox.
type SnapshotRequest struct {
	Name string `json:"name"`
}

// An Origin is the snapshot that a sandbox was made from, or last reset to.
type Origin struct {
	// Snapshot is empty for a fork.
	Snapshot   string `json:"snapshot,omitempty"`
	SnapshotID string `json:"snapshot_id"`
	// Sandbox and SandboxID are those of the sandbox that the snapshot was taken from.
	Sandbox           string    `json:"sandbox"`
	SandboxID         string    `json:"sandbox_id"`
	SnapshotCreatedAt time.Time `json:"snapshot_created_at"`
	// Image is the image that the first of its ancestors was made from. A report has it in place of the snapshot's.
	Image string `json:"image,omitempty"`
}

// MaxForks is the most sandboxes that one fork makes.
const MaxForks = 256

// A ForkRequest makes sandboxes that start with another's files and settings, all of them or none.
type ForkRequest struct {
	// ID makes a retry safe. A request with the id of an earlier one, to the same sandbox, gets
	// that one's forks for as long as any of them exists.
	ID string `json:"id,omitempty"`
	// Count is 1 if it is left out.
	Count int `json:"count,omitempty"`
	// Labels are added to those of the sandbox.
	Labels map[string]string `json:"labels,omitempty"`
	// Storage is ephemeral if it is left out, which shares the files. Persistent copies the workspace into a volume.
	Storage Storage `json:"storage,omitempty"`
	// OrphanTimeout is as in [Spec], and is never inherited. A fork that passes it is deleted, unless the
	// sandbox has an orphan timeout too, whose OnExpiry then holds.
	OrphanTimeout Millis `json:"orphan_timeout_ms,omitempty"`
}

// A ResetRequest returns a sandbox's files to those of a snapshot. Its settings stay.
type ResetRequest struct {
	// Snapshot is a name or an id.
	Snapshot string `json:"snapshot"`
}
