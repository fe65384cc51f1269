package docker

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Start implements [driver.Engine].
func (d *Driver) Start(ctx context.Context, ref driver.Ref) error {
	defer d.archives.exclude(ref, "start")()
	raw, err := d.restoreMounts(ctx, ref)
	if err != nil {
		return err
	}
	host, err := d.listen(ctx, ref, raw)
	if err != nil || raw.State.Running {
		return err
	}
	if err := d.prepareGVisor(ctx, raw); err != nil {
		return err
	}
	host.awaitedSince.Store(new(time.Now()))
	if err := host.markStarted(); err != nil {
		return proto.CodeStartFailed.Errorf("cannot prepare the sandbox's link: %w", err)
	}
	_, err = d.engine.ContainerStart(ctx, ref.ID, client.ContainerStartOptions{})
	if errdefs.IsNotFound(err) && d.rejoin(ctx, raw) {
		_, err = d.engine.ContainerStart(ctx, ref.ID, client.ContainerStartOptions{})
	}
	return explainStart(d.failure("start the container", proto.CodeStartFailed, err))
}

// rejoin puts a container on the network that now has the name of its own, and reports whether
// it could. The engine remembers a network by its id, so one that was made anew is lost to it.
func (d *Driver) rejoin(ctx context.Context, raw container.InspectResponse) bool {
	network := raw.HostConfig.NetworkMode
	if !network.IsUserDefined() {
		return false
	}
	if _, err := d.engine.NetworkInspect(ctx, network.NetworkName(), client.NetworkInspectOptions{}); err != nil {
		return false
	}
	_, _ = d.engine.NetworkDisconnect(ctx, network.NetworkName(), client.NetworkDisconnectOptions{Container: raw.ID, Force: true}) // If this fails, the connect below reports it.
	_, err := d.engine.NetworkConnect(ctx, network.NetworkName(), client.NetworkConnectOptions{Container: raw.ID})
	return err == nil
}

// explainStart adds a next step to the refusals that a sandbox's settings, or a crash of the engine, can cause.
func explainStart(err error) error {
	switch refusal := proto.ErrorOf(err); {
	case !errors.Is(err, proto.CodeStartFailed):
		return err
	case strings.Contains(refusal.Message, "task ") && strings.Contains(refusal.Message, "already exists"):
		return proto.CodeStartFailed.Errorf("%s; %w", refusal.Message, driver.ErrWedged).WithHint("try again")
	case strings.Contains(refusal.Message, "mount"):
		return refusal.WithHint("see that each mount's source exists, and that the image has no file in the way of its target")
	case strings.Contains(refusal.Message, "network"):
		return refusal.WithHint("see that its network exists: docker network ls")
	default:
		return refusal.WithHint("the engine's log may say more: journalctl -u docker")
	}
}

// restoreMounts puts back the sources of our own mounts, which a reboot or a lost state
// directory takes away. The engine needs them to start a container, and to copy its files.
func (d *Driver) restoreMounts(ctx context.Context, ref driver.Ref) (container.InspectResponse, error) {
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return raw, err
	}
	if agent := sourceOf(raw, driver.AgentPath); agent != "" {
		// While the installed agent is missing or half written, a sandbox restarts with the copy that it has.
		if err := d.agent.install(agent); err != nil && checkAgent(agent) != nil {
			return raw, err
		}
	}
	if link := sourceOf(raw, linkDir); link != "" {
		err = cmp.Or(makeLinkDir(link), restoreResolver(raw))
	}
	return raw, err
}

func sourceOf(raw container.InspectResponse, target string) string {
	for _, m := range raw.Mounts {
		if m.Destination == target {
			return m.Source
		}
	}
	return ""
}

// Stop implements [driver.Engine].
func (d *Driver) Stop(ctx context.Context, ref driver.Ref, grace time.Duration) error {
	defer d.archives.exclude(ref, "stop")()
	err := d.stop(ctx, ref.ID, grace)
	if err != nil && !isUnreachable(err) {
		// Podman does not stop a paused container. This fails for any other.
		if _, notPaused := d.engine.ContainerUnpause(ctx, ref.ID, client.ContainerUnpauseOptions{}); notPaused == nil {
			err = d.stop(ctx, ref.ID, grace)
		}
	}
	return d.unlessAlready(ctx, ref, "stop", err, func(c container.InspectResponse) bool { return !c.State.Running })
}

func (d *Driver) stop(ctx context.Context, id string, grace time.Duration) error {
	if grace <= 0 {
		_, err := d.engine.ContainerKill(ctx, id, client.ContainerKillOptions{})
		return err
	}
	seconds := int((grace + time.Second - 1) / time.Second)
	_, err := d.engine.ContainerStop(ctx, id, client.ContainerStopOptions{Timeout: &seconds})
	return err
}

// Pause implements [driver.Pauser].
func (d *Driver) Pause(ctx context.Context, ref driver.Ref) error {
	done, err := d.archives.excludeOrFail(ctx, ref, "pause")
	if err != nil {
		return err
	}
	defer done()
	_, err = d.engine.ContainerPause(ctx, ref.ID, client.ContainerPauseOptions{})
	return d.unlessAlready(ctx, ref, "pause", err, func(c container.InspectResponse) bool { return c.State.Paused })
}

// Unpause implements [driver.Pauser].
func (d *Driver) Unpause(ctx context.Context, ref driver.Ref) error {
	defer d.archives.exclude(ref, "unpause")()
	_, err := d.engine.ContainerUnpause(ctx, ref.ID, client.ContainerUnpauseOptions{})
	return d.unlessAlready(ctx, ref, "unpause", err, func(c container.InspectResponse) bool { return !c.State.Paused })
}

// Park implements [driver.Engine].
func (d *Driver) Park(ctx context.Context, ref driver.Ref, at time.Time) error {
	return d.rename(ctx, ref, driver.BackupName(d.names.container(ref.Sandbox), at))
}

// Unpark implements [driver.Engine].
func (d *Driver) Unpark(ctx context.Context, ref driver.Ref) error {
	return d.rename(ctx, ref, d.names.container(ref.Sandbox))
}

func (d *Driver) rename(ctx context.Context, ref driver.Ref, name string) error {
	defer d.archives.exclude(ref, "rename")()
	_, err := d.engine.ContainerRename(ctx, ref.ID, client.ContainerRenameOptions{NewName: name})
	return d.unlessAlready(ctx, ref, "rename", err, func(c container.InspectResponse) bool { return c.Name == "/"+name })
}

// unlessAlready returns err unless the container is already as wanted. Engines word such
// refusals differently, so it inspects the container instead of reading the message.
func (d *Driver) unlessAlready(ctx context.Context, ref driver.Ref, verb string, err error, wanted func(container.InspectResponse) bool) error {
	if err != nil && !isUnreachable(err) {
		if raw, inspectErr := d.inspect(ctx, ref.ID); inspectErr == nil && wanted(raw) {
			return nil
		}
	}
	return d.failure(verb+" the container", proto.CodeInternal, err)
}

// Remove implements [driver.Engine].
func (d *Driver) Remove(ctx context.Context, ref driver.Ref) error {
	defer d.archives.exclude(ref, "remove")()
	d.cutHelpers(ctx, ref)
	raw, _ := d.inspect(ctx, ref.ID) // If this fails, the removal below reports it.
	// RemoveVolumes takes only the nameless ones: the logs, and those that the image declares.
	_, err := d.engine.ContainerRemove(ctx, ref.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) && strings.Contains(err.Error(), "already in progress") {
		removal := d.engine.ContainerWait(ctx, ref.ID, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
		select {
		case <-removal.Result:
			err = nil
		case err = <-removal.Error:
		}
	}
	if err == nil || errdefs.IsNotFound(err) {
		d.links.drop(ref.Sandbox, sourceOf(raw, linkDir))
		for _, m := range raw.Mounts {
			if m.Destination == driver.LogDir && strings.HasPrefix(m.Name, d.names.logsPrefix(ref.Sandbox)) {
				_ = d.removeVolume(ctx, m.Name) // If this fails, the volume is removed with the sandbox.
			}
		}
		return nil
	}
	return d.failure("remove the container", proto.CodeInternal, err)
}

// RemoveVolume implements [driver.Engine].
func (d *Driver) RemoveVolume(ctx context.Context, sandbox string) error {
	d.removeImageReader(ctx, sandbox)
	d.cutHelpers(ctx, driver.Ref{Sandbox: sandbox})
	// A container that was removed from outside leaves the volume of its logs too.
	volumes, err := d.listVolumes(ctx, sandbox)
	if err != nil {
		return err
	}
	var failures []error
	for _, v := range volumes {
		if err := d.removeVolume(ctx, v.Name); err != nil {
			failures = append(failures, err)
			d.sweepHelpers(ctx) // one may be what uses the volume, and the caller tries again
		}
	}
	return errors.Join(append(failures, d.links.remove(sandbox))...)
}
