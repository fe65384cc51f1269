package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

const victimVariable = "HARNESS_VICTIM"

// A second test process makes the worst that a run can leave, and is killed.
func TestHarnessLeavesNothingAfterAKill(t *testing.T) {
	if os.Getenv(victimVariable) != "" {
		makeAMess(t)
		return
	}
	t.Parallel()
	engine := harness.SharedEngine(t)
	victim := exec.CommandContext(harness.Context(t), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimVariable+"=1", "DOCKER_HOST="+engine.Raw.Address)
	victim.Stderr = os.Stderr
	harness.Must(victim.StdinPipe())(t)
	report := bufio.NewReader(harness.Must(victim.StdoutPipe())(t))
	harness.Check(t, victim.Start())
	var (
		dir, name, host string
		dockerd         int
	)
	line, _ := report.ReadString('\n')
	if _, err := fmt.Sscanf(line, "ready %s %s %s %d", &dir, &name, &host, &dockerd); err != nil {
		rest, _ := io.ReadAll(report)
		t.Fatalf("the victim failed: %s%s", line, rest)
	}
	leftovers := func() []string {
		left := harness.Must(filepath.Glob("/sys/fs/cgroup/*/*" + host))(t)
		left = append(left, harness.Must(filepath.Glob("/sys/fs/cgroup/*"+host))(t)...)
		left = append(left, harness.Must(filepath.Glob(dir))(t)...)
		if syscall.Kill(dockerd, 0) == nil {
			left = append(left, "dockerd")
		}
		left = append(left, strings.Fields(engine.Docker(t, "ps", "--all", "--quiet", "--filter", "name="+name))...)
		return append(left, strings.Fields(engine.Docker(t, "volume", "ls", "--quiet", "--filter", "name="+name))...)
	}
	if before := leftovers(); len(before) < 5 {
		t.Fatalf("the victim made only %v", before)
	}
	harness.Check(t, victim.Process.Kill())
	_ = victim.Wait()
	harness.Eventually(t, "the cleaner has finished", func() error {
		if left := leftovers(); len(left) > 0 {
			return fmt.Errorf("left: %v", left)
		}
		return nil
	})
}

func makeAMess(t *testing.T) {
	name, host := harness.Name("mess"), harness.StartHost(t)
	for _, engine := range []*harness.Engine{harness.SharedEngine(t), host.Engine} {
		engine.Docker(t, "run", "--detach", "--name", name, "--network", "none", "--volume", name+":/v", engine.Image(t, harness.Busybox), "sleep", "600")
		engine.Docker(t, "pause", name)
	}
	fmt.Println("ready", harness.Rig().Dir, name, host.Machine.Name, host.Dockerd.PID())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestHarnessHostForgetsWhatARebootWould(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	host.Docker(t, "run", "--detach", "--name", "box", "--network", "none", host.Image(t, harness.Busybox), "sleep", "600")
	host.KillEngine()
	host.StartEngine(t)
	host.Docker(t, "start", "box")
	host.Docker(t, "pause", "box")
	firstBoot := host.Sh(t, "touch /run/lost /var/lib/kept; cat /proc/sys/kernel/random/boot_id")

	host.Kill(t)
	host.Boot(t)
	if host.Sh(t, "test ! -e /run/lost; test -e /var/lib/kept; cat /proc/sys/kernel/random/boot_id") == firstBoot {
		t.Error("the boot id is the same")
	}
	if state := host.Inspect(t, "box").State; state.Running || state.ExitCode != 255 {
		t.Errorf("the container is %+v, want exited with 255", state)
	}
}
