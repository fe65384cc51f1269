package process

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/reaper"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

// Usage is what processes have used.
type Usage struct {
	CPU time.Duration
	// Memory is resident bytes: at present for a live process, at the peak for one that has ended.
	Memory int64
	// Stored counts bytes written to disks, which leaves out a tmpfs.
	Stored int64
	// Sent counts bytes written to anything, pipes included.
	Sent int64
	// Faulted counts a page for each minor page fault, which is the only trace that writes to a mapped file leave.
	Faulted int64
}

// Since returns what was added to the counters after earlier.
func (u Usage) Since(earlier Usage) Usage {
	return Usage{
		CPU: max(0, u.CPU-earlier.CPU), Stored: max(0, u.Stored-earlier.Stored),
		Sent: max(0, u.Sent-earlier.Sent), Faulted: max(0, u.Faulted-earlier.Faulted),
	}
}

// An Exit is how a process ended.
type Exit struct {
	// Code is the status as a shell gives it, 128+N after signal N.
	Code int
	// Signal is zero unless a signal ended the process itself.
	Signal unix.Signal
	Usage  Usage
}

// A Child is a process that a Spawner started.
type Child struct {
	PID int

	user *User
	tree *Tree
	// oomRecheck is stopped at the exit, so that a short command does not pay for it.
	oomRecheck *time.Timer
	// The goroutine that sets resolved writes exit and closes done.
	resolved atomic.Bool
	done     chan struct{}
	exit     Exit
}

// Done is closed once the process has ended and been reaped, or has been given up on.
func (c *Child) Done() <-chan struct{} { return c.done }

// Wait returns how the process ended.
func (c *Child) Wait() Exit {
	<-c.done
	return c.exit
}

const blockSize = 512 // the unit of ru_oublock

var pageSize = int64(unix.Getpagesize())

func (c *Child) exited(exit reaper.Exit) {
	c.oomRecheck.Stop()
	c.tree.unregister(c.PID)
	if c.resolved.Swap(true) {
		return
	}
	c.exit = Exit{Code: exit.Status.ExitStatus(), Usage: Usage{
		CPU:     time.Duration(exit.Usage.Utime.Nano() + exit.Usage.Stime.Nano()),
		Stored:  exit.Usage.Oublock * blockSize,
		Sent:    exit.Sent,
		Faulted: exit.Usage.Minflt * pageSize,
	}}
	if exit.Status.Signaled() {
		c.exit.Signal = exit.Status.Signal()
		c.exit.Code = 128 + int(c.exit.Signal)
	}
	// A child shares the agent's memory until its exec, so a peak no higher than the agent's is the agent's.
	if exit.Usage.Maxrss > c.tree.ownPeak(exit.Usage.Maxrss) {
		c.exit.Usage.Memory = exit.Usage.Maxrss << 10
	}
	close(c.done)
}

// Kill sends KILL to the process group that the child leads. If the child is still there after
// killTimeout, because it is stuck in the kernel or the agent may not signal it, Wait returns without it.
func (c *Child) Kill() {
	_ = c.SignalGroup(unix.SIGKILL) // Tree.Kill lists what survives
	background.AfterFunc(killTimeout, func() {
		if !c.resolved.Swap(true) {
			c.exit = Exit{Code: 128 + int(unix.SIGKILL), Signal: unix.SIGKILL}
			close(c.done)
		}
	})
}

// Signal signals the process alone, unless it has ended.
func (c *Child) Signal(signal unix.Signal) error { return c.kill(c.PID, signal) }

// SignalGroup signals the process group that it leads, unless it has ended.
func (c *Child) SignalGroup(signal unix.Signal) error { return c.kill(-c.PID, signal) }

func (c *Child) kill(target int, signal unix.Signal) error {
	select {
	case <-c.done:
		return nil
	default:
	}
	if err := unix.Kill(target, signal); err != nil && err != unix.ESRCH {
		return fmt.Errorf("cannot signal process %d: %w", c.PID, err)
	}
	return nil
}

// SetMark gives a shell the mark that the processes it starts from now on inherit.
func (c *Child) SetMark(mark Mark) error {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	if err := asUser(c.user.UID, c.user.GID, func() error { return unix.Prlimit(c.PID, markResource, new(mark.limit()), nil) }); err != nil {
		return fmt.Errorf("cannot mark process %d: %w", c.PID, err)
	}
	return nil
}
