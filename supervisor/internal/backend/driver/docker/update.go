package docker

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An update is what a sandbox's latest Update set. Docker's labels cannot change, so each Update
// makes an empty volume whose labels hold the new settings, and then removes the earlier one.
type update struct {
	volume    string
	serial    int
	container string
	settings  driver.Settings
}

// Update implements [driver.Updater].
func (d *Driver) Update(ctx context.Context, ref driver.Ref, settings driver.Settings) error {
	done, err := d.archives.excludeOrFail(ctx, ref, "update")
	if err != nil {
		return err
	}
	defer done()
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return err
	}
	facts, err := d.facts(ctx)
	if err != nil {
		return err
	}
	made, wanted := settingsOf(ref.Sandbox, raw.Config), settings.Spec.Limits
	switch {
	case wanted.Shm != made.Spec.Limits.Shm:
		return driver.NeedsRebuild(ref.Sandbox, "the size of /dev/shm", "Docker fixes it when it makes the container", proto.Limits{Shm: wanted.Shm})
	case wanted.Disk != made.Spec.Limits.Disk && facts.hasQuota(raw.HostConfig):
		return driver.NeedsRebuild(ref.Sandbox, "the disk limit", "it is a quota, which Docker fixes when it makes the container", proto.Limits{Disk: wanted.Disk})
	}
	if limitsOf(raw, wanted) != wanted || !facts.showsLimits(raw) {
		if err := d.updateLimits(ctx, ref, raw, facts, wanted); err != nil {
			return err
		}
	}
	if err := tellLimits(raw, wanted); err != nil {
		return err
	}
	return d.recordUpdate(ctx, ref, made.Updated(settings))
}

func (d *Driver) updateLimits(ctx context.Context, ref driver.Ref, raw container.InspectResponse, facts engineFacts, wanted proto.Limits) error {
	limits := resources(runtimeOf(raw.Config).onHost(wanted))
	if facts.UpdatesCPUQuota && wanted.CPUs > 0 {
		limits.NanoCPUs, limits.CPUPeriod, limits.CPUQuota = 0, cpuPeriod, int64(math.Round(wanted.CPUs*cpuPeriod))
	}
	_, err := d.engine.ContainerUpdate(ctx, ref.ID, client.ContainerUpdateOptions{Resources: &limits})
	failure, changes := d.failure("change the container's limits", proto.CodeInvalidRequest, err), changed(limitsOf(raw, wanted), wanted)
	switch {
	case errdefs.IsNotFound(err) && !errors.Is(failure, proto.CodeSandboxMissing):
		return driver.NeedsRebuild(ref.Sandbox, "the limits", facts.Product+" has no call for that", changes)
	case err != nil && strings.Contains(err.Error(), "Usage: runsc"):
		if driver.WorkspaceIsTmpfs(settingsOf(ref.Sandbox, raw.Config).Spec) {
			return driver.NeedsRebuild(ref.Sandbox, "the limits", "this release of gVisor cannot, and a stop would empty the workspace", changes)
		}
		update := proto.Step{Action: proto.ActionUpdate, Sandbox: ref.Sandbox, Limits: changes, Then: &proto.Step{Action: proto.ActionStart, Sandbox: ref.Sandbox}}
		return hint.With(proto.CodeUnsupported.Errorf("cannot change the limits of %s while it runs: this release of gVisor cannot", ref.Sandbox),
			proto.Step{Action: proto.ActionStop, Sandbox: ref.Sandbox, Then: &update, Note: "that ends its processes and keeps its files"})
	case err != nil:
		return explainUpdate(failure)
	}
	return nil
}

// changed returns those of the wanted limits that differ from the present ones.
func changed(present, wanted proto.Limits) (changes proto.Limits) {
	if wanted.Memory != present.Memory {
		changes.Memory = wanted.Memory
	}
	if wanted.PIDs != present.PIDs {
		changes.PIDs = wanted.PIDs
	}
	if wanted.CPUs != present.CPUs {
		changes.CPUs = wanted.CPUs
	}
	return changes
}

func explainUpdate(err error) error {
	switch refusal := proto.ErrorOf(err); {
	case refusal.Code != proto.CodeInvalidRequest:
		return err
	case strings.Contains(refusal.Message, "CPUs"):
		return refusal.WithHint("give --cpus no more than the host has")
	default:
		return refusal.WithHint("give a limit above what the sandbox uses now, or end some of its processes first")
	}
}

func (d *Driver) recordUpdate(ctx context.Context, ref driver.Ref, settings driver.Settings) error {
	_, earlier, err := d.volumes(ctx, ref.Sandbox)
	if err != nil {
		return err
	}
	serial := 1
	if len(earlier) > 0 {
		serial = earlier[0].serial + 1
	}
	labels := d.names.settingsLabels(settings)
	labels[labelUpdated] = ref.ID
	name := d.names.updatePrefix(ref.Sandbox) + strconv.Itoa(serial)
	if _, err := d.engine.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name, Labels: labels}); err != nil {
		return d.failure("record the update", proto.CodeInternal, err)
	}
	for _, old := range earlier {
		_, _ = d.engine.VolumeRemove(ctx, old.volume, client.VolumeRemoveOptions{}) // One that stays is ignored, and goes with the sandbox.
	}
	return nil
}

func (n names) updateOf(v volume.Volume) (update, bool) {
	sandbox := v.Labels[driver.LabelSandbox]
	number, named := strings.CutPrefix(v.Name, n.updatePrefix(sandbox))
	serial, err := strconv.Atoi(number)
	if !named || err != nil {
		return update{}, false
	}
	return update{v.Name, serial, v.Labels[labelUpdated], driver.ParseLabel(sandbox, v.Labels[driver.LabelSettings])}, true
}

// applyUpdates takes the updates newest first. It replaces a container that it changes with a copy, since descriptions are shared.
func applyUpdates(updates []update, containers []*driver.Container, volumes []*driver.Volume) {
	byContainer, bySandboxID := map[string]driver.Settings{}, map[string]driver.Settings{}
	for _, u := range slices.Backward(updates) {
		byContainer[u.container], bySandboxID[u.settings.ID] = u.settings, u.settings
	}
	for i, c := range containers {
		if settings, ok := byContainer[c.ID]; ok {
			updated := *c
			updated.Settings = c.Settings.Updated(settings)
			if updated.Limits != (proto.Limits{}) {
				updated.Limits.Disk = settings.Spec.Limits.Disk
			}
			if updated.DiskEnforcement == "" && settings.Spec.Limits.Disk > 0 {
				updated.DiskEnforcement = proto.DiskSoft
			}
			containers[i] = &updated
		}
	}
	for _, v := range volumes {
		if settings, ok := bySandboxID[v.Settings.ID]; ok {
			v.Settings = v.Settings.Updated(settings)
		}
	}
}

// Capacity implements [driver.CapacityReporter].
func (d *Driver) Capacity(ctx context.Context) (proto.Limits, error) {
	facts, err := d.facts(ctx)
	if err != nil {
		return proto.Limits{}, err
	}
	capacity := proto.Limits{Memory: facts.Info.MemTotal, CPUs: float64(facts.Info.NCPU)}
	if pidMax, err := os.ReadFile("/proc/sys/kernel/pid_max"); err == nil {
		capacity.PIDs, _ = strconv.ParseInt(strings.TrimSpace(string(pidMax)), 10, 64)
	}
	// A supervisor in a container does not see the engine's directory.
	var disk unix.Statfs_t
	if unix.Statfs(facts.Root, &disk) == nil {
		capacity.Disk = int64(disk.Blocks) * disk.Bsize
	}
	return capacity, nil
}
