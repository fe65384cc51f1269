package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// observeTimeout keeps a stuck engine from blocking Observe and List for ever.
	observeTimeout = 30 * time.Second
	// parallelInspections is how many containers one List inspects at a time.
	parallelInspections = 8
	// cpuPeriod is the kernel's default period of a CPU limit, in microseconds.
	cpuPeriod = 100_000
)

// Observe implements [driver.Engine].
func (d *Driver) Observe(ctx context.Context, sandbox string) (driver.Observation, error) {
	all, err := d.observe(ctx, sandbox)
	seen := all[sandbox]
	seen.Boot = d.boot
	return seen, err
}

// List implements [driver.Engine]. It inspects only containers that have changed.
func (d *Driver) List(ctx context.Context) (map[string]driver.Observation, error) {
	return d.observe(ctx, "")
}

func (d *Driver) observe(ctx context.Context, only string) (map[string]driver.Observation, error) {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()

	var containers []*driver.Container
	var volumes []*driver.Volume
	var updates []update
	var both errgroup.Group
	both.Go(func() (err error) { containers, err = d.containers(ctx, only); return err })
	both.Go(func() (err error) { volumes, updates, err = d.volumes(ctx, only); return err })
	if err := both.Wait(); err != nil {
		return nil, err
	}
	applyUpdates(updates, containers, volumes)
	for i, c := range containers {
		var err error
		if containers[i], err = d.checkSharedNetwork(ctx, withDiscarded(c)); err != nil && !errors.Is(err, proto.CodeSandboxMissing) {
			return nil, err
		}
	}
	return driver.Gather(containers, volumes, d.boot), nil
}

func (d *Driver) containers(ctx context.Context, only string) ([]*driver.Container, error) {
	before := d.events.now()
	listed, err := d.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: d.names.filter(only)})
	if err != nil {
		return nil, d.failure("list containers", proto.CodeEngineUnreachable, err)
	}
	listed.Items = slices.DeleteFunc(listed.Items, func(c container.Summary) bool { return !d.names.selects(only, c.Labels) })
	if only == "" {
		d.events.retain(listed.Items, before)
	}
	found := make([]*driver.Container, len(listed.Items))
	var inspections errgroup.Group
	inspections.SetLimit(parallelInspections)
	for i, summary := range listed.Items {
		// The engine's list can lag behind a change, so Observe never uses the cache.
		if only == "" {
			if found[i] = d.events.unchanged(summary); found[i] != nil {
				continue
			}
		}
		inspections.Go(func() (err error) {
			found[i], err = d.describe(ctx, summary.ID)
			if errors.Is(err, proto.CodeSandboxMissing) {
				return nil
			}
			return err
		})
	}
	if err := inspections.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(c *driver.Container) bool { return c == nil }), nil
}

// volumes returns the workspaces, and the records of updates with the newest first.
func (d *Driver) volumes(ctx context.Context, only string) (workspaces []*driver.Volume, updates []update, err error) {
	listed, err := d.listVolumes(ctx, only)
	if err != nil {
		return nil, nil, err
	}
	for _, v := range listed {
		settings := driver.ParseLabel(v.Labels[driver.LabelSandbox], v.Labels[driver.LabelSettings])
		if v.Name == d.names.volume(settings.Spec.Name, settings.Generation) {
			workspaces = append(workspaces, &driver.Volume{Name: v.Name, Settings: settings})
		} else if u, ok := d.names.updateOf(v); ok {
			updates = append(updates, u)
		}
	}
	slices.SortFunc(updates, func(a, b update) int { return b.serial - a.serial })
	return workspaces, updates, nil
}

// inspect never waits for an open archive.
func (d *Driver) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	return d.archives.inspect(id, d.inspector(ctx, id))
}

func (d *Driver) inspector(ctx context.Context, id string) func() (container.InspectResponse, error) {
	return func() (container.InspectResponse, error) {
		own, err := d.ownMounts(ctx)
		if err != nil {
			return container.InspectResponse{}, d.failure("inspect the supervisor's own container", proto.CodeEngineUnreachable, err)
		}
		reply, err := d.engine.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
		own.localize(reply.Container.Mounts)
		return reply.Container, d.failure("inspect the container", proto.CodeEngineUnreachable, err)
	}
}

// describe returns nil for a container that is not ours.
func (d *Driver) describe(ctx context.Context, id string) (*driver.Container, error) {
	before := d.events.now()
	raw, err := d.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	sandbox, parkedAt, ours := d.names.identify(raw.Name, raw.Config.Labels)
	if !ours {
		return nil, nil
	}
	facts, err := d.facts(ctx)
	if err != nil {
		return nil, err
	}
	c := &driver.Container{
		GuestKernel: underGVisor(raw.Config),
		Warnings:    swapWarnings(raw.HostConfig),
		Ref:         driver.Ref{Sandbox: sandbox, ID: raw.ID},
		Name:        strings.TrimPrefix(raw.Name, "/"),
		State:       stateOf(raw.State.Status),
		StartedAt:   timeOf(raw.State.StartedAt),
		ParkedAt:    parkedAt,
		Settings:    settingsOf(sandbox, raw.Config),
		IP:          addressOf(raw.NetworkSettings),
		Cgroup:      cgroupOf(raw.State.Pid, raw.ID),
		PID:         raw.State.Pid,
	}
	if facts.showsLimits(raw) {
		c.Limits = limitsOf(raw, c.Settings.Spec.Limits)
	}
	c.WorkDir = cmp.Or(raw.Config.WorkingDir, c.Settings.Spec.WorkspacePath())
	// Some engines show "/" for an image that has no WORKDIR.
	if i := slices.Index(raw.Config.Cmd, "--workdir"); c.WorkDir == "/" && i >= 0 && i+1 < len(raw.Config.Cmd) {
		c.WorkDir = raw.Config.Cmd[i+1]
	}
	c.ImageEntrypoint, c.ImageCmd = listIn(raw.Config.Labels[labelEntrypoint]), listIn(raw.Config.Labels[labelCmd])
	c.ImageID, c.ImageDigest = raw.Image, raw.Config.Labels[labelDigest]
	c.ImageHealthCommand = raw.Config.Labels[labelHealthcheck]
	if facts.hasQuota(raw.HostConfig) {
		c.DiskEnforcement = proto.DiskQuota
	} else if c.Settings.Spec.Limits.Disk > 0 {
		if c.DiskEnforcement = proto.DiskSoft; c.GuestKernel {
			c.Warnings = append(c.Warnings, "gVisor does not say who writes to the disk, so no command is cancelled at the soft disk limit; the sandbox is halted 1 GiB past it")
		}
	}
	if c.State == driver.Exited {
		if c.End, err = d.endOf(ctx, raw, facts); err != nil {
			return nil, err
		}
	}
	d.events.keep(c, raw.State.Status, before)
	return c, nil
}

func (f engineFacts) hasQuota(host *container.HostConfig) bool {
	return host.StorageOpt["size"] != "" && !f.Snapshotter
}

func (f engineFacts) showsLimits(raw container.InspectResponse) bool {
	return raw.State.Running || raw.State.Paused || !f.ShowsLastRunsLimits
}

// limitsOf replaces the limits that `docker update` can change with those that the container has.
func limitsOf(raw container.InspectResponse, limits proto.Limits) proto.Limits {
	host := raw.HostConfig
	limits.Memory, limits.CPUs, limits.PIDs = host.Memory, float64(host.NanoCPUs)/1e9, 0
	if host.CPUQuota > 0 {
		limits.CPUs = float64(host.CPUQuota) / float64(cmp.Or(host.CPUPeriod, cpuPeriod))
	}
	if host.PidsLimit != nil {
		limits.PIDs = max(*host.PidsLimit, 0)
	}
	return runtimeOf(raw.Config).inside(limits)
}

// stateOf also knows the states that only Podman has.
func stateOf(status container.ContainerState) driver.State {
	switch status {
	case container.StateCreated, "configured", "initialized":
		return driver.Created
	case container.StateRunning:
		return driver.Running
	case container.StatePaused:
		return driver.Paused
	case container.StateRemoving, container.StateRestarting, "stopping":
		return driver.Stopping
	default:
		return driver.Exited
	}
}

func timeOf(text string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, text) // The zero time stands for never.
	return at
}

// settingsOf undoes [containerConfig].
func settingsOf(sandbox string, config *container.Config) driver.Settings {
	s := driver.ParseLabel(sandbox, config.Labels[driver.LabelSettings])
	ours := listIn(config.Labels[labelEnv])
	for _, variable := range config.Env {
		if name, value, _ := strings.Cut(variable, "="); slices.Contains(ours, name) {
			if s.Spec.Env == nil {
				s.Spec.Env = map[string]string{}
			}
			s.Spec.Env[name] = value
		}
	}
	if i := slices.Index(config.Cmd, "--"); i >= 0 {
		s.Spec.Command = config.Cmd[i+1:]
	}
	if entrypoint := listIn(config.Labels[labelEntrypoint]); s.Spec.ImageCommand && len(s.Spec.Command) >= len(entrypoint) {
		if s.Spec.Command = s.Spec.Command[len(entrypoint):]; slices.Equal(s.Spec.Command, listIn(config.Labels[labelCmd])) {
			s.Spec.Command = nil
		}
	}
	if check := config.Healthcheck; check != nil && len(check.Test) > 1 {
		s.Spec.HealthCommand = check.Test[1]
	}
	if len(config.Cmd) > 1 && config.Cmd[0] == memoFlag {
		command, _ := base64.StdEncoding.DecodeString(config.Cmd[1]) // A damaged one is no command.
		s.Spec.HealthCommand = string(command)
	}
	return s
}

// listIn undoes [asJSON]. A label that is missing or damaged lists nothing.
func listIn(label string) (list []string) {
	_ = json.Unmarshal([]byte(label), &list)
	return list
}

func addressOf(settings *container.NetworkSettings) string {
	if settings == nil {
		return ""
	}
	var addresses []string
	for _, endpoint := range settings.Networks {
		if endpoint != nil && endpoint.IPAddress.IsValid() {
			addresses = append(addresses, endpoint.IPAddress.String())
		}
	}
	if len(addresses) == 0 {
		return ""
	}
	return slices.Min(addresses)
}

// cgroupOf looks for the container's id in the path, since the process id is the
// engine's and may mean another process here.
func cgroupOf(pid int, id string) string {
	if pid == 0 {
		return ""
	}
	legacy, unified, err := cgroups.ParseCgroupFileUnified("/proc/" + strconv.Itoa(pid) + "/cgroup")
	if path := cmp.Or(legacy["memory"], unified); err == nil && strings.Contains(path, id) && !strings.Contains(path, "..") {
		return path
	}
	return ""
}
