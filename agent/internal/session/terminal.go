package session

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// wideWindow keeps programs such as ps from cutting their lines. It is no wider, because
// others, such as pytest, draw rules across the whole window.
var wideWindow = proto.WindowSize{Rows: 24, Cols: 500}

// A terminal is the stdio of a session that has one.
type terminal struct {
	// slave shares its file status flags with the shell's descriptors. Holding it also keeps
	// the terminal open when the shell has redirected all of those.
	master, slave *os.File
	initialModes  unix.Termios
	// stdin is a file in memory, for the stdin that comes with a request.
	stdin *os.File
}

func openTerminal(user *process.User) (_ stdio, err error) {
	t := &terminal{}
	if t.master, t.slave, err = process.OpenTerminal(wideWindow, user); err != nil {
		return nil, err
	}
	err = process.Control(t.slave, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err == nil {
			t.initialModes = *modes
		}
		return err
	})
	if err == nil {
		t.stdin, err = memoryFile()
	}
	if err != nil {
		t.close(nil)
		return nil, cannotOpen(err)
	}
	t.reset(nil)
	return t, nil
}

func (t *terminal) files(socket, text *os.File) []*os.File {
	return []*os.File{t.slave, socket, socket, text, t.stdin}
}

func (t *terminal) start(s *shell) *process.Pump {
	write(t.master, s.openingOnTerminal())
	return process.NewPump(t.master, io.Discard, func() {})
}

func (t *terminal) prepare(r *run) (stdinSource, error) {
	t.reset(r.window)
	switch {
	case r.openStdin:
		return fromTerminal, nil
	case len(r.stdin) > 0:
		return fromRequest, overwrite(t.stdin, r.stdin)
	}
	return fromNothing, nil
}

// reset puts back all that a program can change about the terminal. A window means that a
// person is at it. Otherwise it is wide, echoes nothing and leaves output as it is written.
func (t *terminal) reset(window *proto.WindowSize) {
	modes := t.initialModes
	if window == nil {
		window = &wideWindow
		modes.Iflag &^= unix.IXON
		modes.Oflag &^= unix.OPOST
		modes.Lflag &^= unix.ECHO
		modes.Lflag |= unix.NOFLSH // or Ctrl-C would drop output
	}
	// These calls fail only once the shell has ended, which is noticed elsewhere.
	_ = process.Control(t.slave, func(fd int) error {
		const usualDiscipline = 0
		// Setting the line discipline fails the writes that are under way, even if it stays the same.
		if discipline, _ := unix.IoctlGetUint32(fd, unix.TIOCGETD); discipline != usualDiscipline {
			_ = unix.IoctlSetPointerInt(fd, unix.TIOCSETD, usualDiscipline)
		}
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, &modes)
		_ = unix.IoctlSetInt(fd, unix.TCXONC, unix.TCOON)
		return unix.IoctlSetInt(fd, unix.TIOCNXCL, 0)
	})
	setStatusFlags(t.slave, 0)
	_ = t.resize(*window)
}

// openInput lets any command read what is typed, as /dev/tty. It returns a descriptor
// of its own, so that closing it cuts off late and blocked writers.
func (t *terminal) openInput() (keys *os.File, input *process.Input) {
	_ = process.Control(t.master, func(fd int) error { // the command then takes no input
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			keys = newFile(own, unix.O_NONBLOCK)
			input = process.TerminalInput(keys)
		}
		return err
	})
	return keys, input
}

func (t *terminal) discardInput(r *run) {
	// These calls fail only once the shell has ended.
	if len(r.stdin) > 0 {
		_ = overwrite(t.stdin, nil)
	}
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	_ = process.Control(t.slave, func(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) })
}

func (t *terminal) resize(size proto.WindowSize) error { return process.Resize(t.master, size) }

func (t *terminal) close(*process.Child) { closeAll(t.master, t.slave, t.stdin) }
