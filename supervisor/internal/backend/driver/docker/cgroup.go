package docker

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var (
	_ driver.ThrottleMeter = (*Driver)(nil)
	_ driver.IdleMeter     = (*Driver)(nil)
)

// Throttled implements [driver.ThrottleMeter]. It reads the cgroup, because Docker takes a second to report statistics.
func (*Driver) Throttled(c *driver.Container) (time.Duration, bool) {
	if cgroups.Mode() == cgroups.Unified {
		count, ok := cgroupCounter(c, "", "cpu.stat", "throttled_usec ")
		return time.Duration(count) * time.Microsecond, ok
	}
	count, ok := cgroupCounter(c, "cpu", "cpu.stat", "throttled_time ")
	return time.Duration(count), ok
}

// CPUUsed implements [driver.IdleMeter].
func (*Driver) CPUUsed(c *driver.Container) (time.Duration, bool) {
	if cgroups.Mode() == cgroups.Unified {
		count, ok := cgroupCounter(c, "", "cpu.stat", "usage_usec ")
		return time.Duration(count) * time.Microsecond, ok
	}
	count, ok := cgroupCounter(c, "cpuacct", "cpuacct.usage", "")
	return time.Duration(count), ok
}

// Runnable implements [driver.IdleMeter]. A process that cgroup v1 has frozen is in the state D, and one that v2 has frozen seems to sleep.
func (*Driver) Runnable(c *driver.Container) bool {
	stat := readKernelFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", c.PID))
	if state := stat[strings.LastIndexByte(stat, ')')+1:]; !strings.HasPrefix(state, " S") {
		return false
	}
	if cgroups.Mode() != cgroups.Unified {
		return true
	}
	frozen, ok := cgroupCounter(c, "", "cgroup.events", "frozen ")
	return ok && frozen == 0
}

// cgroupCounter reads the number that follows key at the start of a line. controller is empty for cgroup v2.
func cgroupCounter(c *driver.Container, controller, file, key string) (int64, bool) {
	if c.Cgroup == "" {
		return 0, false
	}
	for line := range strings.Lines(readKernelFile(filepath.Join("/sys/fs/cgroup", controller, c.Cgroup, file))) {
		if text, ok := strings.CutPrefix(line, key); ok {
			count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return count, err == nil
		}
	}
	return 0, false
}

// readKernelFile returns the start of a file, or nothing if it is gone. It runs for each idle sandbox
// every few seconds, and [os.ReadFile] would make three times as many system calls.
func readKernelFile(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var content [512]byte
	n, _ := unix.Read(fd, content[:])
	return string(content[:max(n, 0)])
}
