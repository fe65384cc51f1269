package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

// fork retries its request through crashes, and checks and deletes the forks. A second set, or a part of one, would be left at the end.
func (u *user) fork() {
	req, box := proto.ForkRequest{ID: u.fresh("fork"), Count: 2, Storage: pick(u.random, "", proto.StoragePersistent)}, u.client.Sandbox(u.id)
	forks, err := persist(u, func(ctx context.Context) ([]proto.Sandbox, error) { return box.Fork(ctx, req) })
	if u.note("fork %s: %v", req.ID, err); err != nil {
		return
	}
	if u.counts.add("forks that succeeded"); len(forks) != req.Count || u.pods || u.volatile() {
		u.fail("the fork made %+v", forks)
	}
	for _, status := range forks {
		u.forks = append(u.forks, status.ID)
		fork := u.client.Sandbox(status.ID)
		ctx, done := u.call()
		if backup, err := fork.Backup(ctx); err == nil {
			if archive, err := io.ReadAll(backup); err == nil {
				files, _ := filesOf(archive)
				u.compare(files, u.files)
			}
			_ = backup.Close()
		}
		_, _ = fork.Delete(ctx, client.NoWait())
		done()
	}
}

// reset takes a snapshot, writes a file, and goes back. Whatever happens, the workspace is then that of before or of the snapshot.
func (u *user) reset() {
	name, inSnapshot := u.name+u.fresh("-snapshot"), maps.Clone(u.files)
	taken, err := persist(u, func(ctx context.Context) (*proto.Snapshot, error) { return u.box.Snapshot(ctx, name) })
	if u.note("snapshot %s: %v", name, err); err != nil {
		return
	}
	u.counts.add("snapshots that succeeded")
	later, _ := u.writeFile()
	succeeded := u.operate("reset to "+name, proto.StateRunning, func(ctx context.Context, options ...client.OperationOption) (*proto.Operation, error) {
		if u.chance(0.5) {
			defer u.client.DeleteSnapshot(ctx, name) //nolint:errcheck // The end of the run removes those that stay.
		}
		return u.box.Reset(ctx, name, options...)
	})
	// A start is queued behind the reset, so once it has succeeded the reset's fate is known.
	for tries := 0; !u.operate("start", proto.StateRunning, u.box.Start); tries++ {
		if time.Sleep(10 * time.Second); u.look() == nil {
			return
		} else if tries == 200 {
			u.fail("it cannot be started after a reset")
			return
		}
	}
	status := u.look()
	if status == nil {
		return // The look has repeated a delete.
	}
	if status.Origin == nil || status.Origin.SnapshotID != taken.ID {
		if succeeded {
			u.fail("the reset succeeded, and its status is %+v", status)
		}
		return
	}
	u.counts.add("resets that took effect")
	u.files, u.backup, u.ranBeforeReset = inSnapshot, nil, map[string]bool{}
	for _, c := range u.commands {
		u.ranBeforeReset[c.ID] = u.runs(c.ID) > 0
	}
	if files, ok := u.readBackup(); ok {
		if u.compare(files, u.files); files[later] != "" {
			u.fail("the reset has kept %s", later)
		}
	}
}

// removeForksAndSnapshots removes what the user was told of, once the faults have ended.
func (u *user) removeForksAndSnapshots() {
	ctx, done := u.call()
	defer done()
	for _, id := range u.forks {
		if _, err := u.client.Sandbox(id).Delete(ctx); err != nil && !errors.Is(err, proto.CodeSandboxNotFound) {
			u.fail("its fork %s cannot be deleted: %v", id, err)
		}
	}
	snapshots, err := u.client.Snapshots(ctx)
	for _, s := range snapshots {
		if s.State != proto.SnapshotReady {
			u.fail("the snapshot %s is %s", s.ID, s.State)
		}
		if s.Name != "" && s.Sandbox == u.name && err == nil {
			_, err = u.client.DeleteSnapshot(ctx, s.Name)
		}
	}
	if err != nil {
		u.fail("its snapshots cannot be removed: %v", err)
	}
}

func TestCrashInASnapshotLeavesNothingAndNoPause(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "a"})
		s.crashAt(fake.Step{Call: "TakeSnapshot", Sandbox: "a", Done: true}, func() { _, _ = box.Snapshot(s.Context(), "cut") })
		want(s, "its container's state at the crash", s.engine.State()["a"].Primary.State, driver.Paused)
		status := s.await(box, time.Second, restarted(0))
		want(s, "its fault", status.Fault, proto.FaultNone)
		want(s, "snapshots", len(must(s.client.Snapshots(s.Context()))(s.T))+len(s.engine.Snapshots()), 0)
		must(box.Snapshot(s.Context(), "cut"))(s.T)
	})
}

func TestCrashInAForkLeavesNone(t *testing.T) {
	scripted(t, func(s *script) {
		box, req := s.create(proto.Spec{Name: "a"}), proto.ForkRequest{ID: "once", Count: 3}
		s.crashAt(fake.Step{Call: "HasImage", Done: true}, func() { _, _ = box.Fork(s.Context(), req) })
		time.Sleep(time.Minute)
		want(s, "sandboxes and snapshots", fmt.Sprint(len(s.engine.State()), len(s.engine.Snapshots())), "1 0")
		forks := must(box.Fork(s.Context(), req))(s.T)
		want(s, "a fork's file", s.sh(s.client.Sandbox(forks[2].Name), "cat kept"), "kept\n")
	})
}

func TestPodsRefuseSnapshots(t *testing.T) {
	t.Parallel()
	hook := func(*world) fake.Hook { return func(context.Context, fake.Step) error { return nil } }
	inWorld(t, true, "go test ./supervisor/internal/sim -run TestPodsRefuseSnapshots", hook, func(w *world) {
		s := &script{world: w}
		ctx, box := s.Context(), s.create(proto.Spec{Name: "a"})
		s.wantError(errorOf(box.Snapshot(ctx, "s")), proto.CodeUnsupported)
		s.wantError(errorOf(box.Fork(ctx, proto.ForkRequest{})), proto.CodeUnsupported)
		s.wantError(errorOf(box.Reset(ctx, "s")), proto.CodeUnsupported)
		s.wantError(errorOf(s.client.Create(ctx, proto.Spec{Name: "b", From: "s"})), proto.CodeUnsupported)
	})
}
