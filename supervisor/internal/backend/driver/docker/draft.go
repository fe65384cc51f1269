package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// labelDraft holds a draft's key.
	labelDraft = "bulkhead.draft"
	// cleanupTimeout bounds a call that undoes something, and that must be made even if its caller has given up.
	cleanupTimeout = time.Minute
)

// A draft is a nameless image of a container's own files. The engine's commit merges the container's
// labels, user, entrypoint and environment into an image, and no option removes them. So a draft only
// lends its layers to the image that is published, and is then removed.
type draft struct {
	d         *Driver
	key       string
	container string
	// parent is the container's image.
	parent image.InspectResponse
	// image is zero until the files have been taken.
	image image.InspectResponse
	// flat is true if it shares no layer with its parent.
	flat bool
}

// newDraft returns a draft with no files yet. It must be discarded.
func (d *Driver) newDraft(ctx context.Context, raw container.InspectResponse) (*draft, error) {
	parent, err := d.describeImage(ctx, raw.Image)
	if err != nil {
		return nil, d.failure("inspect the sandbox's image", proto.CodeInternal, err)
	}
	f := &draft{d: d, key: rand.Text(), container: raw.ID, parent: parent}
	d.drafts.Store(f.key, nil)
	return f, nil
}

// commit adds the container's changes to its image's layers. The engine pauses a running container meanwhile.
func (f *draft) commit(ctx context.Context) error {
	made, err := f.d.engine.ContainerCommit(ctx, f.container, client.ContainerCommitOptions{Config: &container.Config{Labels: map[string]string{labelDraft: f.key, driver.LabelNamespace: f.d.names.namespace}}})
	if err != nil {
		return f.d.imageFailure("commit the container", err)
	}
	return f.inspect(ctx, made.ID)
}

// flatten puts all of the container's files in one layer. The container must be paused or stopped.
func (f *draft) flatten(ctx context.Context) error {
	files, err := f.d.engine.ContainerExport(ctx, f.container, client.ContainerExportOptions{})
	if err != nil {
		return f.d.imageFailure("export the container", err)
	}
	defer files.Close()
	labels := "LABEL " + labelDraft + "=" + f.key + " " + driver.LabelNamespace + "=" + f.d.names.namespace
	reply, err := f.d.engine.ImageImport(ctx, client.ImageImportSource{Source: files, SourceName: "-"}, "", client.ImageImportOptions{Changes: []string{labels}})
	var id string
	if err == nil {
		id, err = lastStatus(reply)
	}
	if err != nil {
		return f.d.imageFailure("join the image's layers", err)
	}
	f.flat = true
	return f.inspect(ctx, id)
}

func (f *draft) inspect(ctx context.Context, id string) error {
	reply, err := f.d.engine.ImageInspect(ctx, id)
	f.image = reply.InspectResponse
	return f.d.failure("inspect the new image", proto.CodeInternal, err)
}

// size counts the bytes that the draft does not share with its parent.
func (f *draft) size() int64 {
	if f.flat {
		return f.image.Size
	}
	return max(f.image.Size-f.parent.Size, 0)
}

// discard leaves a draft that it cannot remove to the next sweep.
func (f *draft) discard(ctx context.Context) {
	defer f.d.drafts.Delete(f.key)
	if f.image.ID != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_, _ = f.d.engine.ImageRemove(ctx, f.image.ID, client.ImageRemoveOptions{})
	}
}

// sweepDraft removes an image if it is a draft that nobody is working on.
func (d *Driver) sweepDraft(ctx context.Context, summary image.Summary) {
	key := summary.Labels[labelDraft]
	named := len(summary.RepoTags) > 0 && summary.RepoTags[0] != "<none>:<none>"
	if _, open := d.drafts.Load(key); key != "" && !open && !named {
		_, _ = d.engine.ImageRemove(ctx, summary.ID, client.ImageRemoveOptions{}) // The next sweep tries again.
	}
}

// lastStatus reads and closes a stream of the engine's progress messages.
func lastStatus(reply io.ReadCloser) (status string, err error) {
	defer reply.Close()
	for messages := json.NewDecoder(reply); ; {
		var message jsonstream.Message
		switch err := messages.Decode(&message); {
		case err == io.EOF:
			return status, nil
		case err != nil:
			return "", err
		case message.Error != nil:
			return "", message.Error
		}
		status = message.Status
	}
}
