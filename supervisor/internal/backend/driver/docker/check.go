package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Check tests what the driver needs of the engine and the host.
func (d *Driver) Check(ctx context.Context) []proto.Check {
	agent := driver.Verdict("agent", d.agent.source+" is static", d.tryAgent())
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	reply, err := d.engine.Info(ctx, client.InfoOptions{})
	if err != nil {
		return []proto.Check{driver.Verdict("engine", "", d.failure("ask Docker about itself", proto.CodeEngineUnreachable, err)), agent}
	}
	checks := []proto.Check{checkEngine(reply.Info, d.engine.DaemonHost()), checkCgroups(reply.Info), agent}
	// A supervisor in a container does not see the engine's directory.
	if space, err := driver.CheckFreeSpace("workspaces", reply.Info.DockerRootDir, "remove sandboxes and images that you no longer need"); err == nil {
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

func checkEngine(info system.Info, host string) proto.Check {
	check := proto.Check{Name: "engine", Status: proto.CheckOK, Message: fmt.Sprintf("Docker %s at %s", info.ServerVersion, host)}
	switch {
	case slices.Contains(info.SecurityOptions, "name=userns"):
		check.Status, check.Hint = proto.CheckFailed, "use an engine without userns-remap"
		check.Message += " remaps users, so agents may not open their link to the supervisor"
	case !strings.HasPrefix(host, "unix://"):
		check.Status, check.Hint = proto.CheckWarning, "run the supervisor on the engine's host"
		check.Message += " may be on another host, where it could not mount the agent"
	}
	return check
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
