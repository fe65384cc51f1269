package plan

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A reset is a rebuild on a snapshot's image that copies nothing out of the old container. A persistent
// workspace gets a new volume, which the engine fills from that image, so the old volume is whole until
// the rebuild has ended. Whichever of the two is then not needed is removed.

// beginReset starts the rebuild that a reset is.
func (r *Record) beginReset(req Request, f Facts) {
	s := r.Spec
	s.From, s.Image = req.Reset.SnapshotID, driver.SnapshotImage(req.Reset.SnapshotID)
	r.Rebuild = &Rebuild{Operation: req.Operation, Spec: s, Reset: req.Reset, Force: true} // It does not need the old workspace.
	r.StartRequested, r.Creating, r.Run.RequestWaiting = false, false, false
	if old := f.Current(); old != nil {
		r.Rebuild.Old, r.Rebuild.OldWasUp = old.ID, live(old)
	}
}

// refuseReset refuses a reset that could not replace the workspace, or not keep it through a failure.
func (r *Record) refuseReset() *proto.Error {
	const instead = "make a new sandbox from the snapshot, with `bulkhead create NAME --from SNAPSHOT`"
	switch {
	case r.Volatile():
		return proto.CodeUnsupported.Errorf("cannot reset %s: its workspace is a tmpfs, which would hide the snapshot's", r.Spec.Name).WithHint(instead)
	case r.Spec.Storage == proto.StorageEphemeral && !r.inContainer():
		return proto.CodeUnsupported.Errorf("cannot reset %s: its workspace is a directory of the host, which a reset never changes", r.Spec.Name).WithHint(instead)
	case r.HasCopies():
		return r.copiesError("reset")
	}
	return nil
}

func (r *Record) copiesError(verb string) *proto.Error {
	return hint.With(proto.CodeSandboxNotRunning.Errorf("cannot %s %s: some of its files wait on the host since a rebuild", verb, r.Spec.Name),
		r.hint(proto.ActionStart, "that puts them back"))
}

// generationIn returns the generation of the volume that a rebuild's new container has.
func (r *Record) generationIn(s *Rebuild) string {
	if s.Reset != nil && s.Spec.Storage != proto.StorageEphemeral {
		return s.Operation
	}
	return r.Generation
}

// endReset keeps the volume of the container that has stayed, and marks the other for removal.
func (r *Record) endReset(s *Rebuild, succeeded bool) {
	unused := r.generationIn(s)
	if succeeded && s.Reset != nil {
		r.Origin, r.Generation, unused = s.Reset, unused, r.Generation
	}
	if unused != r.Generation {
		r.UnusedVolumes = append(slices.Clip(r.UnusedVolumes), unused)
	}
}

// verb names the operation that a rebuild is.
func (s *Rebuild) verb() proto.OperationKind {
	if s.Reset != nil {
		return proto.OpReset
	}
	return proto.OpRebuild
}

// Snapshots returns the ids of the snapshots that the sandbox needs.
func (r *Record) Snapshots() (ids []string) {
	if r.Spec.From != "" && !r.IsDeleted() {
		ids = append(ids, r.Spec.From)
	}
	if r.Rebuild != nil && r.Rebuild.Spec.From != "" {
		ids = append(ids, r.Rebuild.Spec.From)
	}
	return ids
}

// AllFilesIn is [Record.FilesIn] for a verb that must miss none of the sandbox's files.
func (r *Record) AllFilesIn(verb string, f Facts) (*driver.Container, error) {
	c, err := r.FilesIn(verb, f)
	if err == nil && r.HasCopies() {
		return nil, r.copiesError(verb)
	}
	return c, err
}
