package process

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// mostOffspring bounds the PIDs that are checked after a start. The monitor's sweep takes the rest.
	mostOffspring = 256
	// forkTime is well above what a fork that is under way needs to show.
	forkTime = 3 * time.Millisecond
)

// shieldNew shields a new child, and what it has forked before the agent came to it. On a busy
// host that is often the real work, and the kernel would kill every bystander before it.
// A fork that is under way shows too late, so the returned timer looks once more.
func (t *Tree) shieldNew(pid int, mark Mark) *time.Timer {
	volunteerForOOM(pid)
	offspring := func() {
		for next := pid + 1; next <= min(t.lastPID(), pid+mostOffspring); next++ {
			if markOf(next) == mark && t.isWorker(next) {
				volunteerForOOM(next)
			}
		}
	}
	offspring()
	return time.AfterFunc(forkTime, func() {
		t.scanning.Lock()
		defer t.scanning.Unlock()
		offspring()
	})
}

// Shield puts processes ahead of the agent in the OOM killer's line.
// Children start that way; this catches one that was missed, put its score back or was started by the engine.
func (t *Tree) Shield(entries []Entry) {
	for i := range entries {
		t.scanning.Lock()
		volunteerForOOM(entries[i].PID)
		t.scanning.Unlock()
	}
}

// volunteerForOOM makes the kernel kill pid before the agent. Lowering the agent's
// own score would need a capability. It fails only for a process that has gone or
// has gained privileges.
func volunteerForOOM(pid int) {
	fd, err := unix.Open(procPath(pid, "oom_score_adj"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	_, _ = unix.Write(fd, []byte("1000"))
	_ = unix.Close(fd)
}
