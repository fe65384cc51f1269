package plan

import (
	"cmp"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Readiness is what the health command says of the present run.
type Readiness struct {
	State ReadinessState
	// Why says how the health command or the main command failed, if one has.
	Why string
}

// A ReadinessState says whether waiting for the health command is over.
type ReadinessState int

// Readiness states.
const (
	NotReady   ReadinessState = iota // The health command has not run yet, or its latest run failed.
	Ready                            // Its latest run succeeded.
	NoCheck                          // The sandbox has no health command.
	MainFailed                       // It is not ready, and the main command has failed.
)

// AwaitsHealth reports whether an operation of a kind has brought the sandbox up, and now only waits for its health command.
func (r *Record) AwaitsHealth(kind proto.OperationKind, f Facts) bool {
	bringsUp := kind == proto.OpCreate || kind == proto.OpStart || kind == proto.OpRebuild || kind == proto.OpReset
	return bringsUp && r.unready(f) && !r.StartRequested && r.Rebuild == nil && r.Failure == nil
}

func (r *Record) unready(f Facts) bool {
	return r.Spec.WaitHealthy && r.Goal == Running && f.Readiness.State != Ready && f.Readiness.State != NoCheck
}

// healthOutcome ends a wait for health that cannot succeed. The sandbox is left as it is, so that the cause can be examined.
func (r *Record) healthOutcome(f Facts) (ended bool, failure *proto.Error) {
	name, status := r.Spec.Name, r.Status(f)
	switch {
	case status.State == proto.StateMissing || status.State != proto.StateRunning && !r.mayStart():
		return true, r.Refusal("wait for the health of", status)
	case f.Readiness.State == MainFailed:
		failure = proto.CodeStartFailed.Errorf("cannot wait for the health of %s: %s", name, f.Readiness.Why)
	case r.overdue(f):
		failure = proto.CodeDeadline.Errorf("cannot wait for the health of %s for more than %s: %s",
			name, human.Duration(r.policy.PendingDeadline), cmp.Or(f.Readiness.Why, "its health command has not ended"))
	default:
		return false, nil
	}
	return true, hint.With(failure, r.hint(proto.ActionDiagnose, "the sandbox is left running"))
}
