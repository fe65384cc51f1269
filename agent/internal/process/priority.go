package process

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

const (
	// maxEarlyForks bounds the PIDs that are checked after a start. The monitor's next scan covers the rest.
	maxEarlyForks = 256
	// forkTime is well above what a fork that is under way needs to show in /proc.
	forkTime = 3 * time.Millisecond
)

// raiseNewOOMScores raises the OOM score of a new child, and of what it has already forked. On a busy
// host that is often the real work, and the kernel would kill every other command before it.
// A fork that is under way shows too late, so the returned timer checks once more.
func (t *Tree) raiseNewOOMScores(pid int, mark Mark) *time.Timer {
	raiseOOMScore(pid)
	raiseForked := func() {
		for next := pid + 1; next <= min(t.lastPID(), pid+maxEarlyForks); next++ {
			if markOf(next) == mark && t.isCommandProcess(next) {
				raiseOOMScore(next)
			}
		}
	}
	raiseForked()
	return background.AfterFunc(forkTime, func() {
		t.scanning.Lock()
		defer t.scanning.Unlock()
		raiseForked()
	})
}

// raiseOOMScore makes the kernel kill pid before the agent. Lowering the agent's
// own score would need a capability. It fails only for a process that has gone or
// has gained privileges.
func raiseOOMScore(pid int) {
	fd, err := unix.Open(procPath(pid, "oom_score_adj"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	_, _ = unix.Write(fd, []byte("1000"))
	_ = unix.Close(fd)
}

// Demote ranks measured processes below the agent, for the OOM killer and, if CPU is scarce, for the scheduler.
// Children start that way. This covers one that was missed, has undone it, or was started by the engine.
func (t *Tree) Demote(entries []Entry) {
	for i := range entries {
		t.demote(&entries[i])
	}
}

func (t *Tree) demote(e *Entry) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	if raiseOOMScore(e.PID); e.idle || !t.cpuScarce.Load() {
		return
	}
	// The kernel compares effective ids, which asUser leaves alone, so this fails for another user's process.
	var priority int32
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_SETSCHEDULER, uintptr(e.PID), unix.SCHED_IDLE, uintptr(unsafe.Pointer(&priority)))
}
