package fake

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// busyCores is how many cores a starved sandbox's processes want.
const busyCores = 2

// A cpu is the processor time that a run gets.
type cpu struct {
	// limit is in cores, and zero means none.
	limit float64
	// backlog is how long the agent waits for its turn while the limit holds it back.
	backlog time.Duration
	// throttledBefore is the total up to the last change, which was at since.
	throttledBefore time.Duration
	since           time.Time
}

// delay is zero unless the run is starved, which takes a limit of less than a core.
func (c *cpu) delay() time.Duration {
	if c.limit == 0 || c.limit >= 1 {
		return 0
	}
	return c.backlog
}

func (c *cpu) throttled() time.Duration {
	if c.delay() == 0 {
		return c.throttledBefore
	}
	return c.throttledBefore + busyCores*time.Since(c.since)
}

func (a *agent) setCPU(limit float64, backlog time.Duration) {
	a.set(func() {
		a.cpu = cpu{limit: limit, backlog: backlog, throttledBefore: a.cpu.throttled(), since: time.Now()}
	})
}

// awaitCPU waits for as long as starvation keeps the agent from running.
func (a *agent) awaitCPU(ctx context.Context) error {
	for began := time.Now(); a.life.Err() == nil; {
		a.engine.mu.Lock()
		left, changed := a.cpu.delay()-time.Since(began), a.changed
		a.engine.mu.Unlock()
		if left <= 0 {
			break
		}
		select {
		case <-time.After(left):
		case <-changed:
		case <-a.life.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// awaitCPU is for a call that ends a container, since even a process that was killed needs the CPU to exit.
func (e *Engine) awaitCPU(ctx context.Context, ref driver.Ref) error {
	if a := e.agentOf(ref); a != nil {
		return a.awaitCPU(ctx)
	}
	return nil
}

// Throttled implements [driver.ThrottleMeter].
func (d *Driver) Throttled(c *driver.Container) (time.Duration, bool) {
	a := d.engine.agentOf(c.Ref)
	if a == nil {
		return 0, false
	}
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return a.cpu.throttled(), true
}

// CPUUsed implements [driver.IdleMeter]. Each record in the agent's journal stands for some work. A cluster cannot tell.
func (d *Driver) CPUUsed(c *driver.Container) (time.Duration, bool) {
	a := d.engine.agentOf(c.Ref)
	if a == nil || d.engine.options.Pods {
		return 0, false
	}
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return time.Duration(len(a.journal))*10*time.Millisecond + a.cpu.throttled(), true
}

// Runnable implements [driver.IdleMeter].
func (d *Driver) Runnable(c *driver.Container) bool {
	a := d.engine.agentOf(c.Ref)
	d.engine.mu.Lock()
	defer d.engine.mu.Unlock()
	return a != nil && a.life.Err() == nil && !a.paused && !a.hung
}
