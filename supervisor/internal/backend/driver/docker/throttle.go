package docker

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var _ driver.ThrottleMeter = (*Driver)(nil)

// throttleCounters are where cgroup v2 and v1 count throttled time.
var throttleCounters = []struct {
	mount, key string
	unit       time.Duration
}{
	{"/sys/fs/cgroup", "throttled_usec ", time.Microsecond},
	{"/sys/fs/cgroup/cpu", "throttled_time ", time.Nanosecond},
}

// Throttled implements [driver.ThrottleMeter]. It reads the cgroup, because Docker takes a second to report statistics.
func (*Driver) Throttled(c *driver.Container) (time.Duration, bool) {
	if c.Cgroup == "" {
		return 0, false
	}
	for _, counter := range throttleCounters {
		stat, _ := os.ReadFile(filepath.Join(counter.mount, c.Cgroup, "cpu.stat")) // A host has only one of the two.
		for line := range strings.SplitSeq(string(stat), "\n") {
			if text, ok := strings.CutPrefix(line, counter.key); ok {
				count, err := strconv.ParseInt(text, 10, 64)
				return time.Duration(count) * counter.unit, err == nil
			}
		}
	}
	return 0, false
}
