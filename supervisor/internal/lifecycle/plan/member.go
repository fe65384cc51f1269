package plan

import (
	"cmp"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Unfit says why a sandbox that waits in a pool is no longer as good as a new one, or is empty.
// It is empty too while the engine cannot be asked.
func (r *Record) Unfit(f Facts) string {
	switch status := r.Status(f); {
	case status.State == proto.StateUnknown:
		return ""
	case status.Reason != nil:
		return status.Reason.Message
	case status.State != proto.StateRunning:
		return "it is " + string(status.State)
	case r.Restarts > 0:
		return "it crashed and was restarted"
	case r.unready(f):
		return f.Readiness.Why
	}
	return ""
}

// Taken returns the record of a waiting member as it is once a caller has taken it, and the
// settings that its container must then have. Its life and its TTL count from now.
func (r *Record) Taken(req proto.TakeRequest, f Facts) (Record, driver.Settings, error) {
	if status := r.Status(f); status.State == proto.StateUnknown {
		return Record{}, driver.Settings{}, r.Refusal("take", status)
	}
	if why := r.Unfit(f); why != "" || !r.Pool.Waiting() {
		return Record{}, driver.Settings{}, proto.CodeSandboxNotRunning.Errorf("cannot take %s: %s", r.Spec.Name, cmp.Or(why, "another caller has it"))
	}
	taken := r.Clone()
	taken.Pool = &proto.Membership{Name: r.Pool.Name, ID: r.Pool.ID, TakenAt: f.Now, TakeID: req.ID}
	taken.Spec = Updated(r.Spec, proto.UpdateRequest{Labels: req.Labels})
	if req.OrphanTimeout != 0 && taken.Spec.OrphanTimeout == 0 {
		taken.Spec.OrphanTimeout, taken.Spec.OnExpiry = req.OrphanTimeout, proto.ExpiryDelete
	}
	taken.CreatedAt, taken.ExpiresAt = f.Now, time.Time{}
	taken.restartTTL(f.Now)
	return taken, taken.settings(taken.Spec), nil
}
