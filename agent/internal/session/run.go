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
	// A command that has not reported is polled after firstPoll, and then at intervals that double up to slowestPoll.
	firstPoll, slowestPoll = 20 * time.Millisecond, time.Second
	// resendDelay is how often a shell is checked for having read an earlier line, which it does at once.
	resendDelay = time.Millisecond
	// stoppedTimeout is how long a shell may ignore a command before it is sent SIGCONT, in case kill -STOP -1 has stopped it.
	stoppedTimeout = 250 * time.Millisecond
	// shellTimeout is how long a shell may take to start a command, or to abandon one that was killed.
	shellTimeout = 3 * time.Second
)

// errShellGone says that the shell ended before it started a command.
var errShellGone = errors.New("the shell has ended")

// A task is one command for a shell.
type task struct {
	text  string
	stdin []byte
	// openStdin keeps stdin open for input that is sent later, and window is set if a person is at the terminal.
	openStdin bool
	window    *proto.WindowSize
	mark      process.Mark
	output    io.Writer
	// outputEnding is called before the last of the output is written.
	outputEnding func()
}

// A run is a task that a shell has been given.
type run struct {
	task
	*progress
	shell *shell
	// unsent is the line that runs the command, until the shell is ready for it.
	unsent string
	// pollNow makes wait poll the command at once.
	pollNow chan struct{}

	mu sync.Mutex
	// finished is set once the shell may have gone on to another command.
	finished bool
	// abortStatus, if not zero, is the status of a command that the shell has been told to abandon.
	abortStatus int
	// killAt is when the shell is killed, if it has not abandoned the command by then.
	killAt time.Time
	// input writes to inputFile, which is closed when the command ends.
	input     *process.Input
	inputFile *os.File
}

// An outcome is how a run ended.
type outcome struct {
	process.Exit
	// shellEnded says how the shell ended, if it did.
	shellEnded string
}

// begin gives the shell a task, and returns once the shell has started it.
func (s *shell) begin(ctx context.Context, t task) (*run, error) {
	r := &run{task: t, shell: s, pollNow: make(chan struct{}, 1)}
	stdin, err := r.prepare()
	if err != nil && s.alive() {
		return nil, err
	}
	r.progress = s.reports.next()
	s.current.Store(r)
	s.output.Switch(t.output) // what jobs printed since the last command is no part of this one
	r.unsent = s.run[stdin].numbered(r.number)
	if r.awaitStart(ctx); isClosed(s.gone) && !isClosed(r.started) {
		closeAll(r.inputFile)
		return nil, errShellGone
	}
	if stdin == fromTerminal && len(t.stdin) > 0 {
		if input := r.Input(); input != nil {
			input.Feed(t.stdin, false)
		}
	}
	return r, nil
}

// awaitStart gives up after shellTimeout. From then on, the command's timeout applies.
func (r *run) awaitStart(ctx context.Context) {
	timer := time.NewTimer(stoppedTimeout)
	defer timer.Stop()
	for woken := false; ; {
		var again <-chan time.Time
		if r.sendOrPoll(); r.unsent != "" {
			again = time.After(resendDelay)
		}
		select {
		case <-again:
			continue
		case <-r.started:
		case <-r.ended:
		case <-timer.C:
			if !woken {
				woken = true
				_ = r.shell.child.Signal(unix.SIGCONT) // it has ended
				timer.Reset(shellTimeout - stoppedTimeout)
				continue
			}
		case <-ctx.Done():
		case <-r.shell.gone:
		}
		return
	}
}

// sendOrPoll sends the command's line, or after that asks for its report, unless the shell has yet to read the line before.
func (r *run) sendOrPoll() {
	switch s := r.shell; {
	case s.hasUnread():
	case r.unsent != "":
		write(s.socket, r.unsent)
		r.unsent = ""
	default:
		write(s.socket, s.report.numbered(r.number))
	}
}

func (r *run) prepare() (stdinSource, error) {
	s := r.shell
	last := s.reports.last()
	if err := overwrite(s.text, []byte(s.prologue(&last)+r.text)); err != nil {
		return fromNothing, err
	}
	// A shell that has become another user's program cannot be marked. Its children are still known by descent.
	_ = s.child.SetMark(r.mark)
	return s.stdio.prepare(r)
}

// wait returns once the command has ended and all its output is written.
func (r *run) wait() outcome {
	s := r.shell
	unresponsive := r.await()
	r.release()
	if isClosed(r.ended) && r.notRun == "" {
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
		result.shellEnded = "the shell was killed, since it did not abandon the command"
	case isClosed(r.ended):
		result.shellEnded = "the shell was ended without running the command, since " + r.notRun
	default:
		result.Exit = s.child.Wait()
		result.Usage, result.shellEnded = result.Usage.Since(s.used), describeEnd(result.Exit)
		_, _ = r.output.Write(s.reports.remainder())
	}
	return result
}

// await returns when the shell reports or ends, or has not abandoned a killed command in time.
func (r *run) await() (unresponsive bool) {
	interval := firstPoll
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-r.ended:
			return false
		case <-r.shell.gone:
			return false
		case <-r.pollNow:
			interval = firstPoll
		case <-timer.C:
			interval = min(2*interval, slowestPoll)
		}
		r.mu.Lock()
		aborting, killAt := r.abortStatus != 0, r.killAt
		r.mu.Unlock()
		if !killAt.IsZero() && time.Now().After(killAt) {
			return true
		}
		if aborting { // the last signal may have come before the trap was set
			_ = r.shell.child.Signal(abortSignal)
		}
		r.sendOrPoll()
		timer.Reset(interval)
	}
}

// release frees the shell's input and output for the next command.
func (r *run) release() {
	s := r.shell
	r.mu.Lock()
	r.finished = true
	r.mu.Unlock()
	r.outputEnding()
	s.output.Switch(io.Discard)
	s.current.Store(nil)
	closeAll(r.inputFile)
	s.stdio.discardInput(r)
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
		case r.pollNow <- struct{}{}:
		default:
		}
	})
}

func (r *run) whileRunning(call func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		call()
	}
}

// PID returns the shell's process id.
func (r *run) PID() int { return r.shell.child.PID }

// Interrupt stops the shell from going on once the command's processes have been ended.
func (r *run) Interrupt(force bool) {
	if r.abort(statusInterrupted); !force {
		return
	}
	r.whileRunning(func() {
		if r.killAt.IsZero() {
			r.killAt = time.Now().Add(shellTimeout)
		}
		_ = r.shell.child.Signal(unix.SIGINT) // for a command that has trapped abortSignal itself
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

// Input returns the command's input, or nil if it takes none.
func (r *run) Input() *process.Input {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.input == nil && !r.finished {
		threads.Brief.Lock()
		defer threads.Brief.Unlock()
		r.inputFile, r.input = r.shell.stdio.openInput()
	}
	return r.input
}

// Resize sets the size of the terminal, if there is one, until the command ends.
func (r *run) Resize(size proto.WindowSize) (err error) {
	r.whileRunning(func() { err = r.shell.stdio.resize(size) })
	return err
}
