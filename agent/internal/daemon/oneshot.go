package daemon

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/atomicfile"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
)

// The agent's subcommands are for images that have no curl, cp or kill.

// probeTimeout is how long the agent has to answer a probe.
const probeTimeout = 10 * time.Second

// probeAddress is an abstract socket, so it needs no writable directory. Containers
// may share a network namespace, where such names live, but not a PID namespace.
func probeAddress() string {
	namespace, _ := os.Readlink("/proc/self/ns/pid") // with no /proc the agent does not start
	return "@bulkhead-agent/" + namespace
}

// answerProbes tells whoever connects the agent's health and stop signal. It reads nothing: anyone in the container can connect.
func (a *agent) answerProbes() {
	l, err := net.Listen("unix", probeAddress()) //nolint:noctx // at boot
	if err != nil {
		a.warn("cannot answer `bulkhead-agent health`: %v", err)
		return
	}
	background.Loop(func() {
		// The pause keeps a flood of probes from taking the agent's time. The loop ends with the agent.
		for ; ; time.Sleep(50 * time.Millisecond) {
			if c, err := l.Accept(); err == nil {
				fmt.Fprintln(c, a.server.Health().Health, int(a.config.StopSignal))
				_ = c.Close()
			}
		}
	})
}

func probe() (health string, stopSignal unix.Signal, err error) {
	c, err := net.DialTimeout("unix", probeAddress(), probeTimeout) //nolint:noctx // it has a timeout
	if err != nil {
		return "", 0, fmt.Errorf("cannot reach an agent that is this container's PID 1: %w", err)
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(probeTimeout))
	if _, err := fmt.Fscanln(c, &health, &stopSignal); err != nil {
		return "", 0, fmt.Errorf("the agent does not answer: %w", err)
	}
	return health, stopSignal, nil
}

// Probe prints the health of this container's agent. Degraded is no failure: a restart would not mend it.
func Probe(w io.Writer) error {
	health, _, err := probe()
	if err == nil {
		fmt.Fprintln(w, health)
	}
	return err
}

// StopInit sends this container's agent its stop signal, and waits to end with it.
func StopInit() error {
	// Asking first also makes sure that PID 1 is an agent, and not the host's own init.
	_, stopSignal, err := probe()
	if err != nil {
		return err
	}
	// A command that runs this is among those that the agent asks to end.
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM)
	if err := unix.Kill(1, stopSignal); err != nil {
		return fmt.Errorf("cannot signal the agent: %w", err)
	}
	<-terminated
	return nil
}

// Install copies this program to dest, or into it if it is a directory.
func Install(dest string) error {
	if info, err := os.Stat(dest); err == nil && info.IsDir() {
		dest = filepath.Join(dest, "bulkhead-agent")
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return fmt.Errorf("cannot read this program: %w", err)
	}
	defer self.Close()
	// The old copy may be running, and a half-written one must never be.
	err = atomicfile.Write(dest, 0o755, func(draft *os.File) error {
		_, err := io.Copy(draft, self)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot install %s: %w", dest, err)
	}
	return nil
}

// OpenToAll lets any user write to those of the directories that root owns. It is for
// new volumes, when the image that will use them may have any user.
func OpenToAll(dirs []string) error {
	for _, dir := range dirs {
		var stat unix.Stat_t
		err := unix.Stat(dir, &stat)
		if err == nil && stat.Uid == 0 && stat.Mode&0o777 != 0o777 {
			err = unix.Chmod(dir, stat.Mode&0o7000|0o777)
		}
		// Storage that maps root to another user refuses, and has its own rules for who may write.
		if err != nil && !errors.Is(err, unix.EPERM) {
			return fmt.Errorf("cannot open %s to all users: %w", dir, err)
		}
	}
	return nil
}
