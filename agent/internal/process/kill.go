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
	// killPatience is how long KILL may take. Only a process stuck in the kernel needs more.
	killPatience = 10 * time.Second
	// chaseRounds bounds a chase, which unrelated forks can keep going.
	chaseRounds = 10000
)

// Terminate asks every process with the mark to end, and wakes those that are stopped.
func (t *Tree) Terminate(mark Mark) {
	// All are found before any is told, so that what they start in order to clean up is left to finish.
	found, _ := t.visit(mark, 0)
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGCONT} {
		for _, pid := range found {
			_ = unix.Kill(pid, signal) // it has gone
		}
	}
}

// Await waits until no process has the mark or ctx ends, and reports whether none has.
func (t *Tree) Await(ctx context.Context, mark Mark) bool {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if found, sure := t.visit(mark, 0); sure && len(found) == 0 {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}

// Kill ends every process with the mark, and returns once they are gone. It lists
// those that the kernel has not let go of in good time.
func (t *Tree) Kill(mark Mark) (survivors []int) {
	deadline := time.Now().Add(killPatience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		found, sure := t.visit(mark, unix.SIGKILL)
		if sure && len(found) == 0 || time.Now().After(deadline) {
			return found
		}
		time.Sleep(pause)
		// A fork storm takes each PID that a kill frees. Stopped processes free none.
		t.visit(mark, unix.SIGSTOP)
	}
}

// visit sends signal, unless it is zero, to each process with the mark as it finds it.
// It is sure if none can have slipped past.
func (t *Tree) visit(mark Mark, signal unix.Signal) (found []int, sure bool) {
	snapshot, err := t.Snapshot()
	if err != nil {
		return nil, false
	}
	take := func(pid int) {
		found = append(found, pid)
		if signal != 0 {
			_ = unix.Kill(pid, signal) // it has gone
		}
	}
	for i := range snapshot.Entries {
		e := &snapshot.Entries[i]
		meant := e.Mark == mark || mark == Everything && e.descends && (!e.Shell || signal != 0)
		// The agent's own dead children count, so that their PIDs are free when a kill returns.
		if meant && (!e.Dead() || e.PPID == t.self) {
			take(e.PID)
		}
	}
	sure = t.chase(snapshot.lastPID, mark, take)
	slices.Sort(found)
	return slices.Compact(found), sure
}

// chase looks at each PID handed out after last, until it has caught up. A process
// that forks and exits over and over is gone before a scan of /proc comes to it, but
// it cannot outrun this: checking a PID is far quicker than a fork.
func (t *Tree) chase(last int, mark Mark, take func(pid int)) (caughtUp bool) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	for range chaseRounds {
		newest := t.lastPID()
		if newest <= last {
			return newest == last // else the numbers have wrapped around
		}
		for pid := last + 1; pid <= newest; pid++ {
			if has := markOf(pid); has != 0 && (has == mark || mark == Everything) && t.isWorker(pid) {
				take(pid)
			}
		}
		last = newest
	}
	return false
}

// isWorker rules out threads, which have numbers too, of which the agent's wear its latest mark.
func (t *Tree) isWorker(pid int) bool {
	return unix.Tgkill(pid, pid, 0) != unix.ESRCH && !t.origin(pid).shell
}
