package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// Paths in a standalone agent's container.
const (
	AgentPath   = "/.bulkhead/bulkhead-agent"
	AgentSocket = "/.harness/agent.sock"
)

// AgentOptions describe a standalone agent's container.
type AgentOptions struct {
	// Limits default to 512 MiB, with no swap, and 512 PIDs. Disk is not applied.
	Limits proto.Limits
	// DockerFlags go to docker run, such as --tmpfs, --user or --env.
	DockerFlags []string
	// Args go to the agent, after its --listen.
	Args []string
	// Token, if set, is given to the agent and its client.
	Token string
}

// An Agent runs with no supervisor, as PID 1 of a container that has no network.
type Agent struct {
	*client.Agent
	Commands
	*Engine
	// Container is its container's name.
	Container string
	// Socket is where it listens, as a path of this machine.
	Socket string
}

// StartAgent returns once the agent answers.
func StartAgent(t testing.TB, image Image, options AgentOptions) *Agent {
	t.Helper()
	a := LaunchAgent(t, image, options)
	a.Await(t)
	return a
}

// LaunchAgent does not wait, for an agent that may exit at once.
func LaunchAgent(t testing.TB, image Image, options AgentOptions) *Agent {
	t.Helper()
	dir := Dir(t)
	Check(t, os.Chmod(dir, 0o777))
	a := &Agent{Engine: SharedEngine(t), Container: Name("agent"), Socket: filepath.Join(dir, filepath.Base(AgentSocket))}
	a.Agent = Must(client.NewAgent("unix://"+a.Socket, Checked(), client.WithToken(options.Token)))(t)
	a.Commands = Commands{a.Agent}
	t.Cleanup(a.Close)

	args := slices.Concat(
		[]string{"run", "--detach", "--name", a.Container, "--network", "none", "--pull", "never", "--entrypoint", AgentPath},
		[]string{"--volume", Program(t, rig.Agent) + ":" + AgentPath + ":ro", "--volume", dir + ":" + filepath.Dir(AgentSocket)},
		options.flags(),
		[]string{a.Image(t, image), "--listen", "unix://" + AgentSocket},
		options.Args,
	)
	a.sweepAfter(t, a.Container)
	onFailure(t, a.Container, func() string { return a.Log(t) })
	a.Docker(t, args...)
	return a
}

func (o AgentOptions) flags() []string {
	limits := o.Limits
	if limits.Memory == 0 {
		limits.Memory = 512 << 20
	}
	if limits.PIDs == 0 {
		limits.PIDs = 512
	}
	flags := []string{
		fmt.Sprint("--memory=", limits.Memory), fmt.Sprint("--memory-swap=", limits.Memory),
		fmt.Sprint("--pids-limit=", limits.PIDs), fmt.Sprint("--cpus=", limits.CPUs),
	}
	if o.Token != "" {
		flags = append(flags, "--env=BULKHEAD_TOKEN="+o.Token)
	}
	return append(flags, o.DockerFlags...)
}

// Await returns once the agent answers, as after a docker restart.
func (a *Agent) Await(t testing.TB) {
	t.Helper()
	Eventually(t, "the agent answers", func() error {
		_, err := a.Health(Context(t))
		if err != nil {
			if state := a.Inspect(t, a.Container).State; !state.Running {
				t.Fatalf("the agent exited with status %d", state.ExitCode)
			}
		}
		return err
	})
}

// Log is what the container printed: its stdout, then its stderr.
func (a *Agent) Log(t testing.TB) string {
	t.Helper()
	out := a.TryDocker(t, "logs", a.Container)
	return out.Stdout + out.Stderr
}
