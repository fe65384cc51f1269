package docker

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Validate implements [driver.Engine].
func (*Driver) Validate(spec proto.Spec) ([]string, error) {
	if _, err := reference.ParseAnyReference(spec.Image); err != nil {
		return nil, badImageName(spec.Image, err)
	}
	if spec.Network == "host" {
		return []string{"on the host's network, the sandbox can reach all that listens on the host's loopback"}, driver.CheckPaths(spec)
	}
	return nil, driver.CheckPaths(spec)
}

func badImageName(image string, err error) error {
	return proto.CodeInvalidRequest.Errorf("cannot use %.200q as an image: %w", image, err).
		WithHint("name it as REPOSITORY[:TAG], in lower case")
}

// Create implements [driver.Engine].
func (d *Driver) Create(ctx context.Context, s driver.Settings) (driver.Ref, error) {
	ref := driver.Ref{Sandbox: s.Spec.Name}
	if err := d.agent.install(d.agent.copy); err != nil {
		return ref, err
	}
	runtime, err := d.runtimeFor(ctx, s.Spec.Runtime)
	if err != nil {
		return ref, err
	}
	facts, err := d.facts(ctx)
	if err != nil {
		return ref, err
	}
	image, err := d.inspectImage(ctx, s.Spec.Image)
	if err != nil {
		return ref, err
	}
	if s.Spec.Workspace, err = d.resolveWorkspace(ctx, s.Spec, image); err != nil {
		return ref, err
	}
	if err := driver.CheckPaths(s.Spec); err != nil {
		return ref, err
	}
	// A supervisor in a container does not see the host's paths.
	if facts.MakesMountSources && d.self.id == "" {
		if err := checkMountSources(s.Spec.Mounts); err != nil {
			return ref, err
		}
	}
	link := d.links.newDir(ref.Sandbox, facts)
	if err := makeLinkDir(link); err != nil {
		return ref, err
	}
	logVolume := d.names.newLogVolume(ref.Sandbox)
	create := func(quota bool) (client.ContainerCreateResult, error) {
		config, host := d.names.containerConfig(s, image), d.names.hostConfig(s, d.agent.copy, link, quota)
		runtime.apply(config, host, s.Spec.Limits)
		if facts.DropsHealthchecks {
			keepHealthCommand(config, s.Spec.HealthCommand)
		}
		if facts.OmitsResolver && s.Spec.HasRules() {
			if err := mountResolver(host, link); err != nil {
				return client.ContainerCreateResult{}, err
			}
		}
		if facts.DropsMountLabels {
			if err := d.makeVolumes(ctx, ref.Sandbox, host.Mounts, logVolume); err != nil {
				return client.ContainerCreateResult{}, err
			}
		}
		return d.createWithAgent(ctx, client.ContainerCreateOptions{Name: d.names.container(ref.Sandbox), Config: config, HostConfig: host})
	}
	fromSnapshot := d.fillsFromSnapshot(ctx, s)
	// No call says whether an engine has quotas, so the first sandbox that wants one finds out.
	quota := s.Spec.Limits.Disk > 0 && !facts.Snapshotter && !d.noQuota.Load()
	created, err := create(quota)
	if quota && refusesQuota(err) {
		// The word can also come from a path or a name, so only a create that works without the quota is proof.
		if created, err = create(false); err == nil {
			d.noQuota.Store(true)
		}
	}
	if err == nil && fromSnapshot {
		d.restoreDirectoryTimes(ctx, created.ID)
	}
	ref.ID = created.ID
	return ref, d.createFailure(ref.Sandbox, err)
}

func checkMountSources(mounts []proto.Mount) error {
	for _, m := range mounts {
		if _, err := os.Stat(m.Source); errors.Is(err, fs.ErrNotExist) {
			return proto.CodeInvalidRequest.Errorf("cannot mount %s: the host has no such path", m.Source).WithHint("mend that setting and try again")
		}
	}
	return nil
}

func refusesQuota(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "storage-opt") || strings.Contains(strings.ToLower(err.Error()), "quota"))
}

func (d *Driver) createFailure(sandbox string, err error) error {
	switch {
	case errors.Is(err, proto.CodeUnsupported):
		return err
	case errdefs.IsConflict(err), err != nil && strings.Contains(err.Error(), "is already in use"):
		name := d.names.container(sandbox)
		return proto.CodeSandboxExists.Errorf("cannot create the container: the name %s is taken", name).
			WithHint("choose another name, or see whose it is: docker inspect %s", name)
	case errdefs.IsInvalidArgument(err) && strings.Contains(err.Error(), "/bulkhead-agent"):
		return unseen(d.agent.copy)
	case errdefs.IsInvalidArgument(err) && strings.Contains(err.Error(), d.links.root):
		return unseen(d.links.root)
	case errdefs.IsInvalidArgument(err), err != nil && strings.Contains(err.Error(), "network not found"):
		return proto.CodeInvalidRequest.Errorf("cannot create the container: %s", engineMessage(err)).
			WithHint("mend that setting and try again")
	}
	return d.failure("create the container", proto.CodeStartFailed, err)
}
