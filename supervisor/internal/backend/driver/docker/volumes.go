package docker

import (
	"cmp"
	"context"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// listVolumes returns the volumes of one sandbox, or of all if the name is empty.
func (d *Driver) listVolumes(ctx context.Context, sandbox string) ([]volume.Volume, error) {
	listed, err := d.engine.VolumeList(ctx, client.VolumeListOptions{Filters: d.names.filter(sandbox)})
	if err != nil {
		return nil, d.failure("list volumes", proto.CodeEngineUnreachable, err)
	}
	return slices.DeleteFunc(listed.Items, func(v volume.Volume) bool { return !d.names.selects(sandbox, v.Labels) }), nil
}

// makeVolumes makes a new container's volumes, on an engine that would make them without their labels and options.
// One that has no name gets the name given, and the caller must remove it with the container.
func (d *Driver) makeVolumes(ctx context.Context, sandbox string, mounts []mount.Mount, name string) error {
	for i := range mounts {
		m := &mounts[i]
		if m.Type != mount.TypeVolume || m.VolumeOptions.Labels == nil {
			continue
		}
		m.Source = cmp.Or(m.Source, name)
		if err := d.makeVolume(ctx, sandbox, m.Source, m.VolumeOptions); err != nil {
			return err
		}
	}
	return nil
}

// makeVolume takes a volume that exists only if it is the sandbox's own.
func (d *Driver) makeVolume(ctx context.Context, sandbox, name string, wanted *mount.VolumeOptions) error {
	found, err := d.engine.VolumeInspect(ctx, name, client.VolumeInspectOptions{})
	switch {
	case errdefs.IsNotFound(err):
		options := client.VolumeCreateOptions{Name: name, Labels: wanted.Labels}
		if wanted.DriverConfig != nil {
			options.DriverOpts = wanted.DriverConfig.Options
		}
		if size := options.DriverOpts["size"]; size != "" {
			options.DriverOpts = map[string]string{"o": "size=" + size}
		}
		_, err = d.engine.VolumeCreate(ctx, options)
	case err == nil && !d.names.selects(sandbox, found.Volume.Labels):
		return proto.CodeUnsupported.Errorf("cannot create the container: the volume %s exists and lacks Bulkhead's labels, so it may hold the files of another sandbox", name).
			WithHint("choose another name, or save what you need of it and remove it: docker volume rm %s", name)
	}
	return err
}

func (d *Driver) removeVolume(ctx context.Context, name string) error {
	switch _, err := d.engine.VolumeRemove(ctx, name, client.VolumeRemoveOptions{}); {
	case errdefs.IsNotFound(err):
		return nil
	case errdefs.IsConflict(err):
		return proto.CodeBusy.Errorf("cannot remove the volume %s: another container uses it", name).
			WithHint("remove that one, and the delete goes on by itself: `docker ps --all --filter volume=%s` names it", name)
	default:
		return d.failure("remove the volume "+name, proto.CodeInternal, err)
	}
}
