package driver

import "time"

// An IdleMeter sees, without waking the agent, whether anything has happened in a container. Its methods are cheap.
type IdleMeter interface {
	// CPUUsed returns the processor time of the present run, and reports false if it cannot tell.
	CPUUsed(c *Container) (time.Duration, bool)
	// Runnable reports whether the agent would wake if it were called: it is not stopped, frozen, stuck in the kernel or gone.
	Runnable(c *Container) bool
}
