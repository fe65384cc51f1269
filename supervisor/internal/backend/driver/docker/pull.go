package docker

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Pull implements [driver.Puller]. It uses the Docker credentials of the supervisor's user.
func (d *Driver) Pull(ctx context.Context, image string, progress func(string)) error {
	if id, ok := driver.SnapshotOfImage(image); ok {
		return d.checkSnapshot(ctx, id)
	}
	name, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return badImageName(image, err)
	}
	host := reference.Domain(name)
	credentials, err := credentialsFor(host)
	if err != nil {
		return proto.CodePullFailed.Errorf("cannot read the Docker credentials for %s: %w", host, err).
			WithHint("as the supervisor's user: docker login %s", host)
	}
	reply, err := d.engine.ImagePull(ctx, image, client.ImagePullOptions{RegistryAuth: credentials})
	if err != nil {
		return d.pullFailure(image, host, err)
	}
	defer reply.Close()
	layers := layers{}
	for message, err := range reply.JSONMessages(ctx) {
		if err == nil && message.Error != nil {
			err = message.Error
		}
		if err != nil {
			return d.pullFailure(image, host, err)
		}
		progress("pulling " + image + layers.add(message))
	}
	return nil
}

// credentialsFor reads the file anew each time, so that a `docker login` counts at once.
func credentialsFor(host string) (string, error) {
	if host == "docker.io" {
		host = "https://index.docker.io/v1/" // `docker login` stores Docker Hub's credentials under this key.
	}
	found, err := config.LoadDefaultConfigFile(io.Discard).GetAuthConfig(host)
	if err != nil {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{
		Username:      found.Username,
		Password:      found.Password,
		ServerAddress: host,
		IdentityToken: found.IdentityToken,
		RegistryToken: found.RegistryToken,
	})
}

func (d *Driver) pullFailure(image, host string, err error) error {
	said := engineMessage(err)
	switch {
	case isUnreachable(err):
		return d.unreachable(err)
	case errdefs.IsNotFound(err) || strings.Contains(said, "manifest unknown"): // An error in mid-stream has no type.
		return proto.CodeImageNotFound.Errorf("cannot pull %s: %s", image, said).
			WithHint("check the name and tag; for a private image, run as the supervisor's user: docker login %s", host)
	case errdefs.IsUnauthorized(err) || errdefs.IsPermissionDenied(err) || strings.Contains(said, "unauthorized") || strings.Contains(said, "no basic auth"):
		return proto.CodePullFailed.Errorf("cannot pull %s: %s", image, said).
			WithHint("as the supervisor's user: docker login %s", host)
	}
	return proto.CodePullFailed.Errorf("cannot pull %s: %s", image, said).
		WithHint("check the name, and that this host can reach %s; the images that are here: docker images", host)
}

// layers sums up a pull's messages, which are each about one layer.
type layers map[string]layer

type layer struct{ size, fetched, unpacked int64 }

func (all layers) add(message jsonstream.Message) string {
	l := all[message.ID]
	switch {
	case message.Status == "Downloading" && message.Progress != nil:
		l.size, l.fetched = message.Progress.Total, message.Progress.Current
	case message.Status == "Extracting" && message.Progress != nil:
		l.size = max(l.size, message.Progress.Total)
		l.fetched, l.unpacked = l.size, message.Progress.Current
	}
	all[message.ID] = l

	var sum layer
	for _, l := range all {
		sum = layer{sum.size + l.size, sum.fetched + l.fetched, sum.unpacked + l.unpacked}
	}
	switch {
	case sum.size == 0:
		return ""
	case sum.fetched < sum.size:
		return fmt.Sprintf(": %s of %s", human.Size(sum.fetched), human.Size(sum.size))
	}
	return fmt.Sprintf(": unpacked %s of %s", human.Size(sum.unpacked), human.Size(sum.size))
}
