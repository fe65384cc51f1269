package process

import (
	"golang.org/x/sys/unix"
)

// The agent shares the sandbox's CPU limit with its commands, as one runnable thread among theirs.
// Under less than a core, a few hundred busy processes leave it so little that a single scan of /proc
// takes many seconds. This file has what it then does differently.

// NoteCPULimit takes the sandbox's present CPU limit in cores, or zero for none. CPU stays scarce
// once it has been, because a supervisor raises the limit for a moment just when the agent needs these ways most.
func (t *Tree) NoteCPULimit(cores float64) {
	if cores > 0 && cores < 1 {
		t.cpuScarce.Store(true)
	}
}

// CPUScarce reports whether the limit has been under one core. Commands then run as SCHED_IDLE,
// which ranks them below the agent and leaves the sandbox's own share as it is.
func (t *Tree) CPUScarce() bool { return t.cpuScarce.Load() }

// takesShortcuts leaves out an agent that is not PID 1, which needs every parent to know its descendants.
func (t *Tree) takesShortcuts(mark Mark) bool {
	return t.CPUScarce() && t.self == 1 && mark != Everything
}

// SnapshotOf lists at least the processes that have the mark. Where CPU is scarce it
// skips those with another mark, since reading a mark is far cheaper than reading the rest.
func (t *Tree) SnapshotOf(mark Mark) (*Snapshot, error) {
	if !t.takesShortcuts(mark) {
		return t.Snapshot()
	}
	t.scanning.Lock()
	defer t.scanning.Unlock()
	return t.scan(func(pid int) bool {
		has := markOf(pid)
		return has == 0 || has == mark
	})
}

// Suspend stops the processes of a command that is about to be ended, if CPU is scarce, so that
// the agent has their share for that work. [Tree.Terminate] wakes them.
func (t *Tree) Suspend(mark Mark) {
	for _, pid := range t.carriers(mark) {
		_ = unix.Kill(pid, unix.SIGSTOP) // it has gone
	}
}

// carriers lists the processes that carry the mark themselves, or none if CPU is not scarce.
func (t *Tree) carriers(mark Mark) (pids []int) {
	if !t.takesShortcuts(mark) {
		return nil
	}
	t.scanning.Lock()
	defer t.scanning.Unlock()
	all, _ := t.proc.AllProcs() // the scan that follows reports a failure
	for _, proc := range all {
		if markOf(proc.PID) == mark && !t.child(proc.PID).shell {
			pids = append(pids, proc.PID)
		}
	}
	return pids
}
