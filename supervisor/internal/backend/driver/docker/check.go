package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/system"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Check tests what the driver needs of the engine and the host.
func (d *Driver) Check(ctx context.Context) []proto.Check {
	agent := driver.Verdict("agent", d.agent.source+" is static", d.tryAgent())
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	facts, err := d.freshFacts(ctx)
	if err != nil {
		return []proto.Check{driver.Verdict("engine", "", err), agent}
	}
	checks := []proto.Check{checkEngine(facts.Product, d.engine.DaemonHost(), d.context), checkCgroups(facts.Info), agent}
	checks = append(checks, facts.runtimeChecks()...)
	if facts.SELinux {
		checks = append(checks, checkSELinux(d.security))
	}
	// A supervisor in a container does not see the engine's directory.
	if space, err := driver.CheckFreeSpace("workspaces", facts.Root, "remove sandboxes and images that you no longer need"); err == nil {
		checks = append(checks, space)
	}
	return checks
}

func (d *Driver) tryAgent() error {
	if err := d.agent.install(d.agent.copy); err != nil {
		return err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(d.agent.copy, &disk); err != nil {
		return os.NewSyscallError("statfs", err)
	}
	if disk.Flags&unix.ST_NOEXEC != 0 {
		return proto.CodeAgentUnusable.Errorf("cannot run the agent from %s: the file system is mounted noexec", filepath.Dir(d.agent.copy)).
			WithHint("give the supervisor a --state-dir where programs may run")
	}
	return nil
}

func checkEngine(product, host string, chosen dockerContext) proto.Check {
	check := proto.Check{Name: "engine", Status: proto.CheckOK, Message: fmt.Sprintf("%s at %s%s", product, host, chosen.note())}
	switch {
	case !strings.HasPrefix(host, "unix://"):
		check.Status, check.Hint = proto.CheckWarning, "run the supervisor on the engine's host"
		check.Message += " may be on another host, where it could not mount the agent"
	case chosen.ignored:
		check.Status, check.Hint = proto.CheckWarning, "run the supervisor on that engine's host, or set DOCKER_HOST to the one that you mean"
	}
	return check
}

// noLabels is the security option that takes a container out of SELinux's confinement.
const noLabels = "label=disable"

func securityOptions(options Options) []string {
	if options.NoSELinuxLabels {
		return []string{noLabels}
	}
	return nil
}

// checkSELinux only warns, since a permissive host or a policy of the user's own may let agents work. The trial sandbox shows that.
func checkSELinux(security []string) proto.Check {
	if slices.Contains(security, noLabels) {
		return proto.Check{Name: "selinux", Status: proto.CheckOK, Message: "the engine uses SELinux, and sandboxes run without its labels"}
	}
	return proto.Check{
		Name: "selinux", Status: proto.CheckWarning,
		Message: "the engine uses SELinux, whose policy for containers lets none run the mounted agent or connect to the supervisor",
		Hint:    "set selinux_labels = false under [docker] in the config file; sandboxes then keep all their confinement but SELinux's",
	}
}

func checkCgroups(info system.Info) proto.Check {
	check := proto.Check{Name: "cgroups", Status: proto.CheckOK}
	var lacking []string
	for _, limit := range []struct {
		name     string
		enforced bool
	}{{"memory", info.MemoryLimit}, {"processes", info.PidsLimit}, {"CPU", info.CPUCfsQuota}} {
		if !limit.enforced {
			lacking = append(lacking, limit.name)
		}
	}
	switch {
	case len(lacking) > 0:
		check.Status, check.Message = proto.CheckFailed, "Docker cannot limit "+strings.Join(lacking, " or ")
		check.Hint = "turn on the memory, pids and cpu controllers in the kernel, and delegate them to a rootless engine"
	case !info.SwapLimit:
		check.Status, check.Message = proto.CheckWarning, "Docker cannot keep sandboxes out of swap"
		check.Hint = "boot with swapaccount=1, or turn swap off"
	default:
		check.Message = fmt.Sprintf("cgroup v%s limits memory, swap, processes and CPU", info.CgroupVersion)
	}
	return check
}
