package plan

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxRevisions bounds the revisions in a record. The oldest are dropped.
const maxRevisions = 64

// noticeRevision adds a revision if the settings in force have changed, whoever changed them.
func (r *Record) noticeRevision(f Facts) {
	c := f.Primary
	if c == nil || r.Rebuild != nil || r.CPULift != nil {
		return
	}
	now := proto.Revision{
		At: f.Now, Operation: c.Settings.Operation, Image: r.Spec.Image, ImageID: c.ImageID, ImageDigest: c.ImageDigest,
		From: r.Spec.From, Limits: r.Spec.Limits, Allow: r.Spec.Allow,
	}
	kept := r.Revisions
	if n := len(kept); n > 0 && kept[n-1].Operation == now.Operation {
		last := kept[n-1]
		// A cluster tells the digest only while the pod runs.
		if now.ImageDigest == "" {
			now.ImageDigest = last.ImageDigest
		}
		unchanged := last.ImageID == now.ImageID && last.Limits == now.Limits && slices.Equal(last.Allow, now.Allow) && (last.Allow == nil) == (now.Allow == nil)
		if unchanged && last.ImageDigest == now.ImageDigest {
			return
		}
		if unchanged && last.ImageDigest == "" {
			now.At, kept = last.At, kept[:n-1]
		}
	}
	// Clones of the record share the slice, so it is never changed in place.
	r.Revisions = slices.Concat(kept[max(len(kept)+1-maxRevisions, 0):], []proto.Revision{now})
}
