package monitor

import (
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

const (
	pauseCheckPeriod = 200 * time.Millisecond
	// shortestPause is above the delays that a busy host causes.
	shortestPause = 600 * time.Millisecond
)

// A pauseClock adds up the time for which the sandbox was paused. The freezer stops the agent
// but not the kernel's clocks, and tells nobody. A pause shows as a timer that fires late
// although the cgroup neither used CPU nor was throttled. The clock only ticks while it has a timer.
type pauseClock struct {
	cgroup *cgroup

	mu        sync.Mutex
	timers    int
	ticking   bool
	checkedAt time.Time
	activity  cpuActivity
	paused    time.Duration
}

// pausedPart returns how much of the time between two readings was a pause.
func pausedPart(elapsed time.Duration, before, after cpuActivity) time.Duration {
	idle := elapsed - max(after.used-before.used, time.Duration(after.periods-before.periods)*after.period)
	if idle < shortestPause {
		return 0
	}
	return idle
}

// check returns the total so far. The caller holds the lock.
func (c *pauseClock) check() time.Duration {
	// Reading at most once a period keeps the cost off short commands.
	if elapsed := time.Since(c.checkedAt); elapsed >= pauseCheckPeriod {
		activity := c.cgroup.cpuActivity()
		if c.ticking {
			c.paused += pausedPart(elapsed, c.activity, activity)
		}
		// The time is taken anew, since the agent may have been throttled while it read the counters.
		c.checkedAt, c.activity = time.Now(), activity
	}
	return c.paused
}

func (c *pauseClock) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.check()
	if c.ticking = c.timers > 0; c.ticking {
		background.AfterFunc(pauseCheckPeriod, c.tick)
	}
}

// AfterUnpaused calls expire in a goroutine of its own once the sandbox has run for d, not counting
// pauses, whose length it passes on. Stop must be called, once, even after that.
func (m *Monitor) AfterUnpaused(d time.Duration, expire func(paused time.Duration)) (stop func()) {
	c := &m.pauses
	c.mu.Lock()
	defer c.mu.Unlock()
	began, pausedBefore, stopped := time.Now(), c.check(), false
	if c.timers++; !c.ticking {
		c.ticking = true
		background.AfterFunc(pauseCheckPeriod, c.tick)
	}
	var timer *time.Timer
	due := func() (paused time.Duration, isDue bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		paused = c.check() - pausedBefore
		left := d + paused - time.Since(began)
		if left > 0 && !stopped {
			timer.Reset(left)
		}
		return paused, left <= 0 && !stopped
	}
	timer = background.AfterFunc(d, func() {
		if paused, isDue := due(); isDue {
			expire(paused)
		}
	})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		timer.Stop()
		c.timers, stopped = c.timers-1, true
	}
}
