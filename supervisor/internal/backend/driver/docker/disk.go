package docker

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// measureTimeout bounds the engine's measure of all its volumes.
const measureTimeout = 5 * time.Minute

// DiskUsed implements [driver.DiskMeter].
func (d *Driver) DiskUsed(ctx context.Context, ref driver.Ref) (int64, error) {
	done, err := d.archives.excludeOrFail(ctx, ref, "measure")
	if err != nil {
		return 0, err
	}
	reply, err := d.engine.ContainerInspect(ctx, ref.ID, client.ContainerInspectOptions{Size: true})
	done()
	if err != nil {
		return 0, d.failure("measure the container", proto.CodeInternal, err)
	}
	var used int64
	if size := reply.Container.SizeRw; size != nil {
		used = max(*size, 0)
	}
	for _, m := range reply.Container.Mounts {
		if m.Type != mount.TypeVolume || m.Destination == driver.LogDir {
			continue
		}
		size, err := d.volumeSize(ctx, m)
		if err != nil {
			return 0, err
		}
		used += size
	}
	return used, nil
}

// volumeSize walks the volume if the supervisor may. If not, the engine can only be asked
// to measure every volume that it has.
func (d *Driver) volumeSize(ctx context.Context, m container.MountPoint) (int64, error) {
	if size, err := treeSize(ctx, m.Source); err == nil {
		return size, nil
	}
	usage, err := d.measureVolumes(ctx)
	if err != nil {
		return 0, d.failure("measure the workspace", proto.CodeInternal, err)
	}
	for _, v := range usage.Volumes.Items {
		if v.Name == m.Name && v.UsageData != nil && v.UsageData.Size >= 0 {
			return v.UsageData.Size, nil
		}
	}
	return 0, proto.CodeInternal.Errorf("cannot measure the volume %s: Docker gives no size for it", m.Name)
}

// measureVolumes shares a request that is under way, since older engines refuse a second one.
func (d *Driver) measureVolumes(ctx context.Context) (client.DiskUsageResult, error) {
	shared := d.measuring.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), measureTimeout)
		defer cancel()
		return d.engine.DiskUsage(ctx, client.DiskUsageOptions{Volumes: true, Verbose: true})
	})
	select {
	case result := <-shared:
		usage, _ := result.Val.(client.DiskUsageResult)
		return usage, result.Err
	case <-ctx.Done():
		return client.DiskUsageResult{}, ctx.Err()
	}
}

// treeSize counts the blocks in use below dir, and cannot be led out of it by a link.
func treeSize(ctx context.Context, dir string) (size int64, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	linked := map[uint64]bool{}
	err = fs.WalkDir(root.FS(), ".", func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The sandbox removed the file during the walk.
		}
		if err != nil {
			return err
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && !linked[stat.Ino] {
			size += stat.Blocks * 512
			if stat.Nlink > 1 && !info.IsDir() {
				linked[stat.Ino] = true
			}
		}
		return ctx.Err()
	})
	return size, err
}
