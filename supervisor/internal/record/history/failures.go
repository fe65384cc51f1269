package history

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Flush writes the ends of calls that are still queued, so that a reader of the store sees them.
func (h *History) Flush() { h.flush() }

// Failures returns the newest calls of each kind of failure, masked for a sandbox with the environment env.
func (h *History) Failures(ctx context.Context, sandboxID string, env map[string]string, ofEachKind int) ([]proto.Call, error) {
	h.flush()
	calls, err := h.db.FailedCalls(ctx, sandboxID, ofEachKind)
	for i := 0; i < len(calls) && err == nil; i++ {
		calls[i], err = h.masked(sandboxID, env, calls[i])
	}
	if err != nil {
		return nil, err
	}
	return calls, nil
}
