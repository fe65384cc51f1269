package docker

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An ownContainer is the container that the supervisor itself runs in, if it does.
type ownContainer struct {
	id     string
	mounts atomic.Pointer[ownMounts]
}

// containerFiles matches the source of /etc/hostname, which Docker and Podman keep under the container's id.
var containerFiles = regexp.MustCompile(`containers/([0-9a-f]{64})/(?:userdata/)?hostname /etc/hostname `)

func findOwnContainer() *ownContainer {
	table, _ := os.ReadFile("/proc/self/mountinfo") // Without it, paths are taken to be the engine's too.
	if match := containerFiles.FindSubmatch(table); match != nil {
		return &ownContainer{id: string(match[1])}
	}
	return &ownContainer{}
}

// ownMounts turn the supervisor's paths into the engine's, and back. On the engine's host there are none, and the two are the same.
type ownMounts []container.MountPoint

// ownMounts asks the engine once.
func (d *Driver) ownMounts(ctx context.Context) (ownMounts, error) {
	if d.self.id == "" {
		return nil, nil
	}
	if known := d.self.mounts.Load(); known != nil {
		return *known, nil
	}
	reply, err := d.engine.ContainerInspect(ctx, d.self.id, client.ContainerInspectOptions{})
	if err != nil && !errdefs.IsNotFound(err) { // The container may be another engine's, with ours inside it.
		return nil, err
	}
	mounts := slices.DeleteFunc(ownMounts(reply.Container.Mounts), func(m container.MountPoint) bool { return m.Source == "" })
	d.self.mounts.Store(&mounts)
	return mounts, nil
}

// createWithAgent creates a container that mounts the agent, and perhaps a link, by the supervisor's own paths.
func (d *Driver) createWithAgent(ctx context.Context, options client.ContainerCreateOptions) (client.ContainerCreateResult, error) {
	own, err := d.ownMounts(ctx)
	if err != nil {
		return client.ContainerCreateResult{}, err
	}
	host := *options.HostConfig
	host.SecurityOpt, host.Mounts = slices.Concat(host.SecurityOpt, d.security), slices.Clone(host.Mounts)
	for i, m := range host.Mounts {
		if m.Source == d.agent.copy || d.links.holds(m.Source) {
			host.Mounts[i].Source = own.forEngine(m.Source)
		}
	}
	options.HostConfig = &host
	return d.engine.ContainerCreate(ctx, options)
}

func (m ownMounts) forEngine(path string) string {
	return m.translate(path, func(p container.MountPoint) (string, string) { return p.Destination, p.Source })
}

func (m ownMounts) fromEngine(path string) string {
	return m.translate(path, func(p container.MountPoint) (string, string) { return p.Source, p.Destination })
}

// translate goes by the deepest mount that holds the path.
func (m ownMounts) translate(path string, ends func(container.MountPoint) (from, to string)) string {
	translated, deepest := path, 0
	for _, point := range m {
		from, to := ends(point)
		if rest, err := filepath.Rel(from, path); err == nil && filepath.IsLocal(rest) && len(from) > deepest {
			translated, deepest = filepath.Join(to, rest), len(from)
		}
	}
	return translated
}

// localize gives a sandbox's agent and link the paths by which the supervisor reaches them.
func (m ownMounts) localize(points []container.MountPoint) {
	for i, point := range points {
		if point.Destination == driver.AgentPath || point.Destination == linkDir || point.Destination == resolvConf {
			points[i].Source = m.fromEngine(point.Source)
		}
	}
}

// unseen is the error for a file of the supervisor's that the engine could not mount.
func unseen(path string) error {
	return proto.CodeStartFailed.Errorf("cannot create the container: Docker does not see %s", path).
		WithHint("if the engine is in a VM, as with Docker Desktop or Colima, run the supervisor in a container of it, " +
			"with the state and run directories in a volume: see \"In a container\" in operations.md")
}
