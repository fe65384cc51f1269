package probe

import (
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// Activity tracks the use of a sandbox, for its idle and orphan timeouts. Calls and probes report to it.
type Activity struct {
	mu        sync.Mutex
	openCalls int
	// working is true if the latest probe found a command running.
	working           bool
	lastUse, lastCall time.Time
}

// BeginCall keeps the sandbox from being idle until end is first called. If used is
// false, the call only read the sandbox's state and does not restart the idle time.
func (a *Activity) BeginCall() (end func(used bool)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.openCalls++
	open := true
	return func(used bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if !open {
			return
		}
		open = false
		a.openCalls--
		if used {
			a.lastUse, a.lastCall = time.Now(), time.Now()
		}
	}
}

// KeepAlive restarts the orphan time, and not the idle time.
func (a *Activity) KeepAlive() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastCall = time.Now()
}

// Reset restarts the idle time.
func (a *Activity) Reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastUse, a.lastCall, a.working = time.Now(), time.Now(), false
}

// probed records whether a probe found work, and reports whether the sandbox has been used after a time.
func (a *Activity) probed(working bool, since time.Time) (used bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if working || a.working {
		a.lastUse = time.Now() // Work that has ended did so after the previous probe.
	}
	a.working = working
	return a.openCalls > 0 || a.lastUse.After(since)
}

// usedSince reports whether a call is open, or has ended after a time.
func (a *Activity) usedSince(since time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.openCalls > 0 || a.lastUse.After(since)
}

// Get returns the activity, in which an open call or running work counts as now.
func (a *Activity) Get(latest Result) plan.Activity {
	a.mu.Lock()
	defer a.mu.Unlock()
	activity := plan.Activity{Last: a.lastUse, LastCall: a.lastCall, Checked: latest.ProbedAt}
	if a.openCalls > 0 || a.working {
		activity.Last = time.Now()
	}
	if a.openCalls > 0 {
		activity.LastCall = time.Now()
	}
	return activity
}
