package process

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Everything, in place of a mark, stands for all the agent's descendants. Sessions'
// shells, which ignore TERM and have nothing to clean up, count only for Kill.
const Everything = ^Mark(0)

const (
	// killTimeout is how long KILL may take. Only a process stuck in the kernel needs more.
	killTimeout = 10 * time.Second
	// maxCatchUpRounds bounds visitNewPIDs, which unrelated forks can keep going.
	maxCatchUpRounds = 10000
)

// Terminate asks every process with the mark to end, and wakes those that are stopped.
func (t *Tree) Terminate(mark Mark) {
	t.Suspend(mark)
	// All are found before any is signaled, so that what they start in order to clean up is left to finish.
	found, _ := t.visit(mark, 0)
	t.Signal(found, unix.SIGTERM, unix.SIGCONT)
}

// Signal sends each signal in turn to all of the processes. Those that have gone are skipped.
func (t *Tree) Signal(pids []int, signals ...unix.Signal) {
	for _, signal := range signals {
		inOrder := slices.All(pids)
		if signal == unix.SIGCONT {
			// Children wake first, because sudo stops its whole process group if it finds its child stopped.
			inOrder = slices.Backward(pids)
		}
		for _, pid := range inOrder {
			_ = unix.Kill(pid, signal)
		}
	}
	t.signalWithSudo(forbidden(pids), signals...)
}

// forbidden returns the processes that the agent may not signal.
func forbidden(pids []int) []int {
	if agentUID == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return unix.Kill(pid, 0) != unix.EPERM })
}

// Await waits until no process has the mark or ctx ends, and reports whether none has.
func (t *Tree) Await(ctx context.Context, mark Mark) bool {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if len(t.carriers(mark)) == 0 {
			if found, complete := t.visit(mark, 0); complete && len(found) == 0 {
				return true
			}
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}

// Kill ends every process with the mark, and returns once they are gone. It lists
// those that are still there after killTimeout.
func (t *Tree) Kill(mark Mark) (survivors []int) {
	t.Suspend(mark)
	deadline, sudoWorks := time.Now().Add(killTimeout), true
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		found, complete := t.visit(mark, unix.SIGKILL)
		if complete && len(found) == 0 || time.Now().After(deadline) {
			return found
		}
		if privileged := forbidden(found); sudoWorks && len(privileged) > 0 {
			sudoWorks = t.signalWithSudo(privileged, unix.SIGKILL)
		}
		time.Sleep(pause)
		// A fork storm takes each PID that a kill frees. Stopped processes free none.
		t.visit(mark, unix.SIGSTOP)
	}
}

// visit sends signal, unless it is zero, to each process with the mark as it finds it.
// The list is complete if no process can have been missed.
func (t *Tree) visit(mark Mark, signal unix.Signal) (found []int, complete bool) {
	snapshot, err := t.SnapshotOf(mark)
	if err != nil {
		return nil, false
	}
	add := func(pid int) {
		found = append(found, pid)
		if signal != 0 {
			_ = unix.Kill(pid, signal) // it has gone
		}
	}
	for i := range snapshot.Entries {
		e := &snapshot.Entries[i]
		matches := e.Mark == mark || mark == Everything && e.descends && (!e.Shell || signal != 0)
		// The agent's own dead children count, so that their PIDs are free when a kill returns.
		if matches && (!e.Dead() || e.PPID == t.self) {
			add(e.PID)
		}
	}
	complete = t.visitNewPIDs(snapshot.lastPID, mark, add)
	slices.Sort(found)
	return slices.Compact(found), complete
}

// visitNewPIDs checks each PID handed out after last, until it has caught up. A process
// that forks and exits over and over is gone before a scan of /proc comes to it, but
// checking a PID is far quicker than a fork.
func (t *Tree) visitNewPIDs(last int, mark Mark, add func(pid int)) (caughtUp bool) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	for range maxCatchUpRounds {
		newest := t.lastPID()
		if newest <= last {
			return newest == last // else the numbers have wrapped around
		}
		for pid := last + 1; pid <= newest; pid++ {
			if has := markOf(pid); has != 0 && (has == mark || mark == Everything) && t.isCommandProcess(pid) {
				add(pid)
			}
		}
		last = newest
	}
	return false
}

// isCommandProcess rules out sessions' shells, and threads, whose ids come from the same range.
func (t *Tree) isCommandProcess(pid int) bool {
	return unix.Tgkill(pid, pid, 0) != unix.ESRCH && !t.child(pid).shell
}
