package monitor

import (
	"bytes"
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
	if unified {
		return &cgroup{
			unified:    true,
			memoryUsed: open("", "memory.current"), memoryLimit: open("", "memory.max"), memoryStat: open("", "memory.stat"),
			memoryEvents: open("", "memory.events"), groupOOM: open("", "memory.oom.group"),
			pidCount: open("", "pids.current"), pidLimit: open("", "pids.max"), pidEvents: open("", "pids.events"),
			cpuStat: open("", "cpu.stat"), cpuQuota: open("", "cpu.max"),
			cpuStalls: open("", "cpu.pressure"), memoryStalls: open("", "memory.pressure"), ioStalls: open("", "io.pressure"),
		}
	}
	return &cgroup{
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

// hits counts the times that the kernel has enforced a limit.
type hits struct{ oomKills, refusedForks int64 }

func (c *cgroup) hits() hits {
	return hits{oomKills: c.memoryEvents.Number("oom_kill"), refusedForks: c.pidEvents.Number("max")}
}

func (c *cgroup) memory() *proto.MemoryUse {
	if c.memoryUsed == nil {
		return nil
	}
	var buffer [4 << 10]byte
	stat, prefix := c.memoryStat.Read(buffer[:]), "total_"
	if c.unified {
		prefix = ""
	}
	// A tmpfs is on neither list, and indeed cannot be taken back.
	cache := threads.Field(stat, prefix+"active_file") + threads.Field(stat, prefix+"inactive_file") + threads.Field(stat, "slab_reclaimable")
	use := &proto.MemoryUse{Used: max(0, c.memoryUsed.Number("")-cache), Limit: c.memoryLimit.Number(""), OOMKills: c.memoryEvents.Number("oom_kill")}
	// Version 1 writes "no limit" as the largest multiple of the page size.
	if use.Limit > 1<<62 {
		use.Limit = 0
	}
	return use
}

func (c *cgroup) pids() *proto.PIDUse {
	if c.pidCount == nil {
		return nil
	}
	return &proto.PIDUse{Count: c.pidCount.Number(""), Limit: c.pidLimit.Number(""), RefusedForks: c.pidEvents.Number("max")}
}

// cpu also gives the time used at full precision.
func (c *cgroup) cpu() (*proto.CPUUse, time.Duration) {
	var used, throttled time.Duration
	var quota, period int64
	switch {
	case c.unified && c.cpuStat != nil:
		used = time.Duration(c.cpuStat.Number("usage_usec")) * time.Microsecond
		throttled = time.Duration(c.cpuStat.Number("throttled_usec")) * time.Microsecond
		var buffer [64]byte
		first, second, _ := bytes.Cut(c.cpuQuota.Read(buffer[:]), []byte(" "))
		quota, period = threads.Field(first, ""), threads.Field(second, "")
	case c.cpuUsed != nil:
		used, throttled = time.Duration(c.cpuUsed.Number("")), time.Duration(c.cpuStat.Number("throttled_time"))
		quota, period = c.cpuQuota.Number(""), c.cpuPeriod.Number("")
	default:
		return nil, 0
	}
	use := &proto.CPUUse{Used: proto.MillisOf(used), Throttled: proto.MillisOf(throttled)}
	if quota > 0 && period > 0 {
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
