package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	imagespec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/api/types/image"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An imageInfo is an image's id and the settings that its Dockerfile gave it.
type imageInfo struct {
	id string
	// digest is NAME@DIGEST, or empty for an image that no registry is known to have.
	digest string
	imagespec.DockerOCIImageConfig
}

func (d *Driver) inspectImage(ctx context.Context, name string) (imageInfo, error) {
	reply, err := d.describeImage(ctx, name)
	switch {
	case errdefs.IsNotFound(err):
		return imageInfo{}, proto.CodeImageNotFound.Errorf("cannot find the image %s on this host", name).
			WithHint("see what is here: docker images")
	case err != nil:
		return imageInfo{}, d.failure(fmt.Sprintf("inspect the image %s", name), proto.CodeStartFailed, err)
	}
	image := imageInfo{id: reply.ID, digest: digestOf(name, reply.RepoDigests)}
	if reply.Config != nil {
		image.DockerOCIImageConfig = *reply.Config
	}
	if slices.Equal(image.Entrypoint, []string{""}) {
		image.Entrypoint = nil // This is how a Dockerfile removes the entrypoint of its base.
	}
	return image, nil
}

// describeImage is the engine's description of an image, with its HEALTHCHECK. Its error is the engine's.
func (d *Driver) describeImage(ctx context.Context, name string) (image.InspectResponse, error) {
	reply, err := d.engine.ImageInspect(ctx, name)
	if err != nil || reply.Config == nil {
		return reply.InspectResponse, err
	}
	facts, err := d.facts(ctx)
	if err != nil || !facts.DropsHealthchecks {
		return reply.InspectResponse, err
	}
	var own struct{ Healthcheck *imagespec.HealthcheckConfig }
	text, err := d.getAnew(ctx, "/v4.0.0/libpod/images/"+strings.TrimPrefix(reply.ID, "sha256:")+"/json")
	if err == nil {
		err = json.Unmarshal(text, &own)
	}
	reply.Config.Healthcheck = own.Healthcheck
	return reply.InspectResponse, err
}

// digestOf prefers the repository that the image was asked for by.
func digestOf(name string, digests []string) string {
	if named, err := reference.ParseNormalizedNamed(name); err == nil {
		for _, digest := range digests {
			if strings.HasPrefix(digest, reference.FamiliarName(named)+"@") {
				return digest
			}
		}
	}
	return cmp.Or(digests...)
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
