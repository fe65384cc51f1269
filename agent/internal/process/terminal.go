package process

import (
	"cmp"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// OpenTerminal makes a pty that belongs to u. The master is non-blocking, as a Pump
// and an Input need; never call its Fd method, but use [Control].
func OpenTerminal(size proto.WindowSize, u *User) (master, slave *os.File, err error) {
	blocking, slave, err := pty.Open()
	if err != nil {
		return nil, nil, explainOpen("a terminal", err)
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = slave.Close()
		return nil, nil, explainOpen("a terminal", err)
	}
	master = polled(fd)
	giveTo(u, slave)
	_ = Resize(master, size) // cannot fail on a new pty
	return master, slave, nil
}

// Resize sets a terminal's size. A side of zero becomes that of 80 by 24.
func Resize(master *os.File, size proto.WindowSize) error {
	return Control(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: cmp.Or(size.Rows, 24), Col: cmp.Or(size.Cols, 80)})
	})
}

// Foreground returns the process group that a terminal's keys signal, or zero.
func Foreground(master *os.File) (group int) {
	_ = Control(master, func(fd int) (err error) {
		group, err = unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		return err
	})
	return group
}

// Control runs call on a file's descriptor, and leaves the file non-blocking.
func Control(file *os.File, call func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = call(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// OutputPipe makes a pipe that a child of user u writes and the agent reads. Only the agent's end is non-blocking.
func OutputPipe(u *User) (ours, theirs *os.File, err error) { return pipe(0, u) }

// InputPipe makes a pipe that the agent writes and a child of user u reads. Only the agent's end is non-blocking.
func InputPipe(u *User) (ours, theirs *os.File, err error) { return pipe(1, u) }

func pipe(ourEnd int, u *User) (ours, theirs *os.File, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, explainOpen("a pipe", err)
	}
	theirs = os.NewFile(uintptr(fds[1-ourEnd]), "pipe")
	giveTo(u, theirs)
	return polled(fds[ourEnd]), theirs, nil
}

// polled hands a new descriptor to the runtime's poller, so that waiting on it takes no thread.
func polled(fd int) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(fd), "pipe")
}

// giveTo lets u open the file again, as /dev/stdout or /dev/tty. If it fails, only that does.
func giveTo(u *User, file *os.File) {
	if !u.IsAgent() {
		_ = file.Chown(u.UID, u.GID)
	}
}

func explainOpen(what string, err error) error {
	return cmp.Or(explainShortage(err), fmt.Errorf("cannot open %s: %w", what, err))
}
