package plan

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// AwaitsAdmission reports whether the sandbox's create must go on waiting for the host to admit it.
func (r *Record) AwaitsAdmission(f Facts) bool {
	return r.Goal == "" && f.Unadmitted != "" && f.Now.Before(r.admissionDeadline())
}

func (r *Record) admissionDeadline() time.Time { return r.CreatedAt.Add(r.policy.AdmissionDeadline) }

// turnAway undoes a create that was not admitted in time, so that its name is free.
func (r *Record) turnAway(f Facts) {
	err := proto.CodeDeadline.Errorf("cannot create %s: it was not admitted in %s: %s", r.Spec.Name, human.Duration(r.policy.AdmissionDeadline), f.Unadmitted)
	r.Failure = hint.With(err, proto.Step{Action: proto.ActionList, Note: "stop or delete some of those, or a pool, whose waiting sandboxes count too; or create fewer at once"})
	r.Goal, r.Why = Deleted, proto.Reason{Code: proto.ReasonUnschedulable, Message: err.Message}
}

// Demand returns the limits that the sandbox may now use up, which are zero if it is down and stays so.
func (r *Record) Demand(f Facts) proto.Limits {
	if wantedUp := (r.Goal == Running || r.Goal == Paused) && r.Hold == nil; wantedUp || r.Rebuild != nil || live(f.Current()) {
		return r.Spec.Limits
	}
	return proto.Limits{}
}
