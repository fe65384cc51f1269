package monitor

import (
	"os"

	"github.com/containerd/cgroups/v3"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// OpenMemoryLimit returns a function that reads the sandbox's memory limit as it is now, or zero if
// there is none. The parts that a monitor is built on need the limit too, so it takes no monitor.
func OpenMemoryLimit(linkDir string) func() int64 {
	if e := openEnforcer(linkDir); e != nil {
		return func() int64 { return e.memoryLimit.Number("") }
	}
	membership, _ := os.ReadFile("/proc/self/cgroup") // with none, the limit reads as zero
	path := controllerDir("/sys/fs/cgroup", string(membership), "memory") + "/memory.limit_in_bytes"
	if cgroups.Mode() == cgroups.Unified {
		path = controllerDir("/sys/fs/cgroup", string(membership), "") + "/memory.max"
	}
	file := threads.OpenKernelFile(path)
	return func() int64 { return file.Number("") }
}
