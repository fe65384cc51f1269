package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	imagespec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxDocument is above the size of any manifest of an image.
const maxDocument = 4 << 20

// A finalImage is what a draft is published as. Its other settings are those of the draft's parent.
type finalImage struct {
	tags      []string
	labels    map[string]string
	createdBy string
	// top is one more layer, or nil.
	top *layerFile
}

// A manifest lists the files of one image in the archive of `docker save` and `docker load`.
type manifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// publish loads an image that has the draft's layers. With overlay2, Docker does not open the file of a
// layer that it already has, so the archive leaves those out. Other stores, such as containerd's, are sent them all.
func (f *draft) publish(ctx context.Context, final finalImage) error {
	config, err := f.config(ctx, final)
	if err != nil {
		return f.d.failure("read the history of the sandbox's image", proto.CodeInternal, err)
	}
	var saved io.ReadCloser
	if store := f.image.GraphDriver; store == nil || store.Name != "overlay2" {
		if saved, err = f.d.engine.ImageSave(ctx, []string{f.image.ID}); err != nil {
			return f.d.imageFailure("read the new image", err)
		}
		defer saved.Close()
	}
	err = f.d.load(ctx, func(w io.Writer) error { return final.writeArchive(w, config, saved) })
	return f.d.imageFailure("make the image "+final.tags[0], err)
}

func (f *draft) config(ctx context.Context, final finalImage) (imagespec.DockerOCIImage, error) {
	var config imagespec.DockerOCIImage
	now := time.Now().UTC()
	config.Created = &now
	config.Platform = ocispec.Platform{OS: f.parent.Os, Architecture: f.parent.Architecture, Variant: f.parent.Variant}
	if f.parent.Config != nil {
		config.Config = *f.parent.Config
	}
	// The parent may be a snapshot, whose labels say so.
	labels := map[string]string{}
	maps.Copy(labels, config.Config.Labels)
	if labels[labelSnapshot] != "" {
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "bulkhead.") })
	}
	if maps.Copy(labels, final.labels); len(labels)+len(config.Config.Labels) > 0 {
		config.Config.Labels = labels
	}
	config.RootFS.Type = "layers"
	for _, layer := range f.image.RootFS.Layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.Digest(layer))
	}
	if final.top != nil {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, "") // writeArchive computes it.
	}
	added := len(config.RootFS.DiffIDs)
	if !f.flat {
		var err error
		if config.History, err = f.parentHistory(ctx); err != nil {
			return config, err
		}
		added -= len(f.parent.RootFS.Layers)
	}
	for range added {
		config.History = append(config.History, ocispec.History{Created: &now, CreatedBy: final.createdBy})
	}
	return config, nil
}

// parentHistory returns the steps that made the parent. The engine tells only the size of each, so the
// layers of no size are given to the latest steps of no size, which keeps the count of layers right.
func (f *draft) parentHistory(ctx context.Context) ([]ocispec.History, error) {
	reply, err := f.d.engine.ImageHistory(ctx, f.parent.ID)
	sizeless := len(f.parent.RootFS.Layers)
	for _, item := range reply.Items {
		if item.Size > 0 {
			sizeless--
		}
	}
	var history []ocispec.History
	for _, item := range reply.Items {
		step := ocispec.History{Created: new(time.Unix(item.Created, 0).UTC()), CreatedBy: item.CreatedBy, Comment: item.Comment}
		if item.Size == 0 {
			step.EmptyLayer = sizeless <= 0
			sizeless--
		}
		history = append(history, step)
	}
	// An image need not have a step for each layer.
	for range sizeless {
		history = append(history, ocispec.History{Created: new(time.Unix(0, 0).UTC())}) // Podman cannot list a step with no time.
	}
	slices.Reverse(history)
	return history, err
}

func (d *Driver) load(ctx context.Context, write func(io.Writer) error) error {
	archive, sink := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_ = sink.CloseWithError(write(sink))
	}()
	defer func() {
		_ = archive.Close()
		<-written
	}()
	reply, err := d.engine.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err == nil {
		_, err = lastStatus(reply)
	}
	return err
}

// writeArchive takes the draft's layers from saved, which is its `docker save` archive, unless that is nil.
func (final finalImage) writeArchive(w io.Writer, config imagespec.DockerOCIImage, saved io.Reader) (err error) {
	out, m := tar.NewWriter(w), manifest{Config: "config.json", RepoTags: final.tags}
	if saved != nil {
		if m.Layers, err = copyLayers(out, tar.NewReader(saved)); err != nil {
			return err
		}
	}
	for i := len(m.Layers); i < len(config.RootFS.DiffIDs); i++ {
		m.Layers = append(m.Layers, "layer-"+strconv.Itoa(i)+".tar")
	}
	if top := final.top; top != nil {
		// Hashing here keeps that work out of the container's pause, and overlaps it with the engine's.
		last, sum := len(m.Layers)-1, sha256.New()
		if err := addFile(out, m.Layers[last], io.TeeReader(io.NewSectionReader(top.file, 0, top.length), sum), top.length); err != nil {
			return err
		}
		config.RootFS.DiffIDs[last] = digest.NewDigest(digest.SHA256, sum)
	}
	return errors.Join(addJSON(out, m.Config, config), addJSON(out, "manifest.json", []manifest{m}), out.Close())
}

// copyLayers copies all but the JSON files of a saved image, which hold its settings, and returns the names of its layers.
func copyLayers(out *tar.Writer, in *tar.Reader) ([]string, error) {
	var manifests []manifest
	for {
		header, err := in.Next()
		switch {
		case errors.Is(err, io.EOF) && len(manifests) == 1:
			return manifests[0].Layers, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("the engine saved the image with no single manifest")
		case err != nil:
			return nil, err
		}
		var content io.Reader = in
		if header.Size <= maxDocument {
			small, err := io.ReadAll(in)
			if err == nil && header.Name == "manifest.json" {
				err = json.Unmarshal(small, &manifests)
			}
			if err != nil {
				return nil, err
			}
			if json.Valid(small) {
				continue
			}
			content = bytes.NewReader(small)
		}
		if err := out.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := io.Copy(out, content); err != nil {
			return nil, err
		}
	}
}

func addJSON(out *tar.Writer, name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return addFile(out, name, bytes.NewReader(text), int64(len(text)))
}

func addFile(out *tar.Writer, name string, content io.Reader, size int64) error {
	if err := out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.CopyBuffer(out, content, make([]byte, layerBuffer))
	return err
}

// imageFailure is failure for a call that writes an image.
func (d *Driver) imageFailure(doing string, err error) error {
	if err != nil && strings.Contains(err.Error(), "no space left on device") {
		return proto.CodeDiskFull.Errorf("cannot %s: the disk is full", doing).WithHint(freeSpaceHint)
	}
	return d.failure(doing, proto.CodeInternal, err)
}
