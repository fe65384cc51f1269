package forkexec

import (
	"cmp"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	lastSignal = 64
	sigsetSize = 8
)

// zeros serves as the default signal action, the empty signal set and the scheduling priority 0.
var zeros [4]uint64

// fileLimit is the limit on open files that this program started with, or nil if it still has that limit.
// Go raises the soft limit for itself, and programs that use select need the original back.
var fileLimit = originalFileLimit()

// originalFileLimit relies on syscall.Exec, which restores the limit even if the exec then fails.
// The standard library has no other way to tell it.
func originalFileLimit() *unix.Rlimit {
	var raised, original unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised) // fails only for a bad argument
	_ = syscall.Exec("", nil, nil)
	if _ = unix.Prlimit(0, unix.RLIMIT_NOFILE, &raised, &original); original == raised {
		return nil
	}
	return &original
}

// A plan is what a child does between fork and exec.
type plan struct {
	calls []call
	pid   int32
	// referenced keeps what the calls point to alive, and on the heap, where it does not move.
	referenced []unsafe.Pointer
	// temporary are descriptors that the parent closes after the fork.
	temporary []int
}

// A plan is the largest thing that a command allocates, so one is used again.
var plans = sync.Pool{New: func() any { return new(plan) }}

// newPlan returns an empty plan, which must be closed. That closes report.
func newPlan(report int) *plan {
	p := plans.Get().(*plan) //nolint:errcheck // the pool holds nothing else
	*p = plan{calls: p.calls[:0], temporary: []int{report}}
	return p
}

func (p *plan) add(number uintptr, args ...uintptr) {
	c := call{number: number}
	copy(c.args[:], args)
	p.calls = append(p.calls, c)
}

// try adds a call whose failure the child ignores.
func (p *plan) try(number uintptr, args ...uintptr) {
	p.add(number, args...)
	p.calls[len(p.calls)-1].mayFail = 1
}

func address[T any](p *plan, value *T) uintptr {
	p.referenced = append(p.referenced, unsafe.Pointer(value))
	return uintptr(unsafe.Pointer(value))
}

// moveAbove returns fd, or a copy of it if the child's first count descriptors would overwrite it.
func (p *plan) moveAbove(fd, count int) (int, error) {
	if fd >= count {
		return fd, nil
	}
	moved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, count)
	if err == nil {
		p.temporary = append(p.temporary, moved)
	}
	return moved, err
}

func (p *plan) close() {
	for _, fd := range p.temporary {
		_ = unix.Close(fd)
	}
	p.referenced = nil
	plans.Put(p)
}

func (p *plan) build(attr *Attr) error {
	path, pathErr := syscall.BytePtrFromString(attr.Path)
	dir, dirErr := syscall.BytePtrFromString(attr.Dir)
	argv, argvErr := syscall.SlicePtrFromStrings(attr.Argv)
	env, envErr := syscall.SlicePtrFromStrings(attr.Env)
	if err := cmp.Or(pathErr, dirErr, argvErr, envErr); err != nil {
		return err
	}
	for target, fd := range attr.Files {
		fd, err := p.moveAbove(fd, len(attr.Files))
		if err != nil {
			return err
		}
		p.add(unix.SYS_DUP3, uintptr(fd), uintptr(target))
	}
	p.joinTerminal(attr)
	for resource, limit := range attr.Limits {
		p.add(unix.SYS_PRLIMIT64, 0, uintptr(resource), address(p, &limit))
	}
	if fileLimit != nil {
		p.try(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, address(p, fileLimit))
	}
	zero := address(p, &zeros)
	if attr.Idle {
		p.try(unix.SYS_SCHED_SETSCHEDULER, 0, unix.SCHED_IDLE, zero)
	}
	if c := attr.Credential; c != nil {
		p.add(unix.SYS_SETGROUPS, uintptr(len(c.Groups)), address(p, unsafe.SliceData(c.Groups)))
		p.add(unix.SYS_SETGID, uintptr(c.Gid))
		p.add(unix.SYS_SETUID, uintptr(c.Uid))
	}
	p.add(unix.SYS_CHDIR, address(p, dir))
	for signal := uintptr(1); signal <= lastSignal; signal++ {
		p.try(unix.SYS_RT_SIGACTION, signal, zero, 0, sigsetSize) // KILL and STOP refuse
	}
	p.add(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zero, 0, sigsetSize)
	p.add(unix.SYS_EXECVE, address(p, path), address(p, &argv[0]), address(p, &env[0]))
	return nil
}

func (p *plan) joinTerminal(attr *Attr) {
	if attr.Foreground {
		p.add(unix.SYS_SETPGID)
		p.add(unix.SYS_IOCTL, 0, unix.TIOCSPGRP, address(p, &p.pid))
		return
	}
	p.add(unix.SYS_SETSID)
	if attr.Terminal {
		p.add(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 1)
	}
}
