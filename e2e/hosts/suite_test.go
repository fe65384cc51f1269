package hosts

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

var chosenScenarios = flag.String("scenarios", "", "run only the scenarios of ./e2e that match this `pattern`")

const (
	// engineScenarios are those that depend most on the engine's API and its store.
	engineScenarios = "^Test(DockerContainer|DockerRefusals|BackupAndRestore|RebuildKeep|ImageCommand|ImageWorkspace|Workspace|ForkOf|RolloutsStartFrom)"
	// beyondPodman4 are set up with `docker update` and `docker commit`, which that engine does not serve.
	beyondPodman4 = "TestBackupAndRestore/(a_sandbox_that_can_start_no_process|mounts_stay)|TestRolloutsStartFrom/(a_fork_outlives|a_removed_snapshot)"
)

// TestScenarios runs the scenarios of make e2e inside a host, with that host's engine as the shared one.
// A scenario that boots a host of its own still has the machine's dockerd there.
func TestScenarios(t *testing.T) {
	for _, c := range []struct {
		engine          rig.PackagedEngine
		pattern, except string
	}{{rig.Podman5, ".", ""}, {rig.Podman4, engineScenarios, beyondPodman4}} {
		t.Run(c.engine.Name, func(t *testing.T) {
			runInside(t, harness.StartHostWith(t, c.engine), "e2e", "-test.run", cmp.Or(*chosenScenarios, c.pattern), "-test.skip", c.except)
		})
	}
}

func TestContract(t *testing.T) {
	t.Parallel()
	for _, engine := range []rig.PackagedEngine{rig.Podman5, rig.Podman4, rig.Docker26Containerd} {
		t.Run(engine.Name, func(t *testing.T) { runInside(t, harness.StartHostWith(t, engine), "e2e/contract") })
	}
}

// runInside builds a package's tests outside, since a host has no network, and fails if one fails or skips.
func runInside(t *testing.T, host *harness.Host, pkg string, flags ...string) {
	run := harness.Rig()
	tests := filepath.Join(harness.Dir(t), "tests")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", tests, "./"+pkg)
	build.Dir = run.Root
	harness.Run(t, build).OK(t)
	for _, image := range []harness.Image{harness.Busybox, harness.Debian, harness.SWEBench, harness.TerminalBench} {
		harness.Must(run.Archive(image))(t)
	}

	cmd := exec.CommandContext(t.Context(), tests, append([]string{"-test.v", "-test.parallel", "3"}, flags...)...)
	cmd.Dir = filepath.Join(run.Root, pkg)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+host.Raw.Address, rig.BinVariable+"="+harness.Must(run.ProgramDir())(t))
	out := host.Run(t, cmd)
	passed := strings.Count(out.Stdout, "\n--- PASS")
	if out.Code != 0 || passed == 0 || strings.Contains(out.Stdout, "--- SKIP") {
		t.Errorf("status %d:\n%s\n%s", out.Code, out.Stdout, out.Stderr)
	}
	t.Logf("%d tests passed", passed)
}
