package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// TrialImage imports an image with one empty file. The agent needs nothing of it.
func (d *Driver) TrialImage(ctx context.Context) (image string, remove func(context.Context) error, err error) {
	image = "localhost/bulkhead-doctor:" + d.names.namespace
	remove = func(ctx context.Context) error {
		_, err := d.engine.ImageRemove(ctx, image, client.ImageRemoveOptions{PruneChildren: true})
		return d.failure("remove the image "+image, proto.CodeInternal, err)
	}
	if found, err := d.HasImage(ctx, image); found || err != nil {
		return image, remove, err
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	if err := errors.Join(files.WriteHeader(&tar.Header{Name: d.names.namespace, Mode: 0o644}), files.Close()); err != nil {
		return "", nil, err
	}
	reply, err := d.engine.ImageImport(ctx, client.ImageImportSource{Source: &layer, SourceName: "-"}, image, client.ImageImportOptions{})
	if err == nil {
		defer reply.Close()
		_, err = io.Copy(io.Discard, reply)
	}
	return image, remove, d.failure("import an empty image", proto.CodeStartFailed, err)
}
