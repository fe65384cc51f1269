package docker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var _ driver.Snapshotter = (*Driver)(nil)

const (
	// labelSnapshot holds a [driver.Snapshot] as JSON. Its name is in a second tag, since a label cannot be removed.
	labelSnapshot = "bulkhead.snapshot"
	// maxLayers is how many layers an image may have for a snapshot to add to them. Docker allows 125,
	// and the rest is left for the images that users commit or build on a snapshot.
	maxLayers = 100
	// diskMargin is what a snapshot leaves free, so that it never takes the last of the disk from running sandboxes.
	diskMargin    = 64 << 20
	freeSpaceHint = "free some space, for example by removing snapshots or sandboxes, and try again"
)

func nameTag(s driver.Snapshot) string { return driver.SnapshotImage(s.ID) + "." + s.Name }

// TakeSnapshot implements [driver.Snapshotter]. The engine commits the container's own files, and its volumes become one more layer.
func (d *Driver) TakeSnapshot(ctx context.Context, ref driver.Ref, s driver.Snapshot) (int64, error) {
	done, err := d.archives.excludeOrFail(ctx, ref, "take a snapshot of")
	if err != nil {
		return 0, err
	}
	defer done()
	_, _ = d.restoreMounts(ctx, ref) // A look at its files may work all the same, and says why if not.
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return 0, err
	}
	draft, err := d.newDraft(ctx, raw)
	if err != nil {
		return 0, err
	}
	defer draft.discard(ctx)
	final := finalImage{tags: []string{driver.SnapshotImage(s.ID)}, createdBy: "bulkhead snapshot"}
	if final.top, err = d.capture(ctx, ref, raw, draft); final.top != nil {
		defer final.top.file.Close()
	}
	if err != nil {
		return 0, err
	}
	if s.Size = draft.size(); final.top != nil {
		s.Size += final.top.content
	}
	if s.Name != "" {
		final.tags = append(final.tags, nameTag(s))
	}
	s.Name, s.Source = "", driver.ParseLabel(s.Source.Spec.Name, s.Source.Label())
	label, _ := json.Marshal(s) // Plain data always encodes.
	final.labels = map[string]string{driver.LabelNamespace: d.names.namespace, labelSnapshot: string(label)}
	return s.Size, draft.publish(ctx, final)
}

// capture gives the draft its files, and returns the layer of the container's volumes if it has any. It does all
// that it can before it pauses the container. The caller closes a layer that comes with an error too.
func (d *Driver) capture(ctx context.Context, ref driver.Ref, raw container.InspectResponse, draft *draft) (*layerFile, error) {
	facts, err := d.facts(ctx)
	if err != nil {
		return nil, err
	}
	volumes, err := d.keptVolumes(ctx, raw, facts)
	if err != nil {
		return nil, err
	}
	takeOwn, shared := draft.commit, int64(0)
	flatten := len(draft.parent.RootFS.Layers) >= maxLayers
	if flatten {
		takeOwn, shared = draft.flatten, draft.parent.Size
	}
	limit, err := d.checkRoom(ctx, ref, volumes, facts.Root, shared)
	switch {
	case err != nil:
		return nil, err
	case len(volumes) == 0 && !flatten:
		return nil, draft.commit(ctx)
	case len(volumes) == 0:
		return nil, d.whilePaused(ctx, raw, takeOwn)
	}
	layer, err := newLayerFile(d.stateDir, limit)
	if err != nil {
		return layer, d.imageFailure("make a file for the workspace", err)
	}
	// Only root may read any volume, and must then see the owners that containers see.
	direct := os.Geteuid() == 0 && !facts.mapsUsers()
	var archives []io.Reader
	for _, v := range volumes {
		archive, err := d.saveVolume(ctx, ref, raw, v, direct)
		if err != nil {
			return layer, err
		}
		defer archive.Close() // Each is open until the container runs again.
		archives = append(archives, archive)
	}
	return layer, d.whilePaused(ctx, raw, takeOwn, func(context.Context) error {
		err := layer.fill(volumes, archives)
		if _, named := errors.AsType[*proto.Error](err); named {
			return err
		}
		return d.imageFailure("save the workspace", err)
	})
}

// whilePaused runs jobs side by side, with no process of the container running.
func (d *Driver) whilePaused(ctx context.Context, raw container.InspectResponse, jobs ...func(context.Context) error) (err error) {
	ref := driver.Ref{ID: raw.ID}
	if raw.State.Running && !raw.State.Paused {
		defer func() {
			// If this fails, the sandbox's loop finds a paused container, and unpauses it.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			_, _ = d.engine.ContainerUnpause(ctx, raw.ID, client.ContainerUnpauseOptions{})
		}()
		_, err := d.engine.ContainerPause(ctx, raw.ID, client.ContainerPauseOptions{})
		if err := d.unlessAlready(ctx, ref, "pause", err, func(c container.InspectResponse) bool { return c.State.Paused || !c.State.Running }); err != nil {
			return err
		}
	}
	// One job's failure does not cancel another, since the engine would finish a commit and leave its draft.
	var group errgroup.Group
	for _, job := range jobs {
		group.Go(func() error { return job(ctx) })
	}
	return group.Wait()
}

// checkRoom refuses a snapshot that the disk has no room for, and returns how many bytes its volumes may hold.
// extra is what it writes beside the container's changes. The engine unpacks a loaded layer from a copy
// of its own, so each byte of a volume is on its disk twice for a moment, and once in the state directory.
func (d *Driver) checkRoom(ctx context.Context, ref driver.Ref, kept []keptVolume, root string, extra int64) (limit int64, err error) {
	reply, err := d.engine.ContainerInspect(ctx, ref.ID, client.ContainerInspectOptions{Size: true})
	if err != nil {
		return 0, d.failure("measure the container", proto.CodeInternal, err)
	}
	var own, volumes int64
	if size := reply.Container.SizeRw; size != nil {
		own = max(*size, 0)
	}
	for _, v := range kept {
		size, _ := treeSize(ctx, v.Source) // The limit holds a volume that this process may not read.
		volumes += size
	}
	type disk struct {
		dir            string
		fixed, perByte int64
	}
	disks := []disk{{root, own + extra, 2}, {d.stateDir, 0, 1}}
	var engine, state unix.Stat_t
	if unix.Stat(root, &engine) == nil && unix.Stat(d.stateDir, &state) == nil && engine.Dev == state.Dev {
		disks = []disk{{root, own + extra, 3}}
	}
	limit = math.MaxInt64
	for _, disk := range disks {
		var fs unix.Statfs_t
		if unix.Statfs(disk.dir, &fs) != nil {
			continue // A supervisor in a container does not see the engine's directory.
		}
		free, needed := int64(fs.Bavail)*fs.Bsize, disk.fixed+disk.perByte*volumes
		if needed+diskMargin > free {
			return 0, proto.CodeDiskFull.Errorf("cannot take a snapshot of %s: it needs %s on the disk of %s, which has %s free",
				ref.Sandbox, human.Size(needed+diskMargin), disk.dir, human.Size(free)).WithHint(freeSpaceHint)
		}
		limit = min(limit, max(free-disk.fixed-diskMargin, 0)/disk.perByte)
	}
	return limit, nil
}

// Snapshots implements [driver.Snapshotter]. A label alone makes no snapshot, since an image that is built on one has it too.
func (d *Driver) Snapshots(ctx context.Context) (snapshots []driver.Snapshot, err error) {
	listed, err := d.engine.ImageList(ctx, client.ImageListOptions{Filters: d.names.filter("")})
	if err != nil {
		return nil, d.failure("list images", proto.CodeEngineUnreachable, err)
	}
	for _, summary := range listed.Items {
		if !d.names.selects("", summary.Labels) {
			continue
		}
		d.sweepDraft(ctx, summary)
		tags := shortTags(summary.RepoTags)
		var s driver.Snapshot
		if json.Unmarshal([]byte(summary.Labels[labelSnapshot]), &s) != nil || !slices.Contains(tags, driver.SnapshotImage(s.ID)) {
			continue
		}
		for _, tag := range tags {
			if name, ok := strings.CutPrefix(tag, driver.SnapshotImage(s.ID)+"."); ok {
				s.Name = name
			}
		}
		snapshots = append(snapshots, s)
	}
	return snapshots, nil
}

// shortTags drops the registry that some engines put before a name that has none.
func shortTags(tags []string) (short []string) {
	for _, tag := range tags {
		short = append(short, strings.TrimPrefix(strings.TrimPrefix(tag, "docker.io/library/"), "localhost/"))
	}
	return short
}

// UnnameSnapshot implements [driver.Snapshotter].
func (d *Driver) UnnameSnapshot(ctx context.Context, s driver.Snapshot) error {
	if s.Name == "" {
		return nil
	}
	return d.untag(ctx, nameTag(s))
}

// RemoveSnapshot implements [driver.Snapshotter]. The engine removes an image with its last tag.
func (d *Driver) RemoveSnapshot(ctx context.Context, s driver.Snapshot) error {
	if err := d.UnnameSnapshot(ctx, s); err != nil {
		return err
	}
	return d.untag(ctx, driver.SnapshotImage(s.ID))
}

func (d *Driver) untag(ctx context.Context, tag string) error {
	_, err := d.engine.ImageRemove(ctx, tag, client.ImageRemoveOptions{})
	switch {
	case errdefs.IsNotFound(err):
		return nil
	case errdefs.IsConflict(err):
		return d.failure("remove the image "+tag, proto.CodeBusy, err)
	}
	return d.failure("remove the image "+tag, proto.CodeInternal, err)
}

// RemoveGeneration implements [driver.Snapshotter].
func (d *Driver) RemoveGeneration(ctx context.Context, sandbox, generation string) error {
	return d.removeVolume(ctx, d.names.volume(sandbox, generation))
}

// checkSnapshot stands in for the pull of a snapshot's image, which no registry has.
func (d *Driver) checkSnapshot(ctx context.Context, id string) error {
	found, err := d.HasImage(ctx, driver.SnapshotImage(id))
	if err == nil && !found {
		return driver.SnapshotMissing(id)
	}
	return err
}
