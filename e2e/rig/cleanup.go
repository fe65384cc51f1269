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

// cleanupTimeout bounds each cleanup, so that one that hangs does not prevent the others.
const cleanupTimeout = 3 * time.Minute

// A cleanup is one thing to undo. It has one field set.
type cleanup struct {
	Dir     string      `json:"dir,omitempty"`
	Cgroup  cgroup      `json:"cgroup,omitempty"`
	Process *endProcess `json:"process,omitempty"`
	Sweep   *sweep      `json:"sweep,omitempty"`
}

// endProcess ends a process group. The start time distinguishes its leader from a later process with the same id.
type endProcess struct {
	PID     int            `json:"pid"`
	Started uint64         `json:"started"`
	Signal  syscall.Signal `json:"signal"`
}

// A cleaner is a process that reads cleanups from a pipe, and does them in reverse order when the pipe closes.
type cleaner struct {
	mu   sync.Mutex
	pipe io.WriteCloser
	wait func() error
}

func startCleaner() (*cleaner, error) {
	cmd := roleCleaner.command()
	cmd.Stderr = os.Stderr
	// In a session of its own it does not get the Ctrl-C that ends the run.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the cleaner: %w", err)
	}
	return &cleaner{pipe: pipe, wait: cmd.Wait}, nil
}

func (j *cleaner) add(c cleanup) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// A write fails only if the cleaner has died, which finish reports.
	_ = json.NewEncoder(j.pipe).Encode(c)
}

func (j *cleaner) finish() error {
	if err := errors.Join(j.pipe.Close(), j.wait()); err != nil {
		return fmt.Errorf("cannot clean up after the run: %w", err)
	}
	return nil
}

func runCleaner([]string) error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var cleanups []cleanup
	for pipe := json.NewDecoder(os.Stdin); ; {
		var c cleanup
		if pipe.Decode(&c) != nil {
			break
		}
		cleanups = append(cleanups, c)
	}
	var failures error
	for _, c := range slices.Backward(cleanups) {
		failures = errors.Join(failures, c.do())
	}
	return failures
}

func (c cleanup) do() error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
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
	grace, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if p.Signal != syscall.SIGKILL && syscall.Kill(p.PID, p.Signal) == nil && Poll(grace, ended) == nil {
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
