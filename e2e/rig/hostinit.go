package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	readyFile = "ready"
	// initGroup holds a host's own processes, since on cgroup v2 only a leaf may.
	initGroup = "init"
)

// enterHost makes a cgroup the root of a new cgroup namespace, and becomes the host's init.
func enterHost(args []string) error {
	if err := cgroup(args[0]).join(); err != nil {
		return err
	}
	// Only this thread gets the namespace, and exec makes it the whole process.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return err
	}
	return unix.Exec(self, roleHostInit.argv(args[1:]...), os.Environ())
}

// joinHost runs a program in a host. It was started in the host's PID namespace, so
// nsenter need not fork, and the caller's child is the program itself.
func joinHost(args []string) error {
	group, init, dir, argv := args[0], args[1], args[2], args[3:]
	if err := cgroup(filepath.Join(group, initGroup)).join(); err != nil {
		return err
	}
	nsenter, err := exec.LookPath("nsenter")
	if err != nil {
		return err
	}
	enter := []string{nsenter, "--target", init, "--mount", "--uts", "--ipc", "--net", "--cgroup", "env", "--chdir", dir}
	return unix.Exec(nsenter, append(enter, argv...), os.Environ())
}

func runHostInit(args []string) error {
	name, dir := args[0], args[1]
	groups, err := hierarchies()
	if err != nil {
		return err
	}
	var m mounter
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	m.dropForeignMounts()
	m.mount("proc", "/proc", "proc", 0, "")
	m.mount("run", "/run", "tmpfs", 0, "mode=755")
	m.mount("opt", "/opt", "tmpfs", 0, "mode=755")
	m.mount("shm", "/dev/shm", "tmpfs", 0, "mode=1777") // Podman keeps its locks there.
	m.cgroups(groups)
	m.sysctls()
	m.disk(dir)
	m.mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
	if m.err != nil {
		return m.err
	}
	_, loopback := Output(exec.CommandContext(context.Background(), "ip", "link", "set", "lo", "up"))
	if err := errors.Join(loopback, unix.Sethostname([]byte(name))); err != nil {
		return err
	}
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	if err := os.WriteFile(filepath.Join(dir, readyFile), nil, 0o644); err != nil {
		return err
	}
	for range children {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
	}
	return nil
}

// A mounter keeps the first failure, and does nothing after it.
type mounter struct{ err error }

func (m *mounter) do(step func() error) {
	if m.err == nil {
		m.err = step()
	}
}

func (m *mounter) mount(source, target, kind string, flags uintptr, options string) {
	m.do(func() error {
		if err := unix.Mount(source, target, kind, flags, options); err != nil {
			return fmt.Errorf("cannot mount %s: %w", target, err)
		}
		return nil
	})
}

func (m *mounter) mkdir(path string) string {
	m.do(func() error { return os.MkdirAll(path, 0o755) })
	return path
}

// dropForeignMounts unmounts this namespace's copies of other engines' mounts, which would keep those engines from removing their containers.
func (m *mounter) dropForeignMounts() {
	m.do(func() error {
		mounts, err := procfs.GetMounts()
		for _, mount := range slices.Backward(mounts) {
			if mount.FSType == "nsfs" || mount.FSType == "overlay" && strings.HasSuffix(mount.MountPoint, "/merged") {
				_ = unix.Unmount(mount.MountPoint, unix.MNT_DETACH)
			}
		}
		return err
	})
}

// cgroups mounts each hierarchy again, so that only the host's part of it shows.
func (m *mounter) cgroups(groups []*procfs.MountInfo) {
	m.do(func() error { return unix.Unmount("/sys", unix.MNT_DETACH) })
	m.mount("sys", "/sys", "sysfs", unix.MS_RDONLY, "")
	unified := len(groups) == 1 && groups[0].MountPoint == cgroupRoot
	if !unified {
		m.mount("cgroup", cgroupRoot, "tmpfs", 0, "mode=755")
	}
	for _, group := range groups {
		var options []string
		for _, option := range slices.Sorted(maps.Keys(group.SuperOptions)) {
			if option == "name" {
				options = append(options, "none", "name="+group.SuperOptions[option])
			} else if group.SuperOptions[option] == "" {
				options = append(options, option)
			}
		}
		m.mount("cgroup", m.mkdir(group.MountPoint), group.FSType, 0, strings.Join(options, ","))
	}
	m.do(cgroup(initGroup).join)
}

// sysctls keeps the host from changing the real machine's settings. Only the network's are its own.
func (m *mounter) sysctls() {
	network := m.mkdir("/run/host/net")
	m.mount("/proc/sys/net", network, "", unix.MS_BIND, "")
	m.mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, "")
	m.mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	m.mount(network, "/proc/sys/net", "", unix.MS_MOVE, "")
	bootID, err := os.ReadFile("/proc/sys/kernel/random/uuid")
	m.do(func() error { return err })
	for name, value := range map[string]string{
		"kernel/random/boot_id": strings.TrimSpace(string(bootID)),
		// A kubelet sets these unless it finds them set.
		"vm/overcommit_memory":      "1",
		"vm/panic_on_oom":           "0",
		"kernel/panic":              "10",
		"kernel/panic_on_oops":      "1",
		"kernel/keys/root_maxkeys":  "1000000",
		"kernel/keys/root_maxbytes": "25000000",
	} {
		file := filepath.Join("/run/host", filepath.Base(name))
		m.do(func() error { return os.WriteFile(file, []byte(value+"\n"), 0o644) })
		m.mount(file, filepath.Join("/proc/sys", name), "", unix.MS_BIND, "")
	}
}

func (m *mounter) disk(dir string) {
	part := func(name string) string { return m.mkdir(filepath.Join(dir, name)) }
	m.mount("etc", "/etc", "overlay", 0, fmt.Sprintf("lowerdir=/etc,upperdir=%s,workdir=%s", part("etc"), part("etc-work")))
	m.mount(part("lib"), "/var/lib", "", unix.MS_BIND, "")
	m.mount(part("log"), "/var/log", "", unix.MS_BIND, "")
}
