package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var _ driver.Copier = (*Driver)(nil)

// helperRoot is where a helper sees the sandbox's files.
const helperRoot = "/.bulkhead/root"

// maxMountOptions is the page in which the kernel takes a mount's options.
const maxMountOptions = 4095

// Copy implements [driver.Copier]. The job runs in a helper container that mounts the sandbox's
// files, so it takes no lock on the sandbox's container and does not count against its limits.
// What a helper cannot mount, such as a tmpfs, is reached through the agent.
func (d *Driver) Copy(ctx context.Context, ref driver.Ref, job treecopy.Job, archive io.Reader) (io.ReadCloser, error) {
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return nil, err
	}
	job.Since, _ = time.Parse(time.RFC3339Nano, raw.Created) // the engine's own format
	mounts, err := d.mountsFor(ctx, raw, job)
	var output io.ReadCloser
	if err == nil {
		output, err = d.runHelper(ctx, ref, raw, mounts, job.Request(archive))
	}
	noHelper := errors.Is(err, proto.CodeUnsupported) || errors.Is(err, proto.CodeStartFailed)
	if !noHelper {
		return output, err
	}
	if !raw.State.Running || raw.State.Paused {
		if facts, _ := d.facts(ctx); facts.ArchivesLackOwners { // If the engine is gone, the caller's next call says so.
			err = proto.ErrorOf(err).Code.Errorf("%s; the archives of %s also make root the owner of every file", err, facts.Product)
		}
		return nil, err
	}
	conn, err := d.Dial(ctx, ref)
	if err != nil {
		return nil, err
	}
	return driver.CopyByAgent(ctx, conn, "", job, archive)
}

// mountsFor returns what a helper must mount to see a job's directory as the container does.
func (d *Driver) mountsFor(ctx context.Context, raw container.InspectResponse, job treecopy.Job) ([]mount.Mount, error) {
	points := slices.Clone(raw.Mounts)
	for target := range raw.HostConfig.Tmpfs {
		points = append(points, container.MountPoint{Type: mount.TypeTmpfs, Destination: path.Clean(target)})
	}
	var holder container.MountPoint
	var mounts []mount.Mount
	for _, point := range points {
		switch {
		case treecopy.Within(job.Dir, point.Destination):
			if len(point.Destination) >= len(holder.Destination) {
				holder = point
			}
		case point.Type == mount.TypeVolume && treecopy.Within(point.Destination, job.Dir) && !slices.Contains(job.Exclude, point.Destination):
			mounts = append(mounts, mountOf(point, job)) // the image declares it
		}
	}
	switch holder.Type {
	case mount.TypeVolume, mount.TypeBind:
		return append(mounts, mountOf(holder, job)), nil
	case mount.TypeTmpfs:
		if raw.State.Paused {
			return nil, proto.CodeSandboxPaused.Errorf("cannot reach %s: it is in memory, and the sandbox is paused", job.Dir)
		} else if !raw.State.Running {
			return nil, proto.CodeSandboxNotRunning.Errorf("cannot reach %s: it is in memory, and exists only while the sandbox runs", job.Dir)
		}
		return nil, proto.CodeUnsupported.Errorf("it is in memory")
	default:
		layers, err := d.layersOf(ctx, raw, job.Action != treecopy.Restore)
		return append(mounts, layers), err
	}
}

func mountOf(point container.MountPoint, job treecopy.Job) mount.Mount {
	m := mount.Mount{Type: point.Type, Source: point.Source, Target: helperRoot + point.Destination, ReadOnly: !point.RW || job.Action != treecopy.Restore}
	if point.Type == mount.TypeVolume {
		m.Source, m.VolumeOptions = point.Name, &mount.VolumeOptions{NoCopy: true}
	}
	return m
}

// takesLayersOneByOne reports whether a kernel knows the overlay option "lowerdir+".
func takesLayersOneByOne(release string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // A release that cannot be read counts as old.
	return major > 6 || major == 6 && minor >= 8
}

// layersOf returns a mount of a container's own files. The engine has those of a running container
// mounted already. For a stopped one, its volume driver mounts the same layers again.
func (d *Driver) layersOf(ctx context.Context, raw container.InspectResponse, readOnly bool) (mount.Mount, error) {
	m := mount.Mount{Target: helperRoot}
	if raw.GraphDriver == nil || !strings.HasPrefix(raw.GraphDriver.Name, "overlay") || raw.GraphDriver.Data["UpperDir"] == "" {
		return m, proto.CodeUnsupported.Errorf("Docker's storage driver is %s, and not overlay2", raw.Driver)
	}
	if raw.State.Running && !readOnly && underGVisor(raw.Config) {
		return m, proto.CodeUnsupported.Errorf("gVisor would not see files that change from outside while it runs")
	}
	dirs := raw.GraphDriver.Data
	if raw.State.Running {
		m.Type, m.Source, m.ReadOnly = mount.TypeBind, dirs["MergedDir"], readOnly
		return m, nil
	}
	facts, err := d.facts(ctx)
	if err != nil {
		return m, err
	}
	// An overlay with no upper directory is read-only.
	options, lower := []string{"index=off"}, dirs["UpperDir"]+":"+dirs["LowerDir"]
	if !readOnly || facts.ChownsVolumes {
		options, lower = append(options, "upperdir="+dirs["UpperDir"], "workdir="+dirs["WorkDir"]), dirs["LowerDir"]
		m.ReadOnly = readOnly
	}
	if facts.Rootless && facts.Daemonless && !slices.Contains(facts.Info.DriverStatus, [2]string{"Native Overlay Diff", "true"}) {
		return m, proto.CodeUnsupported.Errorf("the engine does not use the kernel's overlay")
	}
	if facts.ShortMountOptions && takesLayersOneByOne(facts.Info.KernelVersion) {
		options = append(options, "lowerdir+="+strings.ReplaceAll(lower, ":", ",lowerdir+="))
	} else {
		options = append(options, "lowerdir="+lower)
	}
	if facts.UserXattr {
		options = append(options, "userxattr")
	}
	joined := strings.Join(options, ",")
	if len(joined) > maxMountOptions {
		return m, proto.CodeUnsupported.Errorf("its image has too many layers to be mounted a second time")
	}
	m.Type, m.VolumeOptions = mount.TypeVolume, &mount.VolumeOptions{
		NoCopy: true, Labels: d.names.labels(raw.Config.Labels[driver.LabelSandbox]),
		DriverConfig: &mount.Driver{Name: "local", Options: map[string]string{"type": "overlay", "device": "overlay", "o": joined}},
	}
	return m, nil
}
