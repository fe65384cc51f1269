package docker

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// engineFacts are the ways in which engines that speak Docker's API differ. The rest of the
// driver asks for one of these, and never for an engine's name.
type engineFacts struct {
	// Product is the engine's name and version, for people.
	Product string
	Info    system.Info
	// Root is the directory that holds its images and volumes.
	Root          string
	CgroupVersion string
	// Rootless is true if the engine runs as a user, who is root in its containers.
	Rootless bool
	// Remap is who a container's root is on the host, under userns-remap. Elsewhere it is zero.
	Remap   owner
	SELinux bool
	// Snapshotter is true for the containerd image store, which takes a disk quota and ignores it.
	Snapshotter bool
	// UserXattr is true if its overlay mounts mark removed directories with attributes that a user may set.
	UserXattr bool
	// DropsMountLabels is true if a volume that a mount makes does not get the mount's labels.
	DropsMountLabels bool
	// MakesMountSources is true if it makes a directory for a mount whose source is missing, where others refuse.
	MakesMountSources bool
	// NeedsPlainMountSources is true if its archives fail for a container with a read-only mount from a
	// nosuid or nodev file system, which /run/user is.
	NeedsPlainMountSources bool
	// ShortMountOptions is true if it may pass a volume's options one by one, each in 255 bytes at most.
	ShortMountOptions bool
	// ChownsVolumes is true if it changes the owner of each new volume, and so cannot use one that is mounted read-only.
	ChownsVolumes bool
	// DropsHealthchecks is true if only its own API tells an image's HEALTHCHECK, and it keeps nothing of one that is turned off.
	DropsHealthchecks bool
	// OmitsResolver is true if a container with no network gets no /etc/resolv.conf.
	OmitsResolver bool
	// UpdatesCPUQuota is true if an update takes a CPU limit only as a quota and a period.
	UpdatesCPUQuota bool
	// ShowsLastRunsLimits is true if an update of a stopped container does not show until it starts.
	ShowsLastRunsLimits bool
	// ArchivesLackOwners is true if the engine's archives, in both directions, make root the owner of every file.
	ArchivesLackOwners bool
	// IgnoresRuntime is true if every container gets the default runtime, whichever it asks for.
	IgnoresRuntime bool
	// Daemonless is true if containers and past events outlive the process that serves the API.
	Daemonless bool
	// TerseEvents is true if no event tells of a stop or an OOM kill, or names a signal.
	TerseEvents bool
}

// An owner is a user and a group.
type owner struct{ UID, GID int }

// mapsUsers reports whether the ids in a container differ from the host's.
func (f engineFacts) mapsUsers() bool { return f.Rootless || f.Remap != owner{} }

// facts asks the engine once. The answer is dropped when the engine is lost, since it may come back changed.
func (d *Driver) facts(ctx context.Context) (engineFacts, error) {
	if known := d.knownFacts.Load(); known != nil {
		return *known, nil
	}
	return d.freshFacts(ctx)
}

// freshFacts asks the engine again, which can reload some settings while it runs.
func (d *Driver) freshFacts(ctx context.Context) (engineFacts, error) {
	info, err := d.engine.Info(ctx, client.InfoOptions{})
	var version client.ServerVersionResult
	if err == nil {
		version, err = d.engine.ServerVersion(ctx, client.ServerVersionOptions{})
	}
	if err != nil {
		return engineFacts{}, d.failure("ask Docker about itself", proto.CodeEngineUnreachable, err)
	}
	facts := factsOf(info.Info, version.Components)
	d.knownFacts.Store(&facts)
	return facts, nil
}

func factsOf(info system.Info, components []system.ComponentVersion) engineFacts {
	has := func(option string) bool {
		return slices.ContainsFunc(info.SecurityOptions, func(text string) bool { return strings.Split(text, ",")[0] == "name="+option })
	}
	f := engineFacts{
		Product: "Docker " + info.ServerVersion, Info: info, Root: info.DockerRootDir, CgroupVersion: info.CgroupVersion,
		Rootless: has("rootless"), SELinux: has("selinux"),
		Snapshotter: slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}),
		UserXattr:   slices.Contains(info.DriverStatus, [2]string{"userxattr", "true"}),
	}
	if has("userns") {
		// The engine tells the ids only by naming its directory UID.GID.
		_, _ = fmt.Sscanf(path.Base(info.DockerRootDir), "%d.%d", &f.Remap.UID, &f.Remap.GID)
	}
	if slices.ContainsFunc(components, func(c system.ComponentVersion) bool { return c.Name == "Podman Engine" }) {
		f.Product = "Podman " + info.ServerVersion
		f.DropsMountLabels, f.IgnoresRuntime, f.Daemonless, f.TerseEvents = true, true, true, true
		f.ArchivesLackOwners, f.UserXattr = true, f.Rootless
		if info.CgroupVersion == "2" {
			// It looks for these two where cgroup v1 has them. doctor's trial shows whether a CPU limit holds.
			f.Info.CPUCfsQuota, f.Info.SwapLimit = true, true
		}
		four := strings.HasPrefix(info.ServerVersion, "4.")
		f.ChownsVolumes, f.ShowsLastRunsLimits = four, !four
		f.MakesMountSources, f.ShortMountOptions, f.DropsHealthchecks, f.OmitsResolver, f.UpdatesCPUQuota = true, true, true, true, true
	}
	f.NeedsPlainMountSources = f.Rootless && !f.Daemonless
	return f
}
