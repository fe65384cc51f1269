package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Host is a throwaway machine made of namespaces. It has its own processes, mounts,
// cgroups and network, from which no link leads out. Its /etc, /var/lib and /var/log
// last from boot to boot; its /run and boot id are new each time. Other paths, such
// as the run's directory, are the real machine's.
//
// Unlike a power cut, killing it loses no write that was not synced.
type Host struct {
	// Name is its host name.
	Name string
	// Dir holds its disk, as lib and log.
	Dir string

	rig    *Rig
	cgroup cgroup
	init   *Process
}

// NewHost makes a host that is not booted yet.
func (r *Rig) NewHost() (*Host, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("cannot make a host out of namespaces: run as root")
	}
	if err := errors.Join(r.Need("nsenter", "util-linux"), r.Need("ip", "iproute2")); err != nil {
		return nil, err
	}
	dir, err := r.MakeDir("host")
	if err != nil {
		return nil, err
	}
	name := r.Name("host")
	return &Host{Name: name, Dir: dir, rig: r, cgroup: cgroup("bulkhead-" + name)}, nil
}

// Boot starts the host, with nothing running in it.
func (h *Host) Boot(ctx context.Context) error {
	ready := filepath.Join(h.Dir, readyFile)
	if err := os.RemoveAll(ready); err != nil {
		return err
	}
	cmd := roleHostEnter.command(string(h.cgroup), h.Name, h.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	var err error
	if h.init, err = h.rig.Spawn(cmd, filepath.Join(h.Dir, "init.log")); err != nil {
		return err
	}
	// The cleaner does this before it ends init, since init cannot die while a paused container is frozen.
	h.rig.cleaner.add(cleanup{Cgroup: h.cgroup})
	err = h.init.Await(ctx, func() error {
		_, err := os.Stat(ready)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot boot a host: %w", err)
	}
	return nil
}

// Kill ends all of the host's processes at once.
func (h *Host) Kill(ctx context.Context) error {
	if h.init == nil {
		return nil
	}
	h.init.Signal(syscall.SIGKILL)
	if err := h.cgroup.remove(ctx); err != nil {
		return err
	}
	h.init.Kill()
	return nil
}

// Spawn is [Rig.Spawn] inside the host.
func (h *Host) Spawn(cmd *exec.Cmd, log string) (process *Process, err error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	dir, err := filepath.Abs(cmd.Dir)
	if err != nil {
		return nil, err
	}
	args := append([]string{string(h.cgroup), strconv.Itoa(h.init.PID()), dir, cmd.Path}, cmd.Args[1:]...)
	cmd.Path, cmd.Args = self, roleHostJoin.argv(args...)
	err = h.within("pid", func() error {
		process, err = h.rig.Spawn(cmd, log)
		return err
	})
	return process, err
}

// Dial connects to an IP address and port in the host's network.
func (h *Host) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = h.within("net", func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens in the host's network, for a server that runs in this process.
func (h *Host) Listen(ctx context.Context, address string) (listener net.Listener, err error) {
	err = h.within("net", func() error {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp4", address)
		return err
	})
	return listener, err
}

// ListenPacket is Listen for UDP.
func (h *Host) ListenPacket(ctx context.Context, address string) (conn net.PacketConn, err error) {
	err = h.within("net", func() error {
		conn, err = new(net.ListenConfig).ListenPacket(ctx, "udp4", address)
		return err
	})
	return conn, err
}

// within calls do on a thread that is in one of the host's namespaces.
func (h *Host) within(namespace string, do func() error) error {
	handle, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", h.init.PID(), namespace))
	if err != nil {
		return fmt.Errorf("cannot enter a host that is down: %w", err)
	}
	defer handle.Close()
	result := make(chan error)
	go func() {
		// Never unlocked, so the thread ends with the goroutine.
		runtime.LockOSThread()
		if err := unix.Setns(int(handle.Fd()), 0); err != nil {
			result <- fmt.Errorf("cannot enter a host: %w", err)
			return
		}
		result <- do()
	}()
	return <-result
}

// Engine is the host's Docker engine, which answers after StartEngine. The run
// reaches it from outside too.
func (h *Host) Engine() (*Engine, error) {
	engine, err := h.rig.engineAt("unix://" + filepath.Join(h.Dir, "docker.sock"))
	if err != nil {
		return nil, err
	}
	engine.Private = true
	return engine, errors.Join(h.rig.Need("dockerd", "docker.io"), h.rig.Need("docker", "docker-cli"))
}

// StartEngine starts dockerd, with its default bridge, and waits until it answers.
func (h *Host) StartEngine(engine *Engine, flags ...string) (*Process, error) {
	argv, err := h.dockerd(engine, "{}")
	if err != nil {
		return nil, err
	}
	return h.startEngine(engine, exec.CommandContext(context.Background(), argv[0], append(argv[1:], flags...)...))
}

// dockerd writes an engine's configuration, and returns its command line.
func (h *Host) dockerd(engine *Engine, daemonJSON string) ([]string, error) {
	config := filepath.Join(h.Dir, "daemon.json")
	argv := []string{"dockerd", "--config-file", config, "--host", engine.Address, "--log-level", "warn", "--default-ulimit", "nofile=4096:4096"}
	return argv, os.WriteFile(config, []byte(daemonJSON), 0o644)
}

func (h *Host) startEngine(engine *Engine, cmd *exec.Cmd) (*Process, error) {
	daemon, err := h.Spawn(cmd, filepath.Join(h.Dir, "dockerd.log"))
	if err != nil {
		return nil, err
	}
	return daemon, engine.await(daemon)
}
