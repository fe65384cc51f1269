package docker

import (
	"context"
	"fmt"
	"io"
	"slices"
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
		if layers.add(message) {
			progress("pulling " + image + layers.summary())
		}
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
	if isUnreachable(err) {
		return d.unreachable(err)
	}
	said := engineMessage(err)
	// An error in mid-stream has no type, and neither has a bare status from the containerd store.
	says := func(phrases ...string) bool {
		text := strings.ToLower(strings.ReplaceAll(said, image, ""))
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	failure := proto.CodePullFailed.Errorf("cannot pull %s: %s", image, said)
	switch {
	case says("no matching manifest", "no match for platform", "no image found in"):
		if errdefs.IsNotFound(err) {
			failure.Code = proto.CodeImageNotFound
		}
		return failure.WithHint("use an image that was built for this host's architecture")
	case errdefs.IsNotFound(err) || says("manifest unknown"):
		failure.Code = proto.CodeImageNotFound
		return failure.WithHint("check the name and tag; for a private image, run as the supervisor's user: docker login %s", host)
	case says("toomanyrequests", "too many requests"):
		return failure.WithHint("the registry limits how often this host may pull: wait, use a mirror, or as the supervisor's user: docker login %s", host)
	case errdefs.IsUnauthorized(err) || says("unauthorized", "no basic auth"):
		return failure.WithHint("as the supervisor's user: docker login %s", host)
	case errdefs.IsPermissionDenied(err) || says("forbidden", "denied: "):
		return failure.WithHint("as the supervisor's user, and with an account that may read it: docker login %s", host)
	case says("no space left"):
		return failure.WithHint("make room on the engine's disk: `docker system df` shows what takes it")
	case says("x509:", "http response to https client"):
		return failure.WithHint("put the registry's CA in /etc/docker/certs.d/%s, or list it under insecure-registries in the engine's daemon.json", host)
	case says("verification failed", "unexpected commit digest"):
		return failure.WithHint("the registry, or a proxy before it, serves a damaged layer: push the image again")
	}
	return failure.WithHint("check the name, and that this host can reach %s; the images that are here: docker images", host)
}

// layers sums up a pull's messages, which are each about one layer.
type layers map[string]layer

type layer struct {
	status                  string
	size, fetched, unpacked int64
	// unpackingFor is what the containerd store counts in place of bytes: the seconds so far.
	unpackingFor int64
}

// add reports whether a message says anything new. The containerd store repeats that of a stalled download.
func (all layers) add(message jsonstream.Message) (changed bool) {
	before := all[message.ID]
	l := before
	l.status = message.Status
	switch p := message.Progress; {
	case p == nil:
	case l.status == "Downloading":
		l.size, l.fetched = p.Total, p.Current
	case l.status == "Extracting" && p.Units == "":
		l.size = max(l.size, p.Total)
		l.fetched, l.unpacked = l.size, p.Current
	case l.status == "Extracting":
		l.fetched, l.unpackingFor = l.size, p.Current
	}
	if l.status == "Download complete" {
		l.fetched = l.size
	}
	all[message.ID] = l
	return l != before
}

func (all layers) summary() string {
	var size, fetched, unpacked int64
	for _, l := range all {
		size, fetched, unpacked = size+l.size, fetched+l.fetched, unpacked+l.unpacked
	}
	switch {
	case size == 0:
		return ""
	case fetched < size:
		return fmt.Sprintf(": %s of %s", human.Size(fetched), human.Size(size))
	case unpacked == 0:
		return ": unpacking"
	}
	return fmt.Sprintf(": unpacked %s of %s", human.Size(unpacked), human.Size(size))
}
