package session

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// exitTimeout is how long a shell has to run its traps and exit.
const exitTimeout = 2 * time.Second

// A shell is one shell process and the agent's ends of its descriptors. It runs one command at a time.
type shell struct {
	*script
	path    string
	user    *process.User
	spawner *process.Spawner
	child   *process.Child
	reports *reportReader
	stdio   stdio
	output  *process.Pump
	// socket is the agent's end. The shell's end is kept too, for [shell.hasUnread].
	socket, theirSocket *os.File
	// text is a file in memory that holds the command.
	text *os.File
	// used is what the shell and its children had used when the last command ended.
	used  process.Usage
	meter *process.Meter
	// jobControl is true while bash has a descriptor for the terminal, which it needs after set -m.
	jobControl bool

	current atomic.Pointer[run]
	// gone is closed once the process has ended and all that it sent has been read.
	gone chan struct{}
}

// startShell starts the shell that spec names, on a terminal if spec asks for one. It has yet to be given its setup.
func startShell(ctx context.Context, spawner *process.Spawner, spec process.Spec) (*shell, error) {
	path, tag := spec.Argv[0], rand.Text()[:8]
	s := &shell{script: newScript(path, tag), path: path, user: spec.User, spawner: spawner, reports: newReportReader(tag), gone: make(chan struct{})}
	err := s.openFiles(spec.Terminal)
	if err == nil {
		spec.Argv, spec.Files = append(spec.Argv, s.flags...), s.stdio.files(s.theirSocket, s.text)
		spec.Shell, spec.Mark = true, process.NewMark()
		s.child, err = spawner.Spawn(ctx, spec)
	}
	if err != nil {
		s.closeFiles()
		return nil, err
	}
	s.meter = s.child.Meter()
	s.output = s.stdio.start(s)
	reports := process.NewPump(s.socket, s.reports, func() {})
	background.Go(func() { s.awaitExit(reports) })
	return s, nil
}

func (s *shell) openFiles(terminal bool) (err error) {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	if s.stdio, err = openStdio(terminal, s.user); err != nil {
		return err
	}
	if s.text, err = memoryFile(); err != nil {
		return cannotOpen(err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return cannotOpen(err)
	}
	s.socket, s.theirSocket = newFile(pair[0], unix.O_NONBLOCK), newFile(pair[1], 0)
	return nil
}

// awaitExit learns of the shell's end from its wait status, since a job may hold its descriptors for ever.
func (s *shell) awaitExit(reports *process.Pump) {
	defer close(s.gone)
	<-s.child.Done()
	if r := s.current.Load(); r != nil {
		r.outputEnding()
	}
	s.output.Switch(io.Discard)
	reports.Switch(io.Discard)
	s.closeFiles()
	s.meter.Close()
}

func (s *shell) closeFiles() {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	if closeAll(s.socket, s.theirSocket, s.text); s.stdio != nil {
		s.stdio.close(s.child)
	}
}

func (s *shell) alive() bool { return !isClosed(s.child.Done()) }

// hangUp ends the shell as closing its terminal would: jobs end too, unless they are under nohup.
func (s *shell) hangUp() {
	_ = s.child.Signal(unix.SIGHUP) // it has ended
	select {
	case <-s.gone:
	case <-time.After(exitTimeout):
		s.kill()
	}
}

func (s *shell) kill() {
	_ = s.child.Signal(unix.SIGKILL) // it has ended
	select {
	case <-s.gone:
	case <-time.After(exitTimeout): // it is stuck in the kernel
	}
}

// restoreForeground takes the terminal back from a nested shell that was killed, and lets bash
// manage it while job control is on. Other shells would wait for the terminal for ever if they tried.
func (s *shell) restoreForeground(ctx context.Context) (err error) {
	t, has := s.stdio.(*terminal)
	if !has || !isBash(s.path) {
		return nil
	}
	if jobControl := strings.Contains(s.reports.last().flags, "m"); jobControl != s.jobControl {
		s.jobControl = jobControl
		_, err = s.try(ctx, setJobControlTerminal(jobControl))
	}
	if err == nil && !s.jobControl && process.Foreground(t.master) != s.child.PID {
		_, err = s.try(ctx, retakeTerminal)
	}
	return err
}

// try runs a few builtins on the session's behalf, and reports whether they succeeded.
func (s *shell) try(ctx context.Context, text string) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, DefaultStartupTimeout,
		proto.CodeDeadline.Errorf("cannot use the session: its shell did not answer in %s", human.Duration(DefaultStartupTimeout)).
			WithHint("try again, which starts a fresh shell"))
	defer cancel()
	return s.runInternal(ctx, text+" && "+s.succeed, io.Discard) // so that set -e lets it fail
}

// runInternal runs text that is no caller's command, and leaves $? as it was. If ctx ends first, so does the shell.
func (s *shell) runInternal(ctx context.Context, text string, output io.Writer) (ok bool, err error) {
	status, mark := s.reports.last().status, process.NewMark()
	r, err := s.begin(ctx, task{text: text, mark: mark, output: output, outputEnding: func() {}})
	if err != nil {
		return false, err
	}
	stop := background.AfterDone(ctx, s.kill)
	ended := r.wait()
	if !stop() {
		s.spawner.Tree.Kill(mark)
		return false, context.Cause(ctx)
	}
	if ended.shellEnded != "" {
		return false, errShellGone
	}
	s.reports.setStatus(status)
	return ended.Code == 0, nil
}

// hasUnread reports whether the shell has yet to read a line that it was sent. It asks
// the shell's end, because gVisor tells the sender that a line is read once its first byte is.
func (s *shell) hasUnread() (unread bool) {
	_ = process.Control(s.theirSocket, func(fd int) error { // the shell has ended
		unread = threads.Readable(uintptr(fd))
		return nil
	})
	return unread
}

// hasSyntaxError asks another shell about the last command, whose status does not tell bad syntax from failure.
func (s *shell) hasSyntaxError(mark process.Mark) bool {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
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
