// Package forkexec starts a process as syscall.ForkExec does, and can also set the child's
// resource limits and scheduling policy before its exec.
//
// The standard library cannot. Setting them from outside is too late, since the program may
// have forked or become setuid by then, and a hard limit that the parent lowers in itself for
// the child to inherit can never be raised again.
//
// The parent writes down the system calls that the child is to make. A few lines of assembly
// call vfork and go through that list, so no Go code runs in the child.
package forkexec

import (
	"encoding/binary"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Attr describes a child. It starts with default signal handling and no blocked signal.
type Attr struct {
	Path      string
	Argv, Env []string
	Dir       string
	// Files become descriptors 0 and up.
	Files []int
	// Credential, if set, is the user and groups to switch to.
	Credential *syscall.Credential
	// Foreground makes the child the foreground process group of the terminal on descriptor 0.
	// Otherwise it leads a new session.
	Foreground bool
	// Terminal makes descriptor 0 the new session's controlling terminal.
	Terminal bool
	// Limits are set by resource, such as unix.RLIMIT_LOCKS.
	Limits map[int]unix.Rlimit
	// Idle asks for SCHED_IDLE. A kernel that refuses it does not fail the start.
	Idle bool
}

// A call is one system call of the child. The assembly depends on this layout.
type call struct {
	number  uintptr
	args    [4]uintptr
	mayFail uintptr
}

// vfork makes a child that runs calls until one replaces it or fails. After a failure it writes the
// negated errno to the descriptor report, and exits. The kernel stores the child's PID in pid before
// the child runs. The result is that PID, or a negated errno.
func vfork(calls *call, pid *int32, report int) int

// Start returns once the child has executed its program. Its error is the kernel's.
func Start(attr *Attr) (pid int, err error) {
	var report [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	defer unix.Close(report[0])
	if pid, err = fork(attr, report[1]); err != nil {
		return 0, err
	}
	// The exec closes the pipe, so reading nothing means success.
	var failure [8]byte
	if n, _ := read(report[0], failure[:]); n == 0 {
		return pid, nil
	}
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // a bare errno
		_, err = unix.Wait4(pid, nil, 0, nil)
	}
	return 0, unix.Errno(-int64(binary.NativeEndian.Uint64(failure[:])))
}

func read(fd int, p []byte) (n int, err error) {
	for err = unix.EINTR; err == unix.EINTR; {
		n, err = unix.Read(fd, p)
	}
	return n, err
}

// fork closes report in the parent.
func fork(attr *Attr, report int) (int, error) {
	p := newPlan(report)
	defer p.close()
	report, err := p.moveAbove(report, len(attr.Files))
	if err == nil {
		err = p.build(attr)
	}
	if err != nil {
		return 0, err
	}
	// The child shares the parent's memory, so none of Go's signal handlers may run in it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, before := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before) // fails only for a bad argument
	result := vfork(&p.calls[0], &p.pid, report)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	if result < 0 {
		return 0, unix.Errno(-result)
	}
	return result, nil
}
