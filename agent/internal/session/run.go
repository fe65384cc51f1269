package session

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	statusMisuse      = 2
	statusInterrupted = 128 + int(unix.SIGINT)
	// abortSignal has the shell abandon a command. With no trap on it, it does nothing.
	abortSignal = unix.SIGURG
	// A command that has not reported is looked in on after firstLook, then ever less often.
	firstLook, rarestLook = 20 * time.Millisecond, time.Second
	// linePause is how often a shell is checked for having read an earlier line, which it does at once.
	linePause = time.Millisecond
	// wakePatience is how long a shell may ignore a command before it is taken to have been stopped, as by kill -STOP -1.
	wakePatience = 250 * time.Millisecond
	// shellPatience is how long a shell may take to start on a command, or to let go of one that was killed.
	shellPatience = 3 * time.Second
)

// errShellGone says that the shell ended before it took a command up.
var errShellGone = errors.New("the shell has ended")

// An order is one command for a shell.
type order struct {
	text  string
	stdin []byte
	// typed makes the terminal the command's stdin, and window is set if a person is at it.
	typed  bool
	window *proto.WindowSize
	mark   process.Mark
	output io.Writer
	// ending is called before the last of the output is written.
	ending func()
}

// A run is an order that a shell has been given.
type run struct {
	order
	*progress
	shell *shell
	// unsent is the line that runs the command, until the shell is ready for it.
	unsent string
	// stir has wait look in on the command at once.
	stir chan struct{}

	mu sync.Mutex
	// over is set once the shell may have gone on to another command.
	over bool
	// abortStatus, if not zero, is the status of a command that the shell has been told to abandon.
	abortStatus int
	// giveUpAt is when the shell is killed, if it still has not.
	giveUpAt time.Time
	keys     *os.File
	input    *process.Input
}

// An outcome is how a run ended.
type outcome struct {
	process.Exit
	// shellEnded says how the shell ended, if it did.
	shellEnded string
}

// begin gives the shell an order, and returns once the shell has taken it up.
func (s *shell) begin(ctx context.Context, o order) (*run, error) {
	r := &run{order: o, shell: s, stir: make(chan struct{}, 1)}
	stdin, err := s.prepare(&o)
	if err != nil && s.alive() {
		return nil, err
	}
	r.progress = s.reports.next()
	s.current.Store(r)
	s.output.Switch(o.output) // what jobs printed since the last command is no part of this one
	r.unsent = s.run[stdin].about(r.number)
	if r.awaitStart(ctx); isClosed(s.gone) && !isClosed(r.started) {
		return nil, errShellGone
	}
	if o.typed && len(o.stdin) > 0 {
		if input := r.Input(); input != nil {
			input.Feed(o.stdin, false)
		}
	}
	return r, nil
}

// awaitStart gives up after shellPatience. From then on, the command's timeout applies.
func (r *run) awaitStart(ctx context.Context) {
	patience := time.NewTimer(wakePatience)
	defer patience.Stop()
	for woken := false; ; {
		var again <-chan time.Time
		if r.prompt(); r.unsent != "" {
			again = time.After(linePause)
		}
		select {
		case <-again:
			continue
		case <-r.started:
		case <-patience.C:
			if !woken {
				woken = true
				_ = r.shell.child.Signal(unix.SIGCONT) // it has ended
				patience.Reset(shellPatience - wakePatience)
				continue
			}
		case <-ctx.Done():
		case <-r.shell.gone:
		}
		return
	}
}

// prompt sends the command's line, or after that asks about it, unless the shell has yet to read the line before.
func (r *run) prompt() {
	switch s := r.shell; {
	case s.hasUnread():
	case r.unsent != "":
		write(s.socket, r.unsent)
		r.unsent = ""
	default:
		write(s.socket, s.report.about(r.number))
	}
}

func (s *shell) prepare(o *order) (source, error) {
	last := s.reports.last()
	stdin, err := fromNothing, refill(s.text, []byte(s.prologue(&last)+o.text))
	switch {
	case o.typed:
		stdin = fromTerminal
	case len(o.stdin) > 0 && err == nil:
		stdin, err = fromRequest, refill(s.input, o.stdin)
	}
	if err != nil {
		return stdin, proto.CodeOutOfMemory.Errorf("cannot hand the command to the shell: %w", err).
			WithHint("kill a command, or remove files from a tmpfs")
	}
	if s.setModes(o.window != nil); o.window != nil {
		_ = process.Resize(s.master, *o.window) // the shell has ended
	}
	// A shell that has become another user's program cannot be marked. Its children are still known by descent.
	_ = s.child.SetMark(o.mark)
	return stdin, nil
}

// wait returns once the command has ended and all its output is written.
func (r *run) wait() outcome {
	s := r.shell
	unresponsive := r.await()
	r.release()
	if isClosed(r.ended) && !r.broken {
		used := s.meter.Read()
		result := outcome{Exit: process.Exit{Code: s.reports.last().status, Usage: used.Since(s.used)}}
		if s.used = used; r.abortStatus != 0 {
			result.Code = r.abortStatus
			s.reports.setStatus(result.Code)
		}
		return result
	}
	if s.alive() {
		s.kill()
	}
	result := outcome{Exit: process.Exit{Code: proto.ExitFailure}}
	switch {
	case unresponsive:
		result.shellEnded = "the shell was killed, since it would not let go of the command"
	case isClosed(r.ended):
		result.shellEnded = "the shell was ended without running the command, since an earlier one had closed descriptors that it needs"
	default:
		result.Exit = s.child.Wait()
		result.Usage, result.shellEnded = result.Usage.Since(s.used), describeEnd(result.Exit)
		_, _ = r.output.Write(s.reports.remainder())
	}
	return result
}

// await returns when the shell reports or ends, or is given up on.
func (r *run) await() (unresponsive bool) {
	pause := firstLook
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-r.ended:
			return false
		case <-r.shell.gone:
			return false
		case <-r.stir:
			pause = firstLook
		case <-timer.C:
			pause = min(2*pause, rarestLook)
		}
		r.mu.Lock()
		aborting, giveUpAt := r.abortStatus != 0, r.giveUpAt
		r.mu.Unlock()
		if !giveUpAt.IsZero() && time.Now().After(giveUpAt) {
			return true
		}
		if aborting { // the last signal may have come before the trap was set
			_ = r.shell.child.Signal(abortSignal)
		}
		r.prompt()
		timer.Reset(pause)
	}
}

// release parts the command from the shell.
func (r *run) release() {
	s := r.shell
	r.mu.Lock()
	r.over = true
	r.mu.Unlock()
	r.ending()
	s.output.Switch(io.Discard)
	s.current.Store(nil)
	if r.keys != nil {
		_ = r.keys.Close()
		s.dropInput()
	}
	if len(r.stdin) > 0 {
		_ = refill(s.input, nil) // the shell has ended
	}
}

// abort has the shell drop the rest of the command, as soon as it is not waiting for a process.
func (r *run) abort(status int) {
	r.whileRunning(func() {
		if r.abortStatus == 0 {
			r.abortStatus = status
		}
		_ = r.shell.child.Signal(abortSignal) // it has ended
		_ = r.shell.child.Signal(unix.SIGCONT)
		select {
		case r.stir <- struct{}{}:
		default:
		}
	})
}

func (r *run) whileRunning(call func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		call()
	}
}

// PID is the shell's.
func (r *run) PID() int { return r.shell.child.PID }

// Interrupt stops the shell from going on once the command's processes have been ended.
func (r *run) Interrupt(force bool) {
	if r.abort(statusInterrupted); !force {
		return
	}
	r.whileRunning(func() {
		if r.giveUpAt.IsZero() {
			r.giveUpAt = time.Now().Add(shellPatience)
		}
		_ = r.shell.child.Signal(unix.SIGINT) // for a command that has taken over abortSignal
	})
}

// Signal signals the command's processes, and not the jobs of earlier ones. The shell
// gets SIGINT too, as it does from a terminal, and drops a command that is told to end.
func (r *run) Signal(signal unix.Signal) error {
	switch signal { // the rest are for the processes alone
	case unix.SIGINT:
		r.whileRunning(func() { _ = r.shell.child.Signal(signal) })
	case unix.SIGTERM, unix.SIGHUP, unix.SIGKILL:
		r.abort(128 + int(signal))
	}
	return r.signalProcesses(signal)
}

func (r *run) signalProcesses(signal unix.Signal) error {
	snapshot, err := r.shell.spawner.Tree.Snapshot()
	if err != nil {
		return err
	}
	for i := range snapshot.Entries {
		if e := &snapshot.Entries[i]; e.Mark == r.mark {
			_ = unix.Kill(e.PID, signal) // it has gone
		}
	}
	return nil
}

// Input types on the terminal, which any command may read as /dev/tty. It is a
// descriptor of its own, so that closing it cuts off late and blocked writers.
func (r *run) Input() *process.Input {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.input == nil && !r.over {
		threads.Brief.Lock()
		defer threads.Brief.Unlock()
		_ = process.Control(r.shell.master, func(fd int) error { // the command then takes no input
			own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			if err == nil {
				r.keys = withFlag(own, unix.O_NONBLOCK)
				r.input = process.TerminalInput(r.keys)
			}
			return err
		})
	}
	return r.input
}

// Resize sets the terminal's size, which later commands keep.
func (r *run) Resize(size proto.WindowSize) (err error) {
	r.whileRunning(func() { err = process.Resize(r.shell.master, size) })
	return err
}
