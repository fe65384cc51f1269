package daemon

import (
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

const lastSignal = 64

// catchable leaves out what the kernel, the C library, the runtime and the reaper keep for themselves.
func catchable(s unix.Signal) bool {
	switch s {
	case unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG, unix.SIGPROF, 32, 33, 34:
		return false
	}
	return true
}

// catchSignals makes every signal harmless, and returns the channel of those that stop the agent.
//
// The kernel shields PID 1 only from signals that have no handler, and the Go runtime
// installs one for nearly all, so a stray `kill 1` would end the sandbox. They are
// caught, not ignored, since children would inherit that.
func catchSignals(stopSignal unix.Signal) <-chan os.Signal {
	unread, stop := make(chan os.Signal, 1), make(chan os.Signal, 1)
	for s := unix.Signal(1); s <= lastSignal; s++ {
		if catchable(s) {
			signal.Notify(unread, s)
		}
	}
	stopIgnoring(32, 34)
	signal.Notify(stop, stopSignal)
	if !isInit() {
		signal.Notify(stop, unix.SIGINT) // someone's Ctrl-C
	}
	return stop
}

// stopIgnoring is for the C library's own signals, which Go leaves as it finds them.
// Whatever glibc's posix_spawn starts has them ignored, and so then has an engine that make starts.
func stopIgnoring(signals ...unix.Signal) {
	var defaultAction [4]uint64
	const maskSize = lastSignal / 8
	for _, s := range signals {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&defaultAction)), 0, maskSize, 0, 0) // fails only for a bad argument
	}
}
