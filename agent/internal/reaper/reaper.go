// Package reaper holds the agent's only fork and its only wait4.
package reaper

import (
	"fmt"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/forkexec"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

// An Exit is the end of a child. Its figures cover the descendants that the child waited for.
type Exit struct {
	Status unix.WaitStatus
	Usage  unix.Rusage
	// Sent counts the bytes given to write calls, whatever they were written to.
	Sent int64
}

// A Reaper starts children, and collects them and every orphan. A program has at
// most one, and starts no process in any other way.
type Reaper struct {
	signals chan os.Signal
	stopped chan struct{}
	ownIO   *threads.KernelFile

	// mu is held across both fork and wait4, so no exit outruns its waiter.
	mu      sync.Mutex
	waiting map[int]func(Exit)
}

// New starts reaping. It makes this process the parent of its orphaned descendants.
func New() (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}
	r := &Reaper{
		signals: make(chan os.Signal, 1),
		stopped: make(chan struct{}),
		ownIO:   threads.OpenKernelFile("/proc/self/io"),
		waiting: map[int]func(Exit){},
	}
	signal.Notify(r.signals, unix.SIGCHLD)
	background.Loop(func() {
		for open := true; open; _, open = <-r.signals {
			r.reap()
		}
		close(r.stopped)
	})
	return r, nil
}

// Close stops reaping.
func (r *Reaper) Close() {
	signal.Stop(r.signals)
	close(r.signals)
	<-r.stopped
}

// A Fork describes a child.
type Fork struct {
	Attr *forkexec.Attr
	// Started runs before the child can be reaped, so its pid is still its own.
	Started func(pid int)
	// Exited must not block.
	Exited func(Exit)
}

// Start forks and executes a child. Its error is the kernel's.
func (r *Reaper) Start(fork Fork) (pid int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if pid, err = forkexec.Start(fork.Attr); err != nil {
		return 0, err
	}
	r.waiting[pid] = fork.Exited
	fork.Started(pid)
	return pid, nil
}

// HasChildren reports whether any descendant is left, since each has an ancestor that is a child.
func (r *Reaper) HasChildren() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

func (r *Reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The kernel adds a child's I/O counters to its parent's as it is reaped.
	before := r.ownIO.Number("wchar:")
	for {
		var exit Exit
		pid, _ := unix.Wait4(-1, &exit.Status, unix.WNOHANG, &exit.Usage) // ECHILD only means that none is left
		if pid <= 0 {
			return
		}
		after := r.ownIO.Number("wchar:")
		exit.Sent, before = after-before, after
		if exited, ok := r.waiting[pid]; ok {
			delete(r.waiting, pid)
			background.Run(func() { exited(exit) })
		}
	}
}
