package plan

import (
	"maps"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// Updated is s with the changes that req asks for.
func Updated(s proto.Spec, req proto.UpdateRequest) proto.Spec {
	labels := map[string]string{}
	maps.Copy(labels, s.Labels)
	for _, key := range req.RemoveLabels {
		delete(labels, key)
	}
	maps.Copy(labels, req.Labels)
	s.Limits, s.Labels = spec.Override(s.Limits, req.Limits), labels
	return s
}

// noticeLimits makes limits that were changed from outside the sandbox's own, so that its status
// is true, and a later update or rebuild starts from the limits in force.
func (r *Record) noticeLimits(f Facts) {
	switch c := f.Primary; {
	case c == nil || c.Limits == proto.Limits{} || r.Rebuild != nil || r.CPULift != nil:
	case isLifted(c.Limits.CPUs) && c.Limits.CPUs != r.Spec.Limits.CPUs && r.Update == nil:
		r.CPULift = &CPULift{Container: c.ID, Phase: LiftRaised}
	default:
		r.Spec.Limits = c.Limits
	}
}
