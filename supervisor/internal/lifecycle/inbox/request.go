package inbox

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// An Operation is a request that changes what is wanted of a sandbox. It is stored, so it
// continues after a restart of the supervisor. The planner picks its steps.
type Operation struct {
	proto.Operation
	Who       string       `json:"who"`
	Request   plan.Request `json:"request"`
	StartedAt time.Time    `json:"started_at,omitzero"`
	EndedAt   time.Time    `json:"ended_at,omitzero"`
}

// Public returns the operation as callers see it, with its durations as of now.
func (op Operation) Public() proto.Operation {
	end := cmp.Or(op.EndedAt, time.Now())
	start := cmp.Or(op.StartedAt, end)
	op.QueueWait, op.Duration = proto.Millis(start.Sub(op.CreatedAt).Milliseconds()), proto.MillisOf(end.Sub(start))
	return op.Operation
}

// Unsaved returns op with the warning that it could not be stored.
func (op Operation) Unsaved(cause error) Operation {
	op.Warnings = append(slices.Clip(op.Warnings), "this is not recorded yet, so a restart of the supervisor would forget it: "+cause.Error())
	return op
}

func (op Operation) row() store.OperationRow {
	body, _ := json.Marshal(op) // Plain data always encodes.
	return store.OperationRow{ID: op.ID, SandboxID: op.SandboxID, EndedAt: op.EndedAt, Body: body}
}

// takesDown reports whether the operation frees resources. Such an operation has
// workers of its own, and is accepted even when it cannot be stored.
func (op Operation) takesDown() bool {
	return op.Kind == proto.OpStop || op.Kind == proto.OpPause || op.Kind == proto.OpDelete
}

// A Task is a request that needs a sandbox to itself for one call, such as a commit. It is not
// stored. It runs on the loop once the planner has no step to take, so the container is not replaced meanwhile.
type Task struct {
	// Verb completes "cannot" in an error.
	Verb string
	// PausesContainer suspends probes, so that the engine's own pause does not count as ill health.
	PausesContainer bool
	// InterruptedBy lists the operations whose arrival ends the context of Run.
	InterruptedBy []proto.OperationKind
	// Run gets facts that are newer than the request. Its changes to the record are saved.
	Run func(ctx context.Context, record *plan.Record, facts plan.Facts) error
}

// A Request is an operation or a task in an inbox. Only the sandbox's loop changes it.
type Request struct {
	// Task is nil for an operation.
	Task *Task
	// ResumedAt is when this supervisor loaded an operation that an earlier one had accepted.
	ResumedAt time.Time

	operation atomic.Pointer[Operation]
	// claimed is set by the loop when it starts a task, or first by a caller that has stopped waiting.
	claimed atomic.Bool
	// err is a task's result, and is set before done is closed.
	err  error
	done chan struct{}
}

func newRequest(op Operation, task *Task) *Request {
	r := &Request{Task: task, done: make(chan struct{})}
	r.Show(op)
	return r
}

// Operation returns the operation as callers see it now. It is zero for a task.
func (r *Request) Operation() Operation { return *r.operation.Load() }

// Show replaces what [Request.Operation] returns.
func (r *Request) Show(op Operation) { r.operation.Store(&op) }

// Claim reports whether a task's caller still waits for it. If so, the caller then waits for its end.
func (r *Request) Claim() bool { return r.claimed.CompareAndSwap(false, true) }
