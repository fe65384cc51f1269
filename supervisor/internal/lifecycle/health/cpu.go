package health

import (
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// cpuWindow is the shortest time over which starvation is judged, so that a burst does not count.
	cpuWindow = 2 * time.Second
	// starvedRatio is how many times longer a sandbox's processes must wait than run. Ordinary parallel work stays below it.
	starvedRatio = 9
)

// A CPUSample is the time for which a sandbox's CPU limit has held it back so far, summed over the host's cores.
type CPUSample struct {
	At        time.Time
	Throttled time.Duration
}

// ThrottledSince returns how many cores' worth of work was held back on average since an earlier sample.
func (s CPUSample) ThrottledSince(earlier CPUSample) float64 {
	if !s.At.After(earlier.At) {
		return 0
	}
	return float64(s.Throttled-earlier.Throttled) / float64(s.At.Sub(earlier.At))
}

// MostlyThrottled reports whether the sandbox was held back for at least half of the time since an earlier sample.
func (s CPUSample) MostlyThrottled(earlier CPUSample) bool { return s.ThrottledSince(earlier) >= 0.5 }

// A CPU tells whether a sandbox whose agent still answers is starved by its own limit.
type CPU struct {
	// Limit is in cores. With none, the sandbox is never starved.
	Limit float64
	// Window is the sample at which the present window began.
	Window  CPUSample
	starved bool
}

// Note records a sample.
func (c *CPU) Note(s CPUSample) {
	if s.At.Sub(c.Window.At) < cpuWindow {
		return
	}
	c.starved = c.Limit > 0 && s.MostlyThrottled(c.Window) && s.ThrottledSince(c.Window) >= starvedRatio*c.Limit
	c.Window = s
}

// Restart begins a new window at a sample, with a verdict that holds until that window ends.
func (c *CPU) Restart(s CPUSample, starved bool) { c.Window, c.starved = s, starved }

// Starved is the reason of a sandbox that is starved.
func (c *CPU) Starved() *proto.Reason {
	return reason(proto.ReasonCPUStarved, fmt.Sprintf("its processes want far more than its limit of %g CPUs, and mostly wait", c.Limit))
}
