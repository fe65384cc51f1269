package history

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

const (
	// History is pruned each pruneInterval, and each time it has grown by 1/slack of a
	// budget. That is therefore about how far a budget can be overrun.
	pruneInterval = 10 * time.Minute
	slack         = 32
	// typicalCall is the size in bytes of the fields of a call that are not measured.
	typicalCall = 400
)

// SizeOf is about the space that a call takes.
func SizeOf(call *proto.Call) int {
	size := typicalCall + len(call.Request) + len(call.Response)
	if call.Upload != nil {
		size += len(call.Upload.Data)
	}
	if r := call.Result; r != nil {
		size += len(r.Stdout) + len(r.Stderr) + len(r.StdoutTail) + len(r.StderrTail)
	}
	return size
}

// grew has the history pruned if these rows bring it near a budget.
func (h *History) grew(rows []store.SandboxCall) {
	var bytes int
	for i := range rows {
		bytes += SizeOf(&rows[i].Call)
	}
	if h.sincePrune.Add(int64(bytes)) > min(h.config.SandboxBudget, h.config.TotalBudget)/slack {
		wake(h.pruneDue)
	}
}

func (h *History) keepPruning(ctx context.Context) {
	for ctx.Err() == nil {
		if err := h.prune(ctx); err != nil && ctx.Err() == nil {
			h.log.Warn("old history could not be dropped", "error", err)
			sleep(ctx, retryDelay)
		}
		due, cancel := context.WithTimeout(ctx, min(pruneInterval, h.config.Retention))
		await(due, h.pruneDue)
		cancel()
	}
}

func (h *History) prune(ctx context.Context) error {
	h.sincePrune.Store(0)
	h.secrets.evict()
	h.mu.Lock()
	forgotten := h.forgotten
	h.forgotten = nil
	h.mu.Unlock()
	// If this fails, the calls that are left are dropped when their retention ends.
	for _, id := range forgotten {
		if err := h.drop(ctx, id, math.MaxInt64); err != nil {
			return err
		}
		if err := errors.Join(h.writer.Forget(ctx, id), h.ids.remove(id)); err != nil {
			return err
		}
	}
	sizes, err := h.db.HistorySizes(ctx)
	if err != nil {
		return err
	}
	ceiling := min(h.config.SandboxBudget, fairShare(sizes, h.config.TotalBudget))
	for _, size := range sizes {
		if err := h.drop(ctx, size.SandboxID, size.Bytes-ceiling); err != nil {
			return err
		}
	}
	return nil
}

// drop frees excess bytes of a history, and drops the calls whose retention has ended.
func (h *History) drop(ctx context.Context, sandboxID string, excess int64) error {
	for {
		freed, err := h.db.DropOldestCalls(ctx, sandboxID, excess, time.Now().Add(-h.config.Retention))
		if err != nil || freed == 0 {
			return err
		}
		excess -= freed
	}
}

// fairShare is the most that each history may keep for all to fit in total. Only the
// largest give anything up, so a flood from one sandbox costs the others nothing.
// The sizes are in descending order.
func fairShare(sizes []store.HistorySize, total int64) int64 {
	for n := int64(len(sizes)); n > 0; n-- {
		smallest := sizes[n-1].Bytes
		if smallest > total/n {
			return total / n
		}
		total -= smallest
	}
	return math.MaxInt64
}
