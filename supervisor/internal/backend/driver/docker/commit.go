package docker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Commit implements [driver.Committer]. The engine's own commit merges the container's
// labels, user, entrypoint and environment into the image, and no option removes them. So
// that image is only a draft: it is saved, given its parent's settings, and loaded again.
func (d *Driver) Commit(ctx context.Context, ref driver.Ref, image string) (proto.Image, error) {
	name, err := reference.ParseNormalizedNamed(image)
	if _, pinned := name.(reference.Digested); pinned {
		err = errors.New("a new image has no digest yet")
	}
	if err != nil {
		return proto.Image{}, badImageName(image, err)
	}
	tag := reference.FamiliarString(reference.TagNameOnly(name))

	done, err := d.archives.excludeOrFail(ctx, ref, "commit")
	if err != nil {
		return proto.Image{}, err
	}
	defer done()
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return proto.Image{}, err
	}
	parent, err := d.engine.ImageInspect(ctx, raw.Image)
	if err != nil {
		return proto.Image{}, d.failure("inspect the sandbox's image", proto.CodeInternal, err)
	}
	// The engine pauses the container meanwhile, so the files are of one moment.
	draft, err := d.engine.ContainerCommit(ctx, ref.ID, client.ContainerCommitOptions{})
	if err != nil {
		return proto.Image{}, d.failure("commit the container", proto.CodeInternal, err)
	}
	defer d.engine.ImageRemove(context.WithoutCancel(ctx), draft.ID, client.ImageRemoveOptions{}) //nolint:errcheck // The draft has no name, so a prune removes it.

	if err := d.reload(ctx, draft.ID, imageRewriter{tag: tag, settings: parent.Config}); err != nil {
		return proto.Image{}, d.failure("make the image "+tag, proto.CodeInternal, err)
	}
	made, err := d.engine.ImageInspect(ctx, tag)
	var warnings []string
	if parent.Config != nil && len(parent.Config.Volumes) > 0 {
		volumes := strings.Join(slices.Sorted(maps.Keys(parent.Config.Volumes)), ", ")
		warnings = append(warnings, "the image lacks what was written to "+volumes+", which its parent declares with VOLUME")
	}
	return proto.Image{ID: made.ID, Ref: tag, Warnings: warnings}, d.failure("inspect the image "+tag, proto.CodeInternal, err)
}

func (d *Driver) reload(ctx context.Context, id string, r imageRewriter) error {
	saved, err := d.engine.ImageSave(ctx, []string{id})
	if err != nil {
		return err
	}
	defer saved.Close()
	rewritten, sink := io.Pipe()
	defer rewritten.Close()
	go func() { sink.CloseWithError(r.rewrite(sink, saved)) }()

	reply, err := d.engine.ImageLoad(ctx, rewritten, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer reply.Close()
	for messages := json.NewDecoder(reply); messages.More(); {
		var message jsonstream.Message
		if err := messages.Decode(&message); err != nil {
			return err
		}
		if message.Error != nil {
			return message.Error
		}
	}
	return nil
}
