package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// A Process is a program that runs in the background, at most until the run ends.
type Process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Spawn starts cmd in a process group of its own. Output that cmd sends nowhere
// else is appended to the file log.
func (r *Rig) Spawn(cmd *exec.Cmd, log string) (*Process, error) {
	return r.spawn(cmd, log, syscall.SIGKILL)
}

// spawn takes the signal that the cleaner tries first.
func (r *Rig) spawn(cmd *exec.Cmd, log string, stop syscall.Signal) (*Process, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = file
	}
	if cmd.Stderr == nil {
		cmd.Stderr = file
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", cmd.Args[0], err)
	}
	if stat, err := statOf(cmd.Process.Pid); err == nil {
		r.cleaner.add(cleanup{Process: &endProcess{PID: stat.PID, Started: stat.Starttime, Signal: stop}})
	}
	p := &Process{cmd: cmd, log: log, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode has the outcome.
		close(p.ended)
	}()
	return p, nil
}

// PID is the process's id, as this process sees it.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended is closed once the process has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop(ctx context.Context) error {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.ended:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("cannot stop process %d: %w", p.PID(), ctx.Err())
	}
}

// ExitCode waits for the end. It is -1 after a signal.
func (p *Process) ExitCode() int {
	<-p.ended
	return p.cmd.ProcessState.ExitCode()
}

// Log is all that was written to the process's log file.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Await polls ready as [Poll] does, but gives up when the process ends. A failure has the end of its log.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	var exited error
	err := Poll(ctx, func() error {
		select {
		case <-p.ended:
			exited = fmt.Errorf("it ended: %s", p.cmd.ProcessState)
			return nil
		default:
			return ready()
		}
	})
	if exited != nil {
		err = exited
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, Tail(p.Log()))
	}
	return nil
}

// Poll calls check until it returns nil. If ctx ends first, it returns check's last error.
func Poll(ctx context.Context, check func() error) error {
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(pause):
		}
	}
}

// Output runs cmd and returns its trimmed stdout. A failure has the end of its stderr.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("cannot run %.300s: %w\n%s", strings.Join(cmd.Args, " "), err, Tail(stderr.String()))
	}
	return strings.TrimSpace(string(stdout)), err
}

// Tail is as much of the end of a log as is worth printing.
func Tail(log string) string {
	const most = 8 << 10
	if len(log) > most {
		_, rest, _ := strings.Cut(log[len(log)-most:], "\n")
		log = "...\n" + rest
	}
	return strings.TrimSpace(log)
}
