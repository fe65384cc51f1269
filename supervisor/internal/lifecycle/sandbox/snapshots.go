package sandbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/snapshot"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// imageTimeout is the time limit for making an image of a sandbox.
const imageTimeout = time.Hour

// Snapshots returns the catalog of snapshots.
func (m *Manager) Snapshots() *snapshot.Catalog { return m.snapshots }

// Snapshot returns the snapshot that has ref as its name or id.
func (m *Manager) Snapshot(ctx context.Context, ref string) (proto.Snapshot, error) {
	return m.snapshots.Get(ctx, ref)
}

// prepareFrom is prepare for a spec that names a snapshot.
func (m *Manager) prepareFrom(ctx context.Context, given proto.Spec) (record stored, release func(), err error) {
	held, err := m.snapshots.Hold(ctx, "start from a snapshot", given.From)
	if err != nil {
		return record, nil, err
	}
	s, err := snapshot.Inherit(held.Spec, given)
	if err == nil {
		// The snapshot's settings had the defaults of their time, which today's must not change.
		// Deadlines are the exception, or the sandboxes of an older snapshot would never expire.
		s, err = spec.Prepare(s, spec.Defaults{Expiry: m.config.Expiry})
	}
	if err != nil {
		held.Release()
		return record, nil, err
	}
	return stored{Record: plan.Record{Spec: s, Origin: &held.Origin}, Warnings: held.Warnings}, held.Release, nil
}

// Reset begins a reset.
func (m *Manager) Reset(ctx context.Context, by Caller, ref string, req proto.ResetRequest) (proto.Operation, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Operation{}, err
	}
	held, err := m.snapshots.Hold(ctx, "reset "+h.Name, req.Snapshot)
	if err != nil {
		return proto.Operation{}, err
	}
	defer held.Release()
	if own, its := h.view.Get().record.Spec.WorkspacePath(), held.Spec.WorkspacePath(); own != its {
		return proto.Operation{}, proto.CodeInvalidRequest.Errorf("cannot reset %s: its workspace is %s, so no backup or rebuild would keep the snapshot's, which is %s", h.Name, own, its).
			WithHint("make a new sandbox from the snapshot, with `bulkhead create NAME --from SNAPSHOT`")
	}
	m.groups.join(h, group{snapshot: held.Origin.SnapshotID})
	return h.submit(ctx, by, plan.Request{Kind: proto.OpReset, Reset: &held.Origin}, held.Warnings)
}

// Capture implements [snapshot.Sandboxes].
func (m *Manager) Capture(ctx context.Context, id string, take func(context.Context, snapshot.Source) error) error {
	h, err := m.find(id)
	if err != nil {
		return err
	}
	const verb = "take a snapshot of"
	defer h.probes.Activity.BeginCall()(true)
	return h.inbox.Do(ctx, inbox.Task{Verb: verb, PausesContainer: true, Run: func(ctx context.Context, record *plan.Record, facts plan.Facts) error {
		c, err := record.AllFilesIn(verb, facts)
		if err != nil {
			return err
		}
		ctx, cancel := h.watchdog.WithTimeout(ctx, imageTimeout)
		defer cancel()
		settings := driver.Settings{ID: h.ID, RunID: h.RunID, CreatedAt: record.CreatedAt, Spec: record.Spec, Origin: record.Origin}
		if record.AtTimeout != "" {
			settings.Spec.TTL = 0 // It is only the latest of the timeouts that a client renews.
		}
		return take(ctx, snapshot.Source{Container: c, Settings: settings})
	}})
}

// Discard implements [snapshot.Sandboxes].
func (m *Manager) Discard(ctx context.Context, name string, why proto.Reason) (proto.Operation, error) {
	h, err := m.find(name)
	if err != nil {
		return proto.Operation{}, err
	}
	return h.submit(ctx, Caller{Who: bySupervisor}, plan.Request{Kind: proto.OpDelete, Why: why}, nil)
}

// SnapshotUsers implements [snapshot.Sandboxes].
func (m *Manager) SnapshotUsers(id string) (names []string, known bool) {
	known = m.scanned.Load()
	for _, h := range m.groups.in(group{snapshot: id}) {
		if slices.Contains(h.snapshotsNeeded(), id) {
			names = append(names, h.Name)
		}
	}
	return names, known
}

func (h *handle) snapshotsNeeded() (ids []string) {
	// The inbox is read first, because a reset leaves it only after the view shows its result.
	for _, op := range h.inbox.Operations() {
		if op.Request.Reset != nil && !op.State.Ended() {
			ids = append(ids, op.Request.Reset.SnapshotID)
		}
	}
	return append(ids, h.view.Get().record.Snapshots()...)
}

// sweepSnapshots sweeps once all sandboxes are known, and then at intervals.
func (m *Manager) sweepSnapshots(ctx context.Context) {
	select {
	case <-m.ready:
	case <-ctx.Done():
	}
	// The first intervals are short, since the engine may still be finishing a call of the last supervisor.
	for period := rescanDelay; ctx.Err() == nil; period *= 2 {
		m.snapshots.Sweep(ctx)
		period = min(period, cmp.Or(m.config.ResyncInterval, period))
		wait.Sleep(ctx, period)
	}
}

// collectSnapshot removes the snapshot that the sandbox has stopped using, if no other needs it. Call it after a publish.
func (l *loop) collectSnapshot(ctx context.Context) {
	last := l.snapshot
	if slices.Contains(l.record.Snapshots(), last) {
		return
	}
	if l.snapshot = l.record.Spec.From; last != "" {
		l.sandbox.watchdog.Expect(observeTimeout)
		l.snapshots.Collect(ctx, last)
	}
}
