package harness

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// Options describe a private supervisor. A change to a supervisor's Options holds from its next Start.
type Options struct {
	// Config is the text of its TOML file.
	Config string
	// Flags follow those that the harness gives.
	Flags []string
	// Env holds NAME=VALUE entries to add.
	Env []string
	// Program is its executable. The default is the checkout's, with the agent beside it.
	Program string
	// Host is where it runs, on that host's engine. The default is this machine and the shared engine.
	Host *Host
}

// A Supervisor has its own namespace, state directory and run directory.
type Supervisor struct {
	*Engine
	// Client talks to it over its socket.
	Client *client.Client
	// Process is the latest one started.
	Process *rig.Process
	Options Options

	// Address is its BULKHEAD_HOST.
	Address   string
	Namespace string
	StateDir  string
	// RunDir is under a host's own /run, for a supervisor on a host.
	RunDir string

	dir      string
	isShared bool
}

var shared struct {
	sync.Mutex
	supervisor *Supervisor
}

// Shared returns the supervisor that has default settings and that no test stops.
// Other tests' sandboxes show in its lists.
func Shared(t testing.TB) *Supervisor {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.supervisor == nil {
		s := newSupervisor(t, Options{})
		s.isShared = true
		s.Start(t)
		shared.supervisor = s
	}
	onFailure(t, "the shared supervisor", shared.supervisor.Log)
	return shared.supervisor
}

// StartSupervisor returns a private supervisor once it answers. It ends with the test, as do its sandboxes.
func StartSupervisor(t testing.TB, options Options) *Supervisor {
	t.Helper()
	s := NewSupervisor(t, options)
	s.Start(t)
	return s
}

// NewSupervisor is StartSupervisor without the Start.
func NewSupervisor(t testing.TB, options Options) *Supervisor {
	t.Helper()
	s := newSupervisor(t, options)
	if options.Host == nil {
		s.sweepAfter(t, s.Namespace)
	}
	onFailure(t, "supervisor "+s.Namespace, s.Log)
	t.Cleanup(func() {
		s.Client.Close()
		if s.Process != nil {
			s.Process.Kill()
		}
	})
	return s
}

func newSupervisor(t testing.TB, options Options) *Supervisor {
	t.Helper()
	dir := Dir(t)
	s := &Supervisor{
		Options: options, Namespace: Name("e2e"), dir: dir,
		Address: "unix://" + filepath.Join(dir, "api.sock"), StateDir: filepath.Join(dir, "state"), RunDir: filepath.Join(dir, "run"),
	}
	if options.Host != nil {
		s.Engine, s.RunDir = options.Host.Engine, filepath.Join("/run/bulkhead", s.Namespace)
	} else {
		s.Engine = SharedEngine(t)
	}
	s.Client = Must(client.New(s.Address, Checked()))(t)
	return s
}

// Daemon is the command that Start runs. Give it to [Run] to see a supervisor refuse to start.
func (s *Supervisor) Daemon(ctx context.Context, t testing.TB) *exec.Cmd {
	t.Helper()
	program := s.Options.Program
	if program == "" {
		Program(t, rig.Agent)
		program = Program(t, rig.Supervisor)
	}
	config := filepath.Join(s.dir, "config.toml")
	Check(t, os.WriteFile(config, []byte(s.Options.Config), 0o600))
	flags := []string{"--config", config, "--listen", s.Address, "--namespace", s.Namespace, "--state-dir", s.StateDir, "--run-dir", s.RunDir}
	cmd := exec.CommandContext(ctx, program, append(flags, s.Options.Flags...)...)
	cmd.Env = rig.Env()
	if s.Engine != nil {
		cmd.Env = append(cmd.Env, "DOCKER_HOST="+s.Raw.Address)
	}
	cmd.Env = append(cmd.Env, s.Options.Env...)
	return cmd
}

// Start starts the supervisor, again if it has ended, and returns once it answers.
func (s *Supervisor) Start(t testing.TB) {
	t.Helper()
	spawn := run.Spawn
	if s.Options.Host != nil {
		spawn = s.Options.Host.Machine.Spawn
	}
	s.Client.Close()
	s.Process = Must(spawn(s.Daemon(context.Background(), t), filepath.Join(s.dir, "supervisor.log")))(t)
	ctx := Context(t)
	err := s.Process.Await(ctx, func() error {
		_, err := s.Client.Health(ctx)
		return err
	})
	if err != nil {
		t.Fatalf("cannot start the supervisor: %v", err)
	}
}

// Stop sends SIGTERM, and expects a clean exit.
func (s *Supervisor) Stop(t testing.TB) {
	t.Helper()
	Check(t, s.Process.Stop(Context(t)))
	if code := s.Process.ExitCode(); code != 0 {
		t.Fatalf("the supervisor stopped with status %d", code)
	}
}

// Kill is kill -9.
func (s *Supervisor) Kill() { s.Process.Kill() }

// Restart is Stop and Start.
func (s *Supervisor) Restart(t testing.TB) {
	t.Helper()
	s.Stop(t)
	s.Start(t)
}

// Log is what the supervisor has printed, over all its starts.
func (s *Supervisor) Log() string {
	if s.Process == nil {
		return ""
	}
	return s.Process.Log()
}

// Command is the bulkhead CLI, pointed at s, for a test that needs its stdin, a terminal or signals.
func (s *Supervisor) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	program := Program(t, rig.CLI)
	cmd := exec.CommandContext(Context(t), program, args...)
	// A hint names the CLI as "bulkhead".
	path := strings.Join([]string{filepath.Dir(program), cmp.Or(os.Getenv("PATH"), "/usr/bin:/bin")}, ":")
	cmd.Env = rig.Env("BULKHEAD_HOST="+s.Address, "PATH="+path)
	return cmd
}

// CLI runs the bulkhead CLI, which may fail. See [Output.OK] and [JSON].
func (s *Supervisor) CLI(t testing.TB, args ...string) Output {
	t.Helper()
	return Run(t, s.Command(t, args...))
}

// Shell runs shell text on this machine, with the CLI on PATH and pointed at s: a pipeline, or a hint.
func (s *Supervisor) Shell(t testing.TB, script string) Output {
	t.Helper()
	env := s.Command(t).Env
	cmd := exec.CommandContext(Context(t), "bash", "-c", script)
	cmd.Env, cmd.Dir = env, s.dir
	return Run(t, cmd)
}
