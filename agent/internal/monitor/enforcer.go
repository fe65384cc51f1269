package monitor

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/link"
)

const (
	// fastestGrowth, in bytes a second, is above the rate at which a command takes memory under gVisor.
	fastestGrowth = 2 << 30
	// The enforcer looks again before a command could have reached the memory limit, within these bounds.
	leastLookPause, mostLookPause = 20 * time.Millisecond, time.Second
	// pidMargin allows for a process that was refused a fork having exited by the time that the PIDs are counted.
	pidMargin = 2
)

// An enforcer does what the host's kernel does for other sandboxes, where a supervisor has put limits beside
// the link. gVisor counts memory and does not limit it, and counts no refused fork.
type enforcer struct {
	memoryLimit, pidLimit *threads.KernelFile

	kills, timesAtPIDLimit atomic.Int64
	atPIDLimit             atomic.Bool
}

// openEnforcer returns nil where the kernel enforces the limits.
func openEnforcer(linkDir string) *enforcer {
	if linkDir == "" {
		return nil
	}
	e := &enforcer{
		memoryLimit: threads.OpenKernelFile(filepath.Join(linkDir, link.MemoryLimitFile)),
		pidLimit:    threads.OpenKernelFile(filepath.Join(linkDir, link.PIDLimitFile)),
	}
	if e.memoryLimit == nil {
		return nil
	}
	return e
}

// OpenProcessLimit returns a function that reads the RLIMIT_NPROC to give commands, or zero where a cgroup limits
// them. gVisor applies that limit to root too, and a fork bomb gets past the pids.max that it offers.
func OpenProcessLimit(linkDir string) func() int64 {
	e := cmp.Or(openEnforcer(linkDir), &enforcer{})
	return func() int64 { return e.pidLimit.Number("") }
}

// enforceWith makes c read the limits that e enforces, and what e has counted.
func (c *cgroup) enforceWith(e *enforcer) {
	if e != nil {
		c.enforcer, c.memoryLimit, c.pidLimit = e, e.memoryLimit, e.pidLimit
		_ = os.Remove(link.TmpPlaceholder) // It has done its work, and may not be there.
	}
}

// notePIDs counts each arrival at the PID limit, and each command that fails while the sandbox is there.
func (c *cgroup) notePIDs(commandFailed bool) {
	if e := c.enforcer; e != nil {
		limit := c.pidLimit.Number("")
		at := limit > 0 && c.pidCount.Number("") >= limit-pidMargin
		if was := e.atPIDLimit.Swap(at); at && (!was || commandFailed) {
			e.timesAtPIDLimit.Add(1)
		}
	}
}

// Enforce holds the sandbox to its limits until ctx ends. It returns at once where the kernel does that.
func (m *Monitor) Enforce(ctx context.Context) {
	c := m.cgroup
	// allowed is above the limit while files in a tmpfs, which no kill frees, keep the use there.
	for allowed := int64(0); c.enforcer != nil; {
		c.notePIDs(false)
		pause := mostLookPause
		if limit, used := c.limitOfMemory(), c.memoryUsed.Number(""); limit > 0 {
			if allowed = max(limit, min(allowed, used)); used > allowed && m.killLargest(limit) {
				allowed = used
			}
			pause = min(max(time.Duration(float64(limit-used)/fastestGrowth*float64(time.Second)), leastLookPause), mostLookPause)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// killLargest reports whether it has killed a process.
func (m *Monitor) killLargest(limit int64) bool {
	snapshot, err := m.tree.Snapshot()
	if err != nil {
		return false
	}
	inTmpfs, _ := tmpfsTotals(readDisks(m.diskPaths))
	victim, found := chooseVictim(snapshot.Entries, inTmpfs+snapshot.Agent.Usage.Memory, limit)
	if found {
		// The kill is counted first, because the end of its command reads the count.
		m.cgroup.enforcer.kills.Add(1)
		m.tree.Signal([]int{victim}, unix.SIGKILL)
		m.noteWork()
	}
	return found
}

// chooseVictim returns the largest process, unless the processes and other memory fit the limit
// after all. gVisor goes on counting memory for a while after it has been freed.
func chooseVictim(entries []process.Entry, other, limit int64) (pid int, found bool) {
	held := other
	for i := range entries {
		held += entries[i].Usage.Memory
	}
	if len(entries) == 0 || held < limit-limit/10 {
		return 0, false
	}
	largest := slices.MaxFunc(entries, func(a, b process.Entry) int { return cmp.Compare(a.Usage.Memory, b.Usage.Memory) })
	return largest.PID, !largest.Dead()
}
