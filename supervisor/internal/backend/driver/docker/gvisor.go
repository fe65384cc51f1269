package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/internal/link"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// gVisor's kernel runs in the container's cgroup, and dies with all that it runs when that cgroup's memory
// or PIDs run out. So the agent enforces those two limits inside, and the cgroup's are a wider backstop.

const (
	kernelGVisor = "gvisor"
	// gVisorStopSignal is SIGPWR. runsc delivers no real-time signal, and programs do not send this one.
	gVisorStopSignal = 30

	// gVisorMemory holds the kernel, and what a command can take before the agent next looks.
	gVisorMemory = 256 << 20
	// Each process inside takes about two threads and 360 KiB on the host, and an idle kernel 25 threads.
	gVisorMemoryPerPID = 512 << 10
	gVisorPIDs         = 128
	gVisorPIDsPerPID   = 4
)

func underGVisor(config *container.Config) bool { return config.Labels[labelKernel] == kernelGVisor }

// runtimeOf returns what its settings say of a container's runtime.
func runtimeOf(config *container.Config) runtime { return runtime{gVisor: underGVisor(config)} }

// apply fits a new container's settings to the runtime.
func (r runtime) apply(config *container.Config, host *container.HostConfig, limits proto.Limits) {
	// The empty label hides one that the image may carry.
	host.Runtime, host.Resources, config.Labels[labelKernel] = r.name, resources(r.onHost(limits)), ""
	if r.gVisor {
		config.Labels[labelKernel], config.StopSignal = kernelGVisor, strconv.Itoa(gVisorStopSignal)
		config.Cmd[slices.Index(config.Cmd, "--stop-signal")+1] = config.StopSignal
	}
}

// onHost returns the limits for the cgroup of a sandbox that has the given ones.
func (r runtime) onHost(limits proto.Limits) proto.Limits {
	if r.gVisor && limits.Memory > 0 {
		limits.Memory += gVisorMemory + gVisorMemoryPerPID*limits.PIDs
	}
	if r.gVisor && limits.PIDs > 0 {
		limits.PIDs = gVisorPIDs + gVisorPIDsPerPID*limits.PIDs
	}
	return limits
}

// inside undoes onHost. A cgroup that was narrowed from outside may leave no room, and then its own limit holds.
func (r runtime) inside(limits proto.Limits) proto.Limits {
	if pids := (limits.PIDs - gVisorPIDs) / gVisorPIDsPerPID; r.gVisor && pids > 0 {
		limits.PIDs = pids
	}
	if memory := limits.Memory - gVisorMemory - gVisorMemoryPerPID*limits.PIDs; r.gVisor && memory > 0 {
		limits.Memory = memory
	}
	return limits
}

// tellLimits gives the agent of a gVisor container the limits to enforce.
func tellLimits(raw container.InspectResponse, limits proto.Limits) error {
	if !underGVisor(raw.Config) {
		return nil
	}
	dir := sourceOf(raw, linkDir)
	err := errors.Join(makeLinkDir(dir), overwrite(filepath.Join(dir, link.MemoryLimitFile), limits.Memory), overwrite(filepath.Join(dir, link.PIDLimitFile), limits.PIDs))
	if err != nil {
		return proto.CodeStartFailed.Errorf("cannot give the agent its limits: %w", err).WithHint("see that the supervisor's run directory has room")
	}
	return nil
}

// overwrite pads the number, so that one write replaces it and a reader never finds the file empty.
func overwrite(name string, number int64) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%20d\n", number)
	return errors.Join(err, file.Chmod(0o644), file.Close())
}

// prepareGVisor readies a gVisor container for a start. gVisor hides an empty /tmp under a tmpfs, whose files
// would be lost at a stop and be in no snapshot, so it gets a file that the agent removes.
func (d *Driver) prepareGVisor(ctx context.Context, raw container.InspectResponse) error {
	if !underGVisor(raw.Config) {
		return nil
	}
	if err := tellLimits(raw, limitsOf(raw, proto.Limits{})); err != nil {
		return err
	}
	if _, mounted := raw.HostConfig.Tmpfs["/tmp"]; mounted || sourceOf(raw, "/tmp") != "" {
		return nil
	}
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	err := errors.Join(out.WriteHeader(&tar.Header{Name: path.Base(link.TmpPlaceholder), Mode: 0o600}), out.Close())
	if err == nil {
		_, err = d.engine.CopyToContainer(ctx, raw.ID, client.CopyToContainerOptions{DestinationPath: path.Dir(link.TmpPlaceholder), Content: &archive})
	}
	if errdefs.IsNotFound(err) {
		return nil // An image with no /tmp has nothing to keep there.
	}
	return d.failure("prepare /tmp for gVisor", proto.CodeStartFailed, err)
}
