package docker

import (
	"fmt"
	"slices"

	"github.com/moby/moby/api/types/container"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An engine drops a limit that the kernel cannot enforce, and says so only in its reply to the create.
// The container's settings show it for good, so the warnings come from those.

const seeDoctor = "; `bulkhead doctor` says why"

// swapWarnings warns if the memory limit holds, and the ban on swap does not.
func swapWarnings(host *container.HostConfig) []string {
	if host.Memory > 0 && host.MemorySwap < 0 {
		return []string{"the engine cannot keep the sandbox out of swap, so it can pass its memory limit on a host that has any" + seeDoctor}
	}
	return nil
}

// withDiscarded returns c, or a copy that warns of each limit that it was given and does not have.
func withDiscarded(c *driver.Container) *driver.Container {
	if c.Limits == (proto.Limits{}) && c.State != driver.Running && c.State != driver.Paused {
		return c // The engine does not say.
	}
	var warnings []string
	check := func(discarded bool, limit string) {
		if discarded {
			warnings = append(warnings, "the engine does not apply the limit of "+limit+", so the sandbox has none"+seeDoctor)
		}
	}
	wanted := c.Settings.Spec.Limits
	check(wanted.Memory > 0 && c.Limits.Memory == 0, human.Size(wanted.Memory)+" of memory")
	check(wanted.PIDs > 0 && c.Limits.PIDs == 0, fmt.Sprint(wanted.PIDs, " processes"))
	check(wanted.CPUs > 0 && c.Limits.CPUs == 0, fmt.Sprint(wanted.CPUs, " CPUs"))
	if len(warnings) == 0 {
		return c
	}
	warned := *c
	warned.Warnings = slices.Concat(warnings, c.Warnings)
	return &warned
}
