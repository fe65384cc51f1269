package docker

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3"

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
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", c.PID)) // A process that is gone has no state.
	if state := stat[bytes.LastIndexByte(stat, ')')+1:]; !bytes.HasPrefix(state, []byte(" S")) {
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
	content, _ := os.ReadFile(filepath.Join("/sys/fs/cgroup", controller, c.Cgroup, file)) // A missing file has no such line.
	for line := range strings.Lines(string(content)) {
		if text, ok := strings.CutPrefix(line, key); ok {
			count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			return count, err == nil
		}
	}
	return 0, false
}
