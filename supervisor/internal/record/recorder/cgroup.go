package recorder

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/containerd/cgroups/v3/cgroup1"
	stats1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"
	stats2 "github.com/containerd/cgroups/v3/cgroup2/stats"
)

const cgroupRoot = "/sys/fs/cgroup"

// figures are what the host's kernel says of a sandbox, whatever state its agent is in.
type figures struct {
	memory, memoryLimit int64
	pids, pidLimit      int64
	oomKills            int64
	cpu                 time.Duration
}

type cgroupReader func() (figures, error)

var errNoFigures = errors.New("the cgroup has no memory or pids figures")

// openCgroup takes a path below this host's cgroup mount.
func openCgroup(path string) (cgroupReader, error) {
	if cgroups.Mode() == cgroups.Unified {
		return openV2(cgroupRoot, path)
	}
	return openV1(cgroupRoot, path)
}

// openV1 loads three controllers only, since reading all of them costs several times as much.
func openV1(root, path string) (cgroupReader, error) {
	group, err := cgroup1.Load(cgroup1.StaticPath(path), cgroup1.WithHierarchy(func() ([]cgroup1.Subsystem, error) {
		memory := cgroup1.NewMemory(root, cgroup1.IgnoreModules("memsw", "kmem", "kmem.tcp"))
		return []cgroup1.Subsystem{memory, cgroup1.NewPids(root), cgroup1.NewCpuacct(root)}, nil
	}))
	if err != nil {
		return nil, fmt.Errorf("cannot load a cgroup: %w", err)
	}
	return func() (figures, error) {
		stats, err := group.Stat()
		if err != nil {
			return figures{}, err
		}
		return figuresOfV1(stats)
	}, nil
}

func figuresOfV1(stats *stats1.Metrics) (figures, error) {
	memory, pids := stats.GetMemory(), stats.GetPids()
	if memory == nil || pids == nil {
		return figures{}, errNoFigures
	}
	cache := amount(memory.GetTotalInactiveFile()) + amount(memory.GetTotalActiveFile())
	return figures{
		memory: max(amount(memory.GetUsage().GetUsage())-cache, 0), memoryLimit: amount(memory.GetUsage().GetLimit()),
		pids: amount(pids.GetCurrent()), pidLimit: amount(pids.GetLimit()),
		oomKills: amount(stats.GetMemoryOomControl().GetOomKill()),
		cpu:      time.Duration(amount(stats.GetCPU().GetUsage().GetTotal())),
	}, nil
}

func openV2(root, path string) (cgroupReader, error) {
	group, err := cgroup2.Load(path, cgroup2.WithMountpoint(root))
	if err != nil {
		return nil, fmt.Errorf("cannot load a cgroup: %w", err)
	}
	return func() (figures, error) {
		stats, err := group.StatFiltered(cgroup2.StatPids | cgroup2.StatCPU | cgroup2.StatMemory | cgroup2.StatMemoryEvents)
		if err != nil {
			return figures{}, err
		}
		return figuresOfV2(stats)
	}, nil
}

func figuresOfV2(stats *stats2.Metrics) (figures, error) {
	memory, pids := stats.GetMemory(), stats.GetPids()
	if memory.GetUsage() == 0 { // the library reads a missing file as zero
		return figures{}, errNoFigures
	}
	cache := amount(memory.GetInactiveFile()) + amount(memory.GetActiveFile())
	return figures{
		memory: max(amount(memory.GetUsage())-cache, 0), memoryLimit: amount(memory.GetUsageLimit()),
		pids: amount(pids.GetCurrent()), pidLimit: amount(pids.GetLimit()),
		oomKills: amount(stats.GetMemoryEvents().GetOomKill()),
		cpu:      time.Duration(amount(stats.GetCPU().GetUsageUsec())) * time.Microsecond,
	}, nil
}

// amount gives zero for the huge numbers with which the kernel says "no limit".
func amount(n uint64) int64 {
	if n > math.MaxInt64/2 {
		return 0
	}
	return int64(n)
}
