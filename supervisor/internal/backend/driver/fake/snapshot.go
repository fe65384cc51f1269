package fake

import (
	"context"
	"maps"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var _ driver.Snapshotter = (*Driver)(nil)

// A snapshot is an image that holds files.
type snapshot struct {
	driver.Snapshot
	files tree
}

// fill gives a new container the files of its image.
func (e *Engine) fill(c *container) {
	if id, ok := driver.SnapshotOfImage(c.Settings.Spec.Image); ok {
		for name, f := range e.snapshots[id].files {
			c.treeOf(name)[name] = f
		}
	}
}

// TakeSnapshot implements [driver.Snapshotter]. It has the steps of a pause and an unpause too, so a crash can leave the container paused.
func (d *Driver) TakeSnapshot(ctx context.Context, ref driver.Ref, s driver.Snapshot) (size int64, err error) {
	e, paused := d.engine, false
	defer func() {
		if paused {
			_ = d.Unpause(context.WithoutCancel(ctx), ref)
		}
	}()
	err = d.callContainer(ctx, "Pause", ref, failBusy, func(c *container) error {
		if paused = c.State == driver.Running; paused {
			e.setPaused(c, true)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	err = d.callContainer(ctx, "TakeSnapshot", ref, failBusy, func(c *container) error {
		files := maps.Clone(c.root)
		maps.Copy(files, c.workspace)
		size = files.size()
		s.Size, s.Source = size, driver.ParseLabel(s.Source.Spec.Name, s.Source.Label())
		e.snapshots[s.ID], e.images[driver.SnapshotImage(s.ID)] = &snapshot{s, files}, true
		return nil
	})
	return size, err
}

// Snapshots implements [driver.Snapshotter].
func (d *Driver) Snapshots(ctx context.Context) (list []driver.Snapshot, err error) {
	err = d.callEngine(ctx, "Snapshots", "", func(e *Engine) error {
		list = e.listSnapshots()
		return nil
	})
	return list, err
}

// Snapshots returns those that exist, even while the engine is down.
func (e *Engine) Snapshots() []driver.Snapshot {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.listSnapshots()
}

func (e *Engine) listSnapshots() (list []driver.Snapshot) {
	for _, id := range slices.Sorted(maps.Keys(e.snapshots)) {
		list = append(list, e.snapshots[id].Snapshot)
	}
	return list
}

// UnnameSnapshot implements [driver.Snapshotter].
func (d *Driver) UnnameSnapshot(ctx context.Context, s driver.Snapshot) error {
	return d.callEngine(ctx, "UnnameSnapshot", "", func(e *Engine) error {
		if kept := e.snapshots[s.ID]; kept != nil {
			kept.Name = ""
		}
		return nil
	})
}

// RemoveSnapshot implements [driver.Snapshotter].
func (d *Driver) RemoveSnapshot(ctx context.Context, s driver.Snapshot) error {
	return d.callEngine(ctx, "RemoveSnapshot", "", func(e *Engine) error {
		image := driver.SnapshotImage(s.ID)
		if e.users[image] > 0 {
			return proto.CodeBusy.Errorf("cannot remove the image %s: a container uses it", image)
		}
		delete(e.snapshots, s.ID)
		delete(e.images, image)
		return nil
	})
}

// RemoveGeneration implements [driver.Snapshotter].
func (d *Driver) RemoveGeneration(ctx context.Context, name, generation string) error {
	return d.callEngine(ctx, "RemoveGeneration", name, func(e *Engine) error {
		return e.removeVolumes(name, func(s driver.Settings) bool { return s.Generation == generation })
	})
}
