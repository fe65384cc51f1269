package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

const cgroupRoot = "/sys/fs/cgroup"

// A cgroup is a group of the rig's own, by its path in every hierarchy.
type cgroup string

// hierarchies are the mounted cgroup file systems: one for cgroup v2, several for v1.
func hierarchies() ([]*procfs.MountInfo, error) {
	mounts, err := procfs.GetMounts()
	if err != nil {
		return nil, fmt.Errorf("cannot list mounts: %w", err)
	}
	return slices.DeleteFunc(mounts, func(m *procfs.MountInfo) bool {
		return !strings.HasPrefix(m.FSType, "cgroup") || !strings.HasPrefix(m.MountPoint, cgroupRoot)
	}), nil
}

// join moves this process into the group, which it makes if need be.
func (c cgroup) join() error {
	mounts, err := hierarchies()
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		dir := filepath.Join(mount.MountPoint, string(c))
		if err := os.Mkdir(dir, 0o755); err == nil {
			inheritCPUs(dir)
		}
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0); err != nil {
			return fmt.Errorf("cannot join a cgroup: %w", err)
		}
	}
	return nil
}

// inheritCPUs lets a new v1 cpuset take members. Other hierarchies have no such files.
func inheritCPUs(dir string) {
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		if value, err := os.ReadFile(filepath.Join(dir, "..", name)); err == nil {
			_ = os.WriteFile(filepath.Join(dir, name), value, 0)
		}
	}
}

// remove kills all that is in the group or below, and removes it.
func (c cgroup) remove(ctx context.Context) error {
	mounts, err := hierarchies()
	if err != nil {
		return err
	}
	return Poll(ctx, func() error {
		var dirs []string
		for _, mount := range mounts {
			_ = filepath.WalkDir(filepath.Join(mount.MountPoint, string(c)), func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					dirs = append(dirs, path)
				}
				return nil
			})
		}
		// Kill before the thaw, so that a paused container does no more work.
		for _, dir := range dirs {
			killMembers(dir)
		}
		var left error
		for _, dir := range slices.Backward(dirs) {
			_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0)
			if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				left = fmt.Errorf("cannot remove the cgroup %s: %w", dir, err)
			}
		}
		return left
	})
}

func killMembers(dir string) {
	members, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for member := range strings.FieldsSeq(string(members)) {
		if pid, _ := strconv.Atoi(member); pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
