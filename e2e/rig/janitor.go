package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// choreTimeout bounds each chore, so that one that hangs does not cost the rest.
const choreTimeout = 3 * time.Minute

// A chore is one thing to undo. It has one field set.
type chore struct {
	Dir     string      `json:"dir,omitempty"`
	Cgroup  cgroup      `json:"cgroup,omitempty"`
	Process *endProcess `json:"process,omitempty"`
	Sweep   *sweep      `json:"sweep,omitempty"`
}

// endProcess ends a process group. The start time tells its leader from a later holder of the id.
type endProcess struct {
	PID     int            `json:"pid"`
	Started uint64         `json:"started"`
	Signal  syscall.Signal `json:"signal"`
}

// A janitor is told of chores through a pipe, and does them, last first, when the pipe closes.
type janitor struct {
	mu   sync.Mutex
	pipe io.WriteCloser
	wait func() error
}

func startJanitor() (*janitor, error) {
	cmd := roleJanitor.command()
	cmd.Stderr = os.Stderr
	// In a session of its own it is spared the Ctrl-C that ends the run.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the janitor: %w", err)
	}
	return &janitor{pipe: pipe, wait: cmd.Wait}, nil
}

func (j *janitor) add(c chore) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// A write fails only if the janitor has died, which finish reports.
	_ = json.NewEncoder(j.pipe).Encode(c)
}

func (j *janitor) finish() error {
	if err := errors.Join(j.pipe.Close(), j.wait()); err != nil {
		return fmt.Errorf("cannot clean up after the run: %w", err)
	}
	return nil
}

func runJanitor([]string) error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var chores []chore
	for pipe := json.NewDecoder(os.Stdin); ; {
		var c chore
		if pipe.Decode(&c) != nil {
			break
		}
		chores = append(chores, c)
	}
	var failures error
	for _, c := range slices.Backward(chores) {
		failures = errors.Join(failures, c.do())
	}
	return failures
}

func (c chore) do() error {
	ctx, cancel := context.WithTimeout(context.Background(), choreTimeout)
	defer cancel()
	switch {
	case c.Process != nil:
		return c.Process.do(ctx)
	case c.Sweep != nil:
		return c.Sweep.do(ctx)
	case c.Cgroup != "":
		return c.Cgroup.remove(ctx)
	}
	return removeTree(c.Dir)
}

func (p endProcess) do(ctx context.Context) error {
	ended := func() error {
		if stat, err := statOf(p.PID); err == nil && stat.Starttime == p.Started && stat.State != "Z" {
			return fmt.Errorf("process %d (%s) has not ended", p.PID, stat.Comm)
		}
		return nil
	}
	if ended() == nil {
		return nil
	}
	polite, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if p.Signal != syscall.SIGKILL && syscall.Kill(p.PID, p.Signal) == nil && Poll(polite, ended) == nil {
		return nil
	}
	_ = syscall.Kill(-p.PID, syscall.SIGKILL)
	return Poll(ctx, ended)
}

func statOf(pid int) (procfs.ProcStat, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return process.Stat()
}

// removeTree unmounts first, so that it never deletes through a mount.
func removeTree(dir string) error {
	mounts, err := procfs.GetMounts()
	if err != nil {
		return fmt.Errorf("cannot list mounts: %w", err)
	}
	for _, mount := range slices.Backward(mounts) {
		if !strings.HasPrefix(mount.MountPoint, dir+"/") {
			continue
		}
		if err := unix.Unmount(mount.MountPoint, unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("cannot unmount %s: %w", mount.MountPoint, err)
		}
	}
	return os.RemoveAll(dir)
}
