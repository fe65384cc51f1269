package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/containerd/errdefs"
	imagespec "github.com/moby/docker-image-spec/specs-go/v1"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An imageInfo is an image's id and the settings that its Dockerfile gave it.
type imageInfo struct {
	id string
	imagespec.DockerOCIImageConfig
}

func (d *Driver) inspectImage(ctx context.Context, name string) (imageInfo, error) {
	reply, err := d.engine.ImageInspect(ctx, name)
	switch {
	case errdefs.IsNotFound(err):
		return imageInfo{}, proto.CodeImageNotFound.Errorf("cannot find the image %s on this host", name).
			WithHint("see what is here: docker images")
	case err != nil:
		return imageInfo{}, d.failure(fmt.Sprintf("inspect the image %s", name), proto.CodeStartFailed, err)
	case reply.Config == nil:
		return imageInfo{id: reply.ID}, nil
	}
	image := imageInfo{reply.ID, *reply.Config}
	if slices.Equal(image.Entrypoint, []string{""}) {
		image.Entrypoint = nil // This is how a Dockerfile removes the entrypoint of its base.
	}
	return image, nil
}

// HasImage implements [driver.Puller].
func (d *Driver) HasImage(ctx context.Context, image string) (bool, error) {
	_, err := d.inspectImage(ctx, image)
	if errors.Is(err, proto.CodeImageNotFound) {
		return false, nil
	}
	return err == nil, err
}

// command is what `docker run IMAGE ARGS...` would run: arguments replace the CMD, and never the ENTRYPOINT.
func (i imageInfo) command(args []string) []string {
	if len(args) == 0 {
		args = i.Cmd
	}
	return slices.Concat(i.Entrypoint, args)
}

// healthCommand returns the image's HEALTHCHECK as shell text.
func (i imageInfo) healthCommand() string {
	if i.Healthcheck == nil || len(i.Healthcheck.Test) < 2 {
		return ""
	}
	switch kind, words := i.Healthcheck.Test[0], i.Healthcheck.Test[1:]; {
	case kind == "CMD":
		return human.Quote(words...)
	case kind == "CMD-SHELL" && len(i.Shell) > 0:
		return human.Quote(slices.Concat(i.Shell, words)...)
	case kind == "CMD-SHELL":
		return words[0]
	}
	return ""
}
