package drivertest

import (
	"context"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

func (s *suite) snapshots(t *testing.T, snapshotter driver.Snapshotter) {
	ctx, taken := t.Context(), driver.Snapshot{ID: ident.New("snap"), Name: "Prepared.1", CreatedAt: time.Unix(1_700_000_000, 0).UTC()}
	t.Cleanup(func() {
		ctx := context.Background()
		check(t, snapshotter.RemoveSnapshot(ctx, taken))
		check(t, snapshotter.RemoveSnapshot(ctx, taken))
		want(t, "snapshots after the removal", len(must(snapshotter.Snapshots(ctx))(t)), 0)
	})
	source := s.settings(t, proto.StoragePersistent)
	ref := must(s.Create(ctx, source))(t)
	agent := s.start(t, ref)
	sh(t, agent, "echo one > a; echo two > /tmp/b")
	taken.Source = source
	taken.Size = must(snapshotter.TakeSnapshot(ctx, ref, taken))(t)
	want(t, "the source's state", s.primary(t, ref.Sandbox).State, driver.Running)
	sh(t, agent, "echo later > a")

	taken.Source.Spec.Env = nil
	want(t, "snapshots", must(snapshotter.Snapshots(ctx))(t), []driver.Snapshot{taken})
	check(t, snapshotter.UnnameSnapshot(ctx, taken))
	taken.Name = ""
	want(t, "snapshots after the name has gone", must(snapshotter.Snapshots(ctx))(t), []driver.Snapshot{taken})

	fork := s.settings(t, proto.StorageEphemeral)
	fork.Spec.Image = driver.SnapshotImage(taken.ID)
	want(t, "a fork's files", sh(t, s.start(t, must(s.Create(ctx, fork))(t)), "cat a; cat /tmp/b"), "one\ntwo\n")
	wantError(t, "removing a snapshot in use", snapshotter.RemoveSnapshot(ctx, taken), proto.CodeBusy)

	// These are the steps of a reset that is rolled back.
	check(t, s.Stop(ctx, ref, 0))
	check(t, s.Park(ctx, ref, time.Now()))
	reset := source
	reset.Generation, reset.Spec.Image = ident.New("op"), fork.Spec.Image
	replacement := must(s.Create(ctx, reset))(t)
	want(t, "the new generation's files", sh(t, s.start(t, replacement), "cat a"), "one\n")
	want(t, "the generation in use", must(s.Observe(ctx, ref.Sandbox))(t).Volume.Settings.Generation, reset.Generation)
	wantError(t, "removing a generation in use", snapshotter.RemoveGeneration(ctx, ref.Sandbox, reset.Generation), proto.CodeBusy)
	check(t, s.Remove(ctx, replacement))
	check(t, snapshotter.RemoveGeneration(ctx, ref.Sandbox, reset.Generation))
	check(t, s.Unpark(ctx, ref))
	want(t, "the old generation's files", sh(t, s.start(t, ref), "cat a"), "later\n")
}
