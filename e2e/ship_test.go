package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestBakedImage(t *testing.T) {
	t.Parallel()
	engine := harness.SharedEngine(t)
	agent, baked := harness.Name("agent"), harness.Name("baked")
	harness.Check(t, engine.Raw.Build(t.Context(), "agent", agent))
	harness.Check(t, engine.Raw.Build(t.Context(), "sandbox", baked, "AGENT="+agent, "BASE="+engine.Image(t, harness.Busybox)))

	t.Run("runs a command as an init does", func(t *testing.T) {
		out := engine.TryDocker(t, "run", "--rm", "--name", harness.Name("once"), "--network", "none", baked, "sh", "-c", "pwd; cat /proc/1/comm; exit 7")
		if out.Code != 7 || out.Stdout != "/workspace\nbulkhead-agent\n" {
			t.Error(out)
		}
	})

	t.Run("serves with no supervisor", func(t *testing.T) {
		name, dir := harness.Name("alone"), harness.Dir(t)
		engine.Docker(t, "run", "--detach", "--name", name, "--network", "none", "--health-interval", "500ms", "--volume", dir+":/run/bulkhead", baked)
		harness.Eventually(t, "Docker's health check passes", func() error {
			if engine.IsPodman(t) { // It runs checks by systemd's timers, which a test host lacks.
				_, err := rig.Output(engine.Raw.Command(t.Context(), append([]string{"exec", name}, engine.Inspect(t, name).Config.Healthcheck.Test[1:]...)...))
				return err
			}
			if health := engine.Inspect(t, name).State.Health; health.Status != "healthy" {
				return fmt.Errorf("it is %s", health.Status)
			}
			return nil
		})
		agent := harness.Must(client.NewAgent(filepath.Join(dir, "agent.sock")))(t)
		defer agent.Close()
		commands := harness.CommandsOf(agent)
		commands.Sh(t, "kill 1")
		commands.Sh(t, "true")
		engine.Docker(t, "stop", "-t", "100", name)
		if code := engine.Inspect(t, name).State.ExitCode; code != 0 {
			t.Errorf("docker stop ended it with status %d", code)
		}
	})

	t.Run("runs under the supervisor", func(t *testing.T) {
		box := harness.StartSupervisor(t, harness.Options{}).Create(t, harness.Image{}, proto.Spec{Image: baked})
		if got := box.Sh(t, "pwd; pidof bulkhead-agent"); got != "/workspace\n1\n" {
			t.Errorf("got %q, want the workspace and one agent", got)
		}
	})
}

func TestUpgradeLeavesSandboxesRunning(t *testing.T) {
	t.Parallel()
	const oldVersion = "0.0.1-old"
	bin := harness.Dir(t)
	install := func(program rig.Program) {
		harness.Run(t, exec.Command("install", harness.Program(t, program), bin)).OK(t)
	}
	install(rig.Supervisor)
	build := exec.Command("go", "build", "-trimpath", "-o", bin, "-ldflags=-s -w -X github.com/bulkhead-sandbox/bulkhead/internal/version.stamp="+oldVersion, "../agent/cmd/bulkhead-agent")
	build.Env = rig.Env("CGO_ENABLED=0")
	harness.Run(t, build).OK(t)
	sup := harness.StartSupervisor(t, harness.Options{Program: filepath.Join(bin, string(rig.Supervisor))})
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	job := harness.Must(box.Detach(t.Context(), proto.ExecRequest{Script: "until [ -e go ]; do sleep 0.1; done; echo finished"}))(t)
	agentVersion := func() string { return harness.Must(box.Health(harness.Context(t)))(t).Version }

	install(rig.Supervisor)
	install(rig.Agent)
	sup.Restart(t)
	box.AwaitState(t, proto.StateRunning)
	box.Sh(t, "touch go")
	if result := harness.Must(box.Wait(harness.Context(t), job.ID))(t); strings.TrimSpace(result.Stdout) != "finished" {
		t.Errorf("the command from before the upgrade gave %+v", result)
	}
	if got := agentVersion(); got != oldVersion {
		t.Errorf("the running agent is %s, want %s", got, oldVersion)
	}

	harness.Must(box.Stop(harness.Context(t)))(t)
	harness.Must(box.Start(harness.Context(t)))(t)
	if got := agentVersion(); got == oldVersion {
		t.Errorf("the agent is still %s after a start", got)
	}

	t.Log("a sandbox comes back while the agent is half installed")
	harness.Check(t, os.Truncate(filepath.Join(bin, string(rig.Agent)), 4096))
	sup.Docker(t, "kill", box.Container(t))
	awaitRestarts(t, box, 1)
	box.Sh(t, "test -e go")
}
