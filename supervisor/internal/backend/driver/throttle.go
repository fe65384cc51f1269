package driver

import "time"

// A ThrottleMeter sees, without the agent's help, how a CPU limit holds a container back.
type ThrottleMeter interface {
	// Throttled returns the time for which the present run's processes have waited for their
	// quota, summed over the host's cores. It is cheap, and reports false if it cannot tell.
	Throttled(c *Container) (time.Duration, bool)
}
