package monitor

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A cgroup reads the sandbox's counters from files that stay open. A full read
// through a cgroup library takes as long as a whole command.
type cgroup struct {
	unified bool
	// limitedAbove is true where the parent cgroup has the same limits: a pod's, or the systemd scope of a Podman container.
	limitedAbove bool
	// parentPIDLimit is that of a cgroup above this one, if the agent was told of it.
	parentPIDLimit int64
	// enforcer is nil where the kernel enforces the limits.
	enforcer *enforcer

	memoryPeak, memoryFailures, swapFailures                    *threads.KernelFile
	memoryUsed, memoryLimit, memoryStat, memoryEvents, groupOOM *threads.KernelFile
	pidCount, pidLimit, pidEvents                               *threads.KernelFile
	cpuUsed, cpuStat, cpuQuota, cpuPeriod                       *threads.KernelFile
	cpuStalls, memoryStalls, ioStalls                           *threads.KernelFile
}

// openCgroup opens the cgroup that membership, the content of /proc/self/cgroup, names under root.
func openCgroup(root, membership string, unified bool) *cgroup {
	open := func(controller, name string) *threads.KernelFile {
		return threads.OpenKernelFile(filepath.Join(controllerDir(root, membership, controller), name))
	}
	limitedAbove := os.Getenv("KUBERNETES_SERVICE_HOST") != "" || os.Getenv("container") == "podman"
	if unified {
		return &cgroup{
			unified: true, limitedAbove: limitedAbove, memoryPeak: open("", "memory.peak"),
			memoryUsed: open("", "memory.current"), memoryLimit: open("", "memory.max"), memoryStat: open("", "memory.stat"),
			memoryEvents: open("", "memory.events"), groupOOM: open("", "memory.oom.group"),
			pidCount: open("", "pids.current"), pidLimit: open("", "pids.max"), pidEvents: open("", "pids.events"),
			cpuStat: open("", "cpu.stat"), cpuQuota: open("", "cpu.max"),
			cpuStalls: open("", "cpu.pressure"), memoryStalls: open("", "memory.pressure"), ioStalls: open("", "io.pressure"),
		}
	}
	return &cgroup{
		limitedAbove: limitedAbove, memoryPeak: open("memory", "memory.max_usage_in_bytes"),
		memoryFailures: open("memory", "memory.failcnt"), swapFailures: open("memory", "memory.memsw.failcnt"),
		memoryUsed: open("memory", "memory.usage_in_bytes"), memoryLimit: open("memory", "memory.limit_in_bytes"),
		memoryStat: open("memory", "memory.stat"), memoryEvents: open("memory", "memory.oom_control"),
		pidCount: open("pids", "pids.current"), pidLimit: open("pids", "pids.max"), pidEvents: open("pids", "pids.events"),
		cpuUsed: open("cpuacct", "cpuacct.usage"), cpuStat: open("cpu", "cpu.stat"),
		cpuQuota: open("cpu", "cpu.cfs_quota_us"), cpuPeriod: open("cpu", "cpu.cfs_period_us"),
	}
}

// controllerDir finds our cgroup. A container has it mounted at the top, though
// its membership may give the path as the host sees it.
func controllerDir(root, membership, controller string) string {
	top := filepath.Join(root, controller)
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && slices.Contains(strings.Split(fields[1], ","), controller) {
			dir := filepath.Join(top, filepath.Clean("/"+fields[2]))
			if _, err := os.Stat(dir); err == nil {
				return dir
			}
		}
	}
	return top
}

func (c *cgroup) oomKills() int64 {
	if c.enforcer != nil {
		return c.enforcer.kills.Load()
	}
	return c.memoryEvents.Number("oom_kill")
}

func (c *cgroup) refusedForks() int64 {
	if c.enforcer != nil {
		return c.enforcer.timesAtPIDLimit.Load()
	}
	return c.pidEvents.Number("max")
}

// forksHit describes a rise of refusedForks.
func (c *cgroup) forksHit(refused int64) Hit {
	limit := c.limitOfPIDs()
	hit := forksHit(refused, limit)
	if c.enforcer != nil {
		hit.Message = fmt.Sprintf("the sandbox was at its limit of %d PIDs, where forks are refused", limit)
	}
	return hit
}

// timesAtMemoryLimit counts how often this cgroup's own limit refused an allocation. A parent's limit does not add to it.
func (c *cgroup) timesAtMemoryLimit() int64 {
	if c.enforcer != nil {
		return c.oomKills()
	}
	if c.unified {
		return c.memoryEvents.Number("oom")
	}
	return c.memoryFailures.Number("") + c.swapFailures.Number("")
}

// limitOfMemory is zero for none, which version 1 writes as the largest multiple of the page size.
func (c *cgroup) limitOfMemory() int64 {
	if limit := c.memoryLimit.Number(""); limit < 1<<62 {
		return limit
	}
	return 0
}

// limitOfPIDs is zero for none.
func (c *cgroup) limitOfPIDs() int64 {
	own := c.pidLimit.Number("")
	if own == 0 || c.parentPIDLimit > 0 && c.parentPIDLimit < own {
		return c.parentPIDLimit
	}
	return own
}

// fileCache is the memory that the kernel can take back. A tmpfs is not part of it.
func (c *cgroup) fileCache() int64 {
	var buffer [4 << 10]byte
	stat, prefix := c.memoryStat.Read(buffer[:]), "total_"
	if c.unified {
		prefix = ""
	}
	return threads.Field(stat, prefix+"active_file") + threads.Field(stat, prefix+"inactive_file") + threads.Field(stat, "slab_reclaimable")
}

func (c *cgroup) memory() *proto.MemoryUse {
	if c.memoryUsed == nil {
		return nil
	}
	return &proto.MemoryUse{Used: max(0, c.memoryUsed.Number("")-c.fileCache()), Limit: c.limitOfMemory(), OOMKills: c.oomKills()}
}

func (c *cgroup) pids() *proto.PIDUse {
	if c.pidCount == nil {
		return nil
	}
	return &proto.PIDUse{Count: c.pidCount.Number(""), Limit: c.limitOfPIDs(), RefusedForks: c.refusedForks()}
}

// cpuActivity counts the CPU time used, and the periods of a CPU limit in which any process wanted to run.
type cpuActivity struct {
	used, period time.Duration
	periods      int64
}

func (c *cgroup) cpuActivity() cpuActivity {
	_, period := c.cpuLimit()
	return cpuActivity{used: c.cpuTime(), period: period, periods: c.cpuStat.Number("nr_periods")}
}

func (c *cgroup) cpuTime() time.Duration {
	if c.unified {
		return time.Duration(c.cpuStat.Number("usage_usec")) * time.Microsecond
	}
	return time.Duration(c.cpuUsed.Number(""))
}

// cpuLimit returns a quota of zero or less for no limit.
func (c *cgroup) cpuLimit() (quota, period time.Duration) {
	if !c.unified {
		return time.Duration(c.cpuQuota.Number("")) * time.Microsecond, time.Duration(c.cpuPeriod.Number("")) * time.Microsecond
	}
	var buffer [64]byte
	first, second, _ := bytes.Cut(c.cpuQuota.Read(buffer[:]), []byte(" "))
	return time.Duration(threads.Field(first, "")) * time.Microsecond, time.Duration(threads.Field(second, "")) * time.Microsecond
}

// cpu also gives the time used at full precision.
func (c *cgroup) cpu() (*proto.CPUUse, time.Duration) {
	var throttled time.Duration
	switch {
	case c.unified && c.cpuStat != nil:
		throttled = time.Duration(c.cpuStat.Number("throttled_usec")) * time.Microsecond
	case c.cpuUsed != nil:
		throttled = time.Duration(c.cpuStat.Number("throttled_time"))
	default:
		return nil, 0
	}
	used := c.cpuTime()
	use := &proto.CPUUse{Used: proto.MillisOf(used), Throttled: proto.MillisOf(throttled)}
	if quota, period := c.cpuLimit(); quota > 0 && period > 0 {
		use.Limit = float64(quota) / float64(period)
	}
	return use, used
}

func (c *cgroup) stalls() *proto.Stalls {
	var stalls proto.Stalls
	for file, share := range map[*threads.KernelFile]*float64{c.cpuStalls: &stalls.CPU, c.memoryStalls: &stalls.Memory, c.ioStalls: &stalls.IO} {
		var buffer [256]byte
		_, rest, _ := bytes.Cut(file.Read(buffer[:]), []byte("some avg10="))
		number, _, _ := bytes.Cut(rest, []byte(" "))
		var err error
		if *share, err = strconv.ParseFloat(string(number), 64); err != nil {
			return nil
		}
	}
	return &stalls
}
