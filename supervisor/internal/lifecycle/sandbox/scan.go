package sandbox

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

const (
	lookTimeout = 30 * time.Second
	// blindRetry is the time between looks at an engine that does not answer.
	blindRetry = 2 * time.Second
	// rescanPause gathers a burst of changes to unknown containers into one look.
	rescanPause = time.Second
	// readyWait bounds how long sandboxes that are slow to answer hold up a supervisor's start.
	readyWait = 2 * time.Second
)

// changed takes the engine's word that a sandbox, or with no name any, may have changed.
func (m *Manager) changed(name string) {
	if b := m.current(name); b != nil {
		b.look()
		return
	}
	if name == "" {
		for _, b := range m.all() {
			b.look()
		}
	}
	signal(m.rescan)
}

// scanForEver backs up the engine's events with full looks.
func (m *Manager) scanForEver() {
	m.scan()
	m.awaitFirstLooks()
	close(m.ready)
	for {
		period := m.config.ResyncInterval
		if m.EngineError() != nil {
			period = min(period, blindRetry)
		}
		m.scanner.within(period + rescanPause)
		select {
		case <-m.life.Done():
			return
		case <-time.After(period):
		case <-m.rescan:
			if m.EngineError() == nil && !sleep(m.life, rescanPause) {
				return
			}
		}
		m.scan()
	}
}

func (m *Manager) awaitFirstLooks() {
	ctx, cancel := context.WithTimeout(m.life, readyWait)
	defer cancel()
	for _, b := range m.all() {
		b.await(ctx, func() bool { return !b.view.lookedAt.IsZero() && (!b.view.probed || b.pulse.agent != plan.Awaited) })
	}
}

// scan wakes the loops that are behind, and adopts what no record speaks of.
func (m *Manager) scan() {
	m.scanner.within(lookTimeout)
	ctx, cancel := context.WithTimeout(m.life, lookTimeout)
	seen, err := m.engine.List(ctx)
	cancel()
	if m.life.Err() != nil {
		return
	}
	if was := m.EngineError(); err != nil && was == nil {
		m.log.Warn("cannot ask the engine; sandboxes are left as they are", "error", err)
	} else if err == nil && was != nil {
		m.log.Info("the engine answers again")
	}
	m.engineErr.Store(&err)
	for _, b := range m.all() {
		if facts := b.snapshot().facts; (facts.Err == nil) != (err == nil) || err == nil && !alike(facts.Observation, seen[b.Name]) {
			b.look()
		}
	}
	for name := range seen {
		if m.current(name) != nil {
			continue
		}
		m.scanner.within(lookTimeout)
		if _, err := m.adopt(m.life, name); err != nil && m.life.Err() == nil {
			m.log.Error("cannot adopt a sandbox", "name", name, "error", err)
		}
	}
}

func alike(a, b driver.Observation) bool {
	same := func(a, b *driver.Container) bool {
		if a == nil || b == nil {
			return a == b
		}
		return a.ID == b.ID && a.State == b.State && a.StartedAt.Equal(b.StartedAt) && a.Waiting == b.Waiting && a.IP == b.IP
	}
	return same(a.Primary, b.Primary) && slices.EqualFunc(a.Backups, b.Backups, same) && (a.Volume == nil) == (b.Volume == nil)
}

// adopt makes a record for whatever the engine has under a name that is free here, and
// reports whether it had anything. It looks afresh, since a delete may have just ended.
func (m *Manager) adopt(ctx context.Context, name string) (exists bool, err error) {
	look, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	seen, err := m.engine.Observe(look, name)
	if err != nil || seen.Empty() {
		return false, err
	}
	facts := plan.Facts{Now: time.Now(), Observation: seen}
	record := plan.Adopt(facts)
	if _, err := m.find(record.ID); record.ID == "" || err == nil {
		record.ID, record.RunID = ident.New(spec.IDPrefix), ident.New("run")
	}
	b := m.newBox(stored{Record: record, Adopted: true})
	if !m.enrol(b) {
		return true, nil
	}
	if err := b.save(ctx, nil); err != nil {
		b.log.Error("cannot record an adopted sandbox yet", "error", err)
	}
	m.launch(b)
	return true, nil
}

// enrol gives a sandbox its name, unless that is taken.
func (m *Manager) enrol(b *box) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.boxes[b.Name] != nil {
		return false
	}
	m.boxes[b.Name], m.boxes[b.ID] = b, b
	return true
}

func (m *Manager) dismiss(b *box) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.boxes[b.ID] == b {
		delete(m.boxes, b.Name)
		delete(m.boxes, b.ID)
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
