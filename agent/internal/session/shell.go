package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// hangUpPatience is how long a shell has to run its traps and leave.
const hangUpPatience = 2 * time.Second

// A shell is one shell process and the agent's ends of its descriptors. It runs one command at a time.
type shell struct {
	*dialect
	path    string
	user    *process.User
	spawner *process.Spawner
	child   *process.Child
	reports *listener
	output  *process.Pump
	// The agent holds the slave too, so the terminal lasts even if the shell redirects all away from it.
	master, slave *os.File
	modes         unix.Termios
	socket        *os.File
	// text and input are files in memory: the command, and the stdin that came with it.
	text, input *os.File
	// used is what the shell and its children had used when the last command ended.
	used  process.Usage
	meter *process.Meter

	current atomic.Pointer[run]
	// gone is closed once the process has ended and all that it sent has been read.
	gone chan struct{}
}

// startShell starts the shell that spec names. It has yet to be given its setup.
func startShell(ctx context.Context, spawner *process.Spawner, spec process.Spec) (*shell, error) {
	path, tag := spec.Argv[0], rand.Text()[:8]
	s := &shell{dialect: newDialect(path, tag), path: path, user: spec.User, spawner: spawner, reports: newListener(tag), gone: make(chan struct{})}
	theirs, err := s.open()
	if err == nil {
		defer theirs.Close()
		spec.Argv, spec.Files = append(spec.Argv, s.flags...), []*os.File{s.slave, theirs, theirs, s.text, s.input}
		spec.Terminal, spec.Shell, spec.Mark = true, true, process.NewMark()
		s.child, err = spawner.Spawn(ctx, spec)
	}
	if err != nil {
		s.closeFiles()
		return nil, err
	}
	s.meter = s.child.Meter()
	s.output = process.NewPump(s.master, io.Discard, func() {})
	go s.bury(process.NewPump(s.socket, s.reports, func() {}))
	write(s.master, s.opening())
	return s, nil
}

func (s *shell) open() (theirs *os.File, err error) {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	if s.master, s.slave, err = process.OpenTerminal(proto.WindowSize{}, s.user); err != nil {
		return nil, err
	}
	if err = process.Control(s.slave, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err == nil {
			s.modes = *modes
		}
		return err
	}); err != nil {
		return nil, cannotOpen(err)
	}
	s.setModes(false)
	for _, file := range []**os.File{&s.text, &s.input} {
		fd, err := unix.MemfdCreate("session", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, cannotOpen(err)
		}
		*file = withFlag(fd, 0)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, cannotOpen(err)
	}
	s.socket = withFlag(pair[0], unix.O_NONBLOCK)
	return withFlag(pair[1], 0), nil
}

func withFlag(fd, flag int) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flag) // cannot fail on an open descriptor
	return os.NewFile(uintptr(fd), "session")
}

func cannotOpen(err error) error {
	if err == unix.EMFILE || err == unix.ENFILE { //nolint:errorlint // a bare errno
		return proto.CodeOutOfDescriptors.Errorf("cannot start a shell: %w", err).WithHint("close a session, or kill some commands")
	}
	return fmt.Errorf("cannot start a shell: %w", err)
}

// bury learns of the shell's end from its wait status, since a job may hold its descriptors for ever.
func (s *shell) bury(reports *process.Pump) {
	<-s.child.Done()
	if r := s.current.Load(); r != nil {
		r.ending()
	}
	s.output.Switch(io.Discard)
	reports.Switch(io.Discard)
	s.closeFiles()
	s.meter.Close()
	close(s.gone)
}

func (s *shell) closeFiles() {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	for _, file := range []*os.File{s.master, s.slave, s.socket, s.text, s.input} {
		_ = file.Close() // it may be nil
	}
}

func (s *shell) alive() bool { return !isClosed(s.child.Done()) }

// hangUp ends the shell as closing its terminal would: jobs end too, unless they are under nohup.
func (s *shell) hangUp() {
	_ = s.child.Signal(unix.SIGHUP) // it has ended
	select {
	case <-s.gone:
	case <-time.After(hangUpPatience):
		s.kill()
	}
}

func (s *shell) kill() {
	_ = s.child.Signal(unix.SIGKILL) // it has ended
	select {
	case <-s.gone:
	case <-time.After(hangUpPatience): // it is stuck in the kernel
	}
}

// setModes undoes what earlier commands did to the terminal. Unless a person is at
// it, it echoes nothing and leaves output as it is written.
func (s *shell) setModes(forPerson bool) {
	modes := s.modes
	if !forPerson {
		modes.Iflag &^= unix.IXON
		modes.Oflag &^= unix.OPOST
		modes.Lflag &^= unix.ECHO
		modes.Lflag |= unix.NOFLSH // or Ctrl-C would drop output
	}
	_ = process.Control(s.slave, func(fd int) error { return unix.IoctlSetTermios(fd, unix.TCSETS, &modes) }) // the shell has ended
}

// regainTerminal is for after a nested shell was killed, which leaves the terminal to
// processes that are gone. Other shells than bash would wait for it for ever.
func (s *shell) regainTerminal(ctx context.Context) error {
	if process.Foreground(s.master) == s.child.PID || !isBash(s.path) || strings.Contains(s.reports.last().flags, "m") {
		return nil
	}
	_, err := s.attempt(ctx, retakeTerminal, io.Discard)
	return err
}

// dropInput keeps what was typed for one command from reaching the next.
func (s *shell) dropInput() {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	_ = process.Control(s.slave, func(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) }) // the shell has ended
}

// hasUnread reports whether the shell has yet to read a line that it was sent.
func (s *shell) hasUnread() bool {
	var unread int
	_ = process.Control(s.socket, func(fd int) (err error) { // the shell has ended
		unread, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return unread > 0
}

// write sends a short line. It fails only if the shell has ended, which is noticed elsewhere.
func write(file *os.File, line string) {
	conn, _ := file.SyscallConn() // fails only for a nil file
	_, _ = threads.Write(conn, []byte(line))
}

// refill replaces the content of a file in memory. It writes over the old, which spares the kernel a new page.
func refill(file *os.File, content []byte) error {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	conn, _ := file.SyscallConn() // fails only for a nil file
	written, err := threads.Write(conn, content)
	return cmp.Or(err, file.Truncate(int64(written)))
}

// cannotParse asks another shell about the last command, whose status does not tell bad syntax from failure.
func (s *shell) cannotParse(mark process.Mark) bool {
	ctx, cancel := context.WithTimeout(context.Background(), hangUpPatience)
	defer cancel()
	child, err := s.spawner.Spawn(ctx, process.Spec{
		Argv: append(append([]string{s.path}, s.checkFlags...), "/dev/fd/0"),
		Dir:  "/", User: s.user, Mark: mark, Files: []*os.File{s.text, nil, nil},
	})
	if err != nil {
		return false
	}
	select {
	case <-child.Done():
		return child.Wait().Code == statusMisuse
	case <-ctx.Done():
		_ = child.Signal(unix.SIGKILL) // it has ended
		return false
	}
}
