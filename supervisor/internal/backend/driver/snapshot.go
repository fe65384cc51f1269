package driver

import (
	"context"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Snapshotter keeps all of a container's files as an image, from which Create makes
// containers that share them. It is also a [Puller] and a [Pauser].
type Snapshotter interface {
	// TakeSnapshot makes the image [SnapshotImage](s.ID) of a container in any state, and returns its size.
	// The image has the container's files at one instant, those in its volumes too, and none of its
	// mounts or tmpfs. It exists whole or not at all. If there is too little disk, the error is CodeDiskFull.
	//
	// A running container is paused meanwhile. If the caller dies, it may stay paused.
	TakeSnapshot(ctx context.Context, ref Ref, s Snapshot) (size int64, err error)
	// Snapshots returns those that exist. It also removes what an interrupted snapshot or commit has left.
	Snapshots(ctx context.Context) ([]Snapshot, error)
	// UnnameSnapshot makes Snapshots return s without its name.
	UnnameSnapshot(ctx context.Context, s Snapshot) error
	// RemoveSnapshot fails with CodeBusy while a container that was made from s exists.
	RemoveSnapshot(ctx context.Context, s Snapshot) error
	// RemoveGeneration removes the workspace volume that has a [Settings.Generation], which no container may use.
	RemoveGeneration(ctx context.Context, sandbox, generation string) error
}

// A Snapshot describes an image of a [Snapshotter].
type Snapshot struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Size      int64     `json:"size"`
	// Source is the sandbox that it was taken from. The engine keeps none of its environment or commands.
	Source Settings `json:"source"`
	// Withheld names those of Source's settings that the engine does not keep.
	Withheld []string `json:"withheld,omitempty"`
}

const snapshotRepository = "bulkhead-snapshot"

// SnapshotImage is the name of a snapshot's image.
func SnapshotImage(id string) string { return snapshotRepository + ":" + id }

// SnapshotOfImage undoes [SnapshotImage].
func SnapshotOfImage(image string) (id string, ok bool) {
	return strings.CutPrefix(image, snapshotRepository+":")
}

// SnapshotMissing is the error for a snapshot whose image is gone. ref is its name or id.
func SnapshotMissing(ref string) *proto.Error {
	return hint.With(proto.CodeSnapshotMissing.Errorf("cannot use the snapshot %s: its image was removed from outside Bulkhead, as `docker image prune --all` does", ref),
		proto.Step{Action: proto.ActionListSnapshots, Note: "that shows which are left; remove this one and take it again"})
}
