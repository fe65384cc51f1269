package docker

import (
	"context"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// fillsFromSnapshot reports whether the engine is about to copy a snapshot's workspace into a new volume.
func (d *Driver) fillsFromSnapshot(ctx context.Context, s driver.Settings) bool {
	if _, ok := driver.SnapshotOfImage(s.Spec.Image); !ok || s.Spec.Storage == proto.StorageEphemeral {
		return false
	}
	_, err := d.engine.VolumeInspect(ctx, d.names.volume(s.Spec.Name, s.Generation), client.VolumeInspectOptions{})
	return errdefs.IsNotFound(err)
}

// restoreDirectoryTimes gives the directories in a new container's volumes the times that they have in its image.
// The engine's copy leaves them with the time of the copy. Only a supervisor that may open the engine's
// files can mend that, and a wrong time is no reason to fail a create, so it reports nothing.
func (d *Driver) restoreDirectoryTimes(ctx context.Context, id string) {
	raw, err := d.inspect(ctx, id)
	if err != nil || raw.GraphDriver == nil {
		return
	}
	var layers []*os.Root
	for dir := range strings.SplitSeq(raw.GraphDriver.Data["LowerDir"], ":") {
		layer, err := os.OpenRoot(dir)
		if err != nil {
			return
		}
		defer layer.Close() // All are needed until the end.
		layers = append(layers, layer)
	}
	for _, point := range raw.Mounts {
		if point.Type == mount.TypeVolume && point.Destination != driver.LogDir {
			copyDirectoryTimes(ctx, layers, point.Destination, point.Source)
		}
	}
}

// copyDirectoryTimes takes each time from the first of the layers that has the directory.
func copyDirectoryTimes(ctx context.Context, layers []*os.Root, dir, volumeDir string) {
	volume, err := os.OpenRoot(volumeDir)
	if err != nil {
		return
	}
	defer volume.Close()
	_ = fs.WalkDir(volume.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		for i := 0; err == nil && entry.IsDir() && i < len(layers); i++ {
			if info, err := layers[i].Lstat(path.Join(dir[1:], name)); err == nil {
				_ = volume.Chtimes(name, time.Time{}, info.ModTime())
				break
			}
		}
		return ctx.Err()
	})
}
