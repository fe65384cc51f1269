package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// engineTimeout bounds one comparison with the engine, and the removal of one image.
const engineTimeout = 30 * time.Second

// Sweep finishes what a crash or a failure has left undone, and removes the snapshots that nothing needs.
func (c *Catalog) Sweep(ctx context.Context) {
	if c.engine == nil {
		return
	}
	c.Unpause(ctx)
	if c.sync(ctx) != nil {
		return
	}
	for _, r := range c.rows() {
		if r.Fork != nil && r.Fork.Phase == forkUndoing {
			c.discardForks(ctx, r)
		}
		c.Collect(ctx, r.ID)
	}
}

// rows returns a copy of each row, in a fixed order.
func (c *Catalog) rows() (rows []row) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(c.entries)) {
		rows = append(rows, c.entries[id].row)
	}
	return rows
}

// Unpause lets the containers run again that were paused for a snapshot when the last supervisor ended.
func (c *Catalog) Unpause(ctx context.Context) {
	for _, r := range c.rows() {
		if r.Phase != abandoned || r.Paused == nil || c.engine == nil {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, engineTimeout)
		err := c.engine.Unpause(limited, *r.Paused)
		cancel()
		if errors.Is(err, proto.CodeEngineUnreachable) || ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		if e := c.entries[r.ID]; e != nil {
			e.Paused = nil
			_ = c.change(ctx, e, func(*row) {}) // At worst, a restart unpauses it once more.
		}
		c.mu.Unlock()
	}
}

// exclusively runs work on the engine's snapshots while no other does.
func (c *Catalog) exclusively(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	select {
	case c.syncing <- struct{}{}:
		defer func() { <-c.syncing }()
		return work(ctx)
	case <-ctx.Done():
		return proto.CodeEngineUnreachable.Errorf("cannot list the engine's images: %w", context.Cause(ctx))
	}
}

// syncOnce makes sure that the snapshots of a lost store have been found.
func (c *Catalog) syncOnce(ctx context.Context) error {
	c.mu.Lock()
	synced := c.synced
	c.mu.Unlock()
	if synced {
		return nil
	}
	return c.sync(ctx)
}

// sync compares the catalog with the engine. It adopts the images that have no row, notes those
// that are gone, and removes those of abandoned snapshots.
func (c *Catalog) sync(ctx context.Context) error {
	if c.engine == nil {
		return nil
	}
	return c.exclusively(ctx, func(ctx context.Context) error {
		before := c.rows()
		listed, err := c.engine.Snapshots(ctx)
		if err != nil {
			return err
		}
		found := map[string]bool{}
		for _, s := range listed {
			found[s.ID] = true
			switch r := c.adopt(ctx, s); {
			case r.Phase == abandoned:
				_ = c.engine.RemoveSnapshot(ctx, s) // The next sweep tries again.
			case r.Name == "" && s.Name != "":
				_ = c.engine.UnnameSnapshot(ctx, s)
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, r := range before {
			// One that became ready during the listing may be too new to be in it.
			c.entries[r.ID].missing = r.Phase == ready && !found[r.ID]
		}
		c.synced = true
		return nil
	})
}

// adopt returns the row of one of the engine's snapshots, and makes it if there is none.
func (c *Catalog) adopt(ctx context.Context, s driver.Snapshot) row {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[s.ID]; e != nil {
		return e.row
	}
	if c.named(s.Name) != nil {
		s.Name = s.ID // It stays until someone removes it, since nothing says which of the two is wanted.
	}
	e := &entry{row: adopted(s)}
	c.entries[s.ID] = e
	if err := c.change(ctx, e, func(*row) {}); err != nil {
		c.log.Error("cannot record an adopted snapshot yet", "snapshot", s.ID, "error", err)
	}
	return e.row
}

// Collect removes a snapshot if it has no name and no user. What it cannot remove is left to the next sweep.
func (c *Catalog) Collect(ctx context.Context, id string) {
	if !c.giveUpIfUnused(id) {
		return
	}
	err := c.exclusively(ctx, func(ctx context.Context) error {
		if err := c.engine.RemoveSnapshot(ctx, driver.Snapshot{ID: id}); err != nil {
			return err
		}
		if err := c.db.DeleteSnapshot(ctx, id); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.entries, id)
		return nil
	})
	if err != nil && ctx.Err() == nil {
		c.log.Warn("cannot remove a snapshot yet", "snapshot", id, "error", err)
	}
}

// giveUpIfUnused reports whether a snapshot is to be removed now. If so, it can get no new user.
func (c *Catalog) giveUpIfUnused(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.entries[id]; {
	case e == nil || c.engine == nil:
		return false
	case e.Phase == abandoned:
		return e.Paused == nil && time.Now().After(e.KeepUntil)
	case e.Phase == taking || e.Name != "" || e.holds > 0:
		return false
	default:
		// A request keeps its hold until its sandbox is among the users, so the lock must be held across both.
		if users, known := c.sandboxes.SnapshotUsers(id); !known || len(users) > 0 {
			return false
		}
		e.Phase = abandoned
		return true
	}
}
