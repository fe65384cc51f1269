package sandbox

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const (
	// rescanDelay gathers a burst of changes to unknown containers into one scan.
	rescanDelay = time.Second
	// readyTimeout bounds how long sandboxes that are slow to answer delay a supervisor's start.
	readyTimeout = 2 * time.Second
)

// Ready is closed once the engine has first been asked, whatever it answered.
func (m *Manager) Ready() <-chan struct{} { return m.ready }

// EngineError says why the engine cannot be asked, or is nil.
func (m *Manager) EngineError() error {
	if err := m.engineErr.Load(); err != nil {
		return *err
	}
	return nil
}

// changed handles the engine's event that a sandbox may have changed. An empty name means that any may have.
func (m *Manager) changed(name string) {
	if h := m.sandboxes.get(name); h != nil {
		h.reobserve()
		return
	}
	if name == "" {
		for _, h := range m.sandboxes.all() {
			h.reobserve()
		}
	}
	m.rescan.Raise()
}

// scanUntilDone lists all that the engine has at intervals, in case one of its events was missed.
func (m *Manager) scanUntilDone(ctx context.Context) {
	m.scan(ctx)
	m.awaitFirstViews(ctx)
	close(m.ready)
	for {
		period := m.config.ResyncInterval
		if m.EngineError() != nil {
			period = min(period, retryInterval)
		}
		m.watchdog.Expect(period + rescanDelay)
		select {
		case <-ctx.Done():
			return
		case <-time.After(period):
		case <-m.rescan:
			if m.EngineError() == nil && !wait.Sleep(ctx, rescanDelay) {
				return
			}
		}
		m.scan(ctx)
	}
}

// awaitFirstViews waits until each sandbox has been observed, and probed if it runs.
func (m *Manager) awaitFirstViews(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for _, h := range m.sandboxes.all() {
		h.changes.Until(ctx, func() bool {
			v := h.view.Get()
			c := v.facts.Current()
			return v.observed > 0 && (c == nil || c.State != driver.Running || h.probes.Latest.Get().State != plan.Awaited)
		})
	}
}

// scan wakes the loops whose facts are out of date, and adopts what has no record.
func (m *Manager) scan(ctx context.Context) {
	limited, cancel := m.watchdog.WithTimeout(ctx, observeTimeout)
	seen, err := m.engine.List(limited)
	cancel()
	if ctx.Err() != nil {
		return
	}
	if was := m.EngineError(); err != nil && was == nil {
		m.log.Warn("cannot ask the engine; sandboxes are left as they are", "error", err)
	} else if err == nil && was != nil {
		m.log.Info("the engine answers again")
	}
	m.engineErr.Store(&err)
	for _, h := range m.sandboxes.all() {
		if facts := h.view.Get().facts; (facts.Err == nil) != (err == nil) || err == nil && !sameObservation(facts.Observation, seen[h.Name]) {
			h.reobserve()
		}
	}
	complete := err == nil
	for name := range seen {
		if m.sandboxes.get(name) != nil {
			continue
		}
		m.watchdog.Expect(observeTimeout)
		if _, err := m.adopt(ctx, name); err != nil && ctx.Err() == nil {
			m.log.Error("cannot adopt a sandbox", "name", name, "error", err)
			complete = false
		}
	}
	if complete && ctx.Err() == nil {
		m.scanned.Store(true)
	}
}

func sameObservation(a, b driver.Observation) bool {
	same := func(a, b *driver.Container) bool {
		if a == nil || b == nil {
			return a == b
		}
		return a.ID == b.ID && a.State == b.State && a.StartedAt.Equal(b.StartedAt) && a.Waiting == b.Waiting && a.IP == b.IP && a.Limits == b.Limits
	}
	return same(a.Primary, b.Primary) && slices.EqualFunc(a.Backups, b.Backups, same) && (a.Volume == nil) == (b.Volume == nil)
}

// adopt makes a record for whatever the engine has under a name that is free here, and reports
// whether it had anything. It asks the engine again, because a delete may have just ended.
func (m *Manager) adopt(ctx context.Context, name string) (exists bool, err error) {
	limited, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	seen, err := m.engine.Observe(limited, name)
	if err != nil || seen.Empty() {
		return false, err
	}
	record := stored{Record: plan.Adopt(plan.Facts{Now: time.Now(), Observation: seen}), Adopted: true}
	if _, err := m.find(record.ID); record.ID == "" || err == nil {
		record.ID, record.RunID = ident.New(spec.IDPrefix), ident.New("run")
	}
	h := m.newHandle(record)
	if !m.sandboxes.reserve(h) {
		return true, nil
	}
	if err := m.db.Save(ctx, record.row()); err != nil {
		m.log.Error("cannot record an adopted sandbox yet", "name", name, "error", err)
	}
	m.launch(h)
	return true, nil
}
