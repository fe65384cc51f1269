package sandbox

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/probe"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// A handle is the part of a sandbox that its loop shares with callers. They send requests to
// the inbox, and read the view and the probes' results. They cannot reach the loop's own state.
type handle struct {
	Identity
	inbox  *inbox.Inbox
	view   *wait.Value[*view]
	probes *probe.Shared
	// changes wakes those who wait on the view or on the probes.
	changes  wait.Changes
	watchdog wait.Watchdog
	// observationsWanted counts the times that the loop was asked to observe the engine.
	observationsWanted atomic.Uint64
}

// A view is the state that the loop last published. It never changes.
type view struct {
	record stored
	status plan.Status
	facts  plan.Facts
	// observed is what observationsWanted was when the facts were asked for.
	observed uint64
}

func (m *Manager) newHandle(record stored) *handle {
	record.Resume(m.policy, time.Now())
	h := &handle{Identity: Identity{Name: record.Spec.Name, ID: record.ID, RunID: record.RunID}, inbox: m.operations.New(record.Spec.Name)}
	facts := plan.Facts{Err: proto.CodeEngineUnreachable.Errorf("the engine has not been asked yet")}
	status := record.Status(facts)
	h.view = wait.NewValue(&h.changes, &view{record: record, status: status, facts: facts})
	h.probes = probe.NewShared(&h.changes)
	h.probes.Activity.KeepAlive() // No client could call while the supervisor was away.
	if record.IsDeleted() {
		h.inbox.Close(func(verb string) *proto.Error { return status.Refusal(verb, h.Name) })
	}
	return h
}

// reobserve has the loop ask the engine again. A view whose observed field has reached the result is newer than this call.
func (h *handle) reobserve() uint64 {
	defer h.inbox.Wake()
	return h.observationsWanted.Add(1)
}

// freshView waits briefly for a view that is newer than this call, and returns the latest.
func (h *handle) freshView(ctx context.Context) *view {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	wanted := h.reobserve()
	h.changes.Until(ctx, func() bool {
		v := h.view.Get()
		return v.observed >= wanted || v.record.IsDeleted()
	})
	return h.view.Get()
}

func (h *handle) activity() plan.Activity {
	activity := h.probes.Activity.Get(h.probes.Latest.Get())
	if h.view.Get().status.State != proto.StateRunning {
		activity.Last = time.Time{} // Only a running sandbox can be idle.
	}
	return activity
}
