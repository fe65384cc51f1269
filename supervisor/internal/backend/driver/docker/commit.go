package docker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Commit implements [driver.Committer].
func (d *Driver) Commit(ctx context.Context, ref driver.Ref, image string) (proto.Image, error) {
	name, err := reference.ParseNormalizedNamed(image)
	if _, pinned := name.(reference.Digested); pinned {
		err = errors.New("a new image has no digest yet")
	}
	if err != nil {
		return proto.Image{}, badImageName(image, err)
	}
	tag := reference.FamiliarString(reference.TagNameOnly(name))
	if _, reserved := driver.SnapshotOfImage(tag); reserved {
		return proto.Image{}, proto.CodeInvalidRequest.Errorf("cannot name an image %s: that repository holds snapshots", tag).WithHint("choose another name")
	}

	done, err := d.archives.excludeOrFail(ctx, ref, "commit")
	if err != nil {
		return proto.Image{}, err
	}
	defer done()
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return proto.Image{}, err
	}
	draft, err := d.newDraft(ctx, raw)
	if err != nil {
		return proto.Image{}, err
	}
	defer draft.discard(ctx)
	if err := draft.commit(ctx); err != nil {
		return proto.Image{}, err
	}
	if err := draft.publish(ctx, finalImage{tags: []string{tag}, createdBy: "bulkhead commit"}); err != nil {
		return proto.Image{}, err
	}
	made, err := d.engine.ImageInspect(ctx, tag)
	var warnings []string
	if parent := draft.parent.Config; parent != nil && len(parent.Volumes) > 0 {
		volumes := strings.Join(slices.Sorted(maps.Keys(parent.Volumes)), ", ")
		warnings = append(warnings, "the image lacks what was written to "+volumes+", which its parent declares with VOLUME")
	}
	return proto.Image{ID: made.ID, Ref: tag, Warnings: warnings}, d.failure("inspect the image "+tag, proto.CodeInternal, err)
}
