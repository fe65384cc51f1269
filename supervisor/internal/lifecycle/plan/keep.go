package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A KeptCopy is a directory that a rebuild was asked to keep. It is in a file on the host, and
// has yet to be restored to a container. It moves as a copy of the workspace does.
type KeptCopy struct {
	Dir string `json:"dir"`
	// SavedFrom is the start time of the run that the copy was made from.
	SavedFrom time.Time `json:"saved_from,omitzero"`
	// restoredTo is the container that it has been restored to. It is not saved.
	restoredTo string
}

// HasCopies reports whether any of the sandbox's files wait on the host for a container.
func (r *Record) HasCopies() bool { return r.WorkspaceOnHost || len(r.KeptOnHost) > 0 }

// NoteLoss adds to what the latest operation has given up.
func (r *Record) NoteLoss(text string) {
	r.DataLoss = strings.TrimPrefix(r.DataLoss+"; "+text, "; ")
}

// VolatileDir reports whether a directory outside the workspace is lost each time that the container stops.
func (r *Record) VolatileDir(dir string) bool {
	return !r.policy.KeepsFiles || slices.ContainsFunc(r.Spec.Tmpfs, func(t proto.Tmpfs) bool { return strings.HasPrefix(dir+"/", t.Path+"/") })
}

func (r *Record) isOnHost(dir string) bool {
	return slices.ContainsFunc(r.KeptOnHost, func(c KeptCopy) bool { return c.Dir == dir })
}

// beginKeeping gives a new rebuild those of the wanted directories that its old container has.
func (r *Record) beginKeeping(dirs []string, old *driver.Container) {
	for _, dir := range dirs {
		switch {
		case r.isOnHost(dir): // An earlier rebuild left a copy, which this one restores.
		case old == nil || r.VolatileDir(dir) && !live(old):
			r.NoteLoss(dir + " could not be kept, since it had already gone with the container")
		default:
			r.Rebuild.Keep = append(r.Rebuild.Keep, dir)
		}
	}
}

// nextToSave returns a directory of the rebuild that has no copy yet, and is or is not volatile. It returns "" if there is none.
func (r *Record) nextToSave(volatile bool) string {
	for _, dir := range r.Rebuild.Keep {
		if !r.isOnHost(dir) && r.VolatileDir(dir) == volatile {
			return dir
		}
	}
	return ""
}

// nextToRestore returns a copy that c lacks. A volatile one can be restored only while c runs.
func (r *Record) nextToRestore(c *driver.Container) string {
	for _, kept := range r.KeptOnHost {
		if kept.restoredTo != c.ID && (live(c) || !r.VolatileDir(kept.Dir)) {
			return kept.Dir
		}
	}
	return ""
}

// changeKept replaces the list of copies, which clones of the record share. It drops each for which change returns false.
func (r *Record) changeKept(change func(*KeptCopy) (stays bool)) {
	var changed []KeptCopy
	for _, kept := range r.KeptOnHost {
		if change(&kept) {
			changed = append(changed, kept)
		}
	}
	r.KeptOnHost = changed
}

func (r *Record) keptSaved(step Step) {
	// In this order, a directory is restored before those inside it.
	r.KeptOnHost = append(slices.Clone(r.KeptOnHost), KeptCopy{Dir: step.Dir, SavedFrom: step.Container.StartedAt})
	slices.SortFunc(r.KeptOnHost, func(a, b KeptCopy) int { return strings.Compare(a.Dir, b.Dir) })
}

func (r *Record) keptRestored(step Step) {
	r.changeKept(func(kept *KeptCopy) bool {
		if kept.Dir == step.Dir {
			kept.restoredTo = step.Container.ID
		}
		return true
	})
}

// keptRunEnded marks the copies that were restored to a run, and went with it.
func (r *Record) keptRunEnded() {
	r.changeKept(func(kept *KeptCopy) bool {
		if r.VolatileDir(kept.Dir) {
			kept.restoredTo = ""
		}
		return true
	})
}

// keptRolledBack drops the copies of directories that the old container still has.
func (r *Record) keptRolledBack(s *Rebuild, old *driver.Container) {
	r.changeKept(func(kept *KeptCopy) bool {
		kept.restoredTo = ""
		inOld := old != nil && (!r.VolatileDir(kept.Dir) || live(old) && old.StartedAt.Equal(kept.SavedFrom))
		return !inOld || !slices.Contains(s.Keep, kept.Dir)
	})
}

// checkKeptReachable fails the copy of a directory that has gone with the old container.
func (r *Record) checkKeptReachable(old *driver.Container) {
	for _, dir := range r.Rebuild.Keep {
		if !r.isOnHost(dir) && (old == nil || r.VolatileDir(dir) && !live(old)) {
			r.keepFailed(dir, proto.CodeSandboxMissing.Errorf("its container ended first"))
		}
	}
}

// keepFailed handles a directory that could not be copied out.
func (r *Record) keepFailed(dir string, err *proto.Error) {
	if r.Rebuild.Force {
		r.Rebuild.Keep = slices.DeleteFunc(slices.Clone(r.Rebuild.Keep), func(other string) bool { return other == dir })
		r.NoteLoss(dir + " could not be kept: " + err.Message)
		return
	}
	r.beginRollBack(proto.CodeBackupFailed.Errorf("cannot rebuild %s: %s could not be copied: %w", r.Spec.Name, dir, err).
		WithHint("mend that and run the rebuild again, or add --force to go on without it"))
}
