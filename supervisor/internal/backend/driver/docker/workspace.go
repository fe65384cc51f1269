package docker

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/internal/workspacedir"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// resolveWorkspace returns the real path, in an image, of the workspace that a spec names.
func (d *Driver) resolveWorkspace(ctx context.Context, spec proto.Spec, image imageInfo) (string, error) {
	dir := spec.Workspace
	if dir == proto.WorkspaceWorkDir {
		// With no WORKDIR, commands start in the default workspace.
		dir = path.Join("/", cmp.Or(image.WorkingDir, proto.Workspace))
		if err := workspacedir.CheckWorkDir(dir); err != nil {
			return "", err
		}
	}
	if dir == "" || dir == proto.Workspace {
		return dir, nil
	}
	resolved, known := d.realPaths.get(image.id, dir)
	if !known {
		var err error
		if resolved, err = d.followLinks(ctx, spec.Name, image.id, dir); err != nil {
			return "", err
		}
		d.realPaths.put(image.id, dir, resolved)
	}
	return resolved, workspacedir.CheckResolved(dir, resolved)
}

// followLinks resolves the links in a path of an image. The engine shows an image's files only through
// a container, so it makes one that never runs.
func (d *Driver) followLinks(ctx context.Context, sandbox, image, dir string) (string, error) {
	d.removeImageReader(ctx, sandbox)
	defer d.removeImageReader(context.WithoutCancel(ctx), sandbox)
	reader, err := d.engine.ContainerCreate(ctx, client.ContainerCreateOptions{
		Name:       d.names.imageReader(sandbox),
		Config:     &container.Config{Image: image, Entrypoint: []string{driver.AgentPath}, WorkingDir: "/", Labels: d.names.labels("")},
		HostConfig: &container.HostConfig{NetworkMode: proto.NetworkNone},
	})
	if err != nil {
		return "", d.failure("read the image", proto.CodeStartFailed, err)
	}
	stat := func(name string) (container.PathStat, error) {
		reply, err := d.engine.ContainerStatPath(ctx, reader.ID, client.ContainerStatPathOptions{Path: name})
		return reply.Stat, err
	}
	resolved := "/"
	for name := range strings.SplitSeq(dir[1:], "/") {
		resolved = path.Join(resolved, name)
		info, err := stat(resolved)
		if err == nil && info.Mode&fs.ModeSymlink != 0 {
			resolved = path.Join("/", info.LinkTarget) // The engine has followed the whole chain.
			info, err = stat(resolved)
		}
		switch {
		case errdefs.IsNotFound(err): // The directory will be made.
		case err != nil:
			return "", d.failure("look at "+resolved+" in the image", proto.CodeStartFailed, err)
		case !info.Mode.IsDir():
			return "", workspacedir.Refusal(dir, resolved+" is a file in the image")
		}
	}
	return resolved, nil
}

// removeImageReader also removes one that a crash left. Usually there is none, so it reports nothing.
func (d *Driver) removeImageReader(ctx context.Context, sandbox string) {
	_, _ = d.engine.ContainerRemove(ctx, d.names.imageReader(sandbox), client.ContainerRemoveOptions{RemoveVolumes: true})
}

// A pathCache holds the real paths of workspaces, so that many sandboxes of one image need one look at it.
type pathCache struct {
	mu    sync.Mutex
	paths map[[2]string]string
}

const maxCachedPaths = 4096

func (c *pathCache) get(imageID, dir string) (resolved string, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resolved, known = c.paths[[2]string{imageID, dir}]
	return resolved, known
}

func (c *pathCache) put(imageID, dir, resolved string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paths == nil || len(c.paths) >= maxCachedPaths {
		c.paths = map[[2]string]string{}
	}
	c.paths[[2]string{imageID, dir}] = resolved
}
