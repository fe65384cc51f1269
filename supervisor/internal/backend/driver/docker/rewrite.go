package docker

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	imagespec "github.com/moby/docker-image-spec/specs-go/v1"
)

// maxDocument is above the size of any manifest or image configuration.
const maxDocument = 4 << 20

// An imageRewriter gives the one image of a `docker save` archive a name and other settings.
type imageRewriter struct {
	tag      string
	settings *imagespec.DockerOCIImageConfig
}

type savedManifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// rewrite streams the layers through. The manifest, which names the configuration among
// the other documents, can come last, so those are held until the end.
func (r imageRewriter) rewrite(w io.Writer, saved io.Reader) error {
	out := tar.NewWriter(w)
	documents, err := copyLayers(out, tar.NewReader(saved))
	if err != nil {
		return err
	}
	var manifests []savedManifest
	if err := json.Unmarshal(documents["manifest.json"], &manifests); err != nil || len(manifests) != 1 {
		return errors.New("the engine saved the image with no single manifest")
	}
	var image imagespec.DockerOCIImage
	if err := json.Unmarshal(documents[manifests[0].Config], &image); err != nil {
		return fmt.Errorf("the engine saved the image with a bad configuration: %w", err)
	}
	image.Config = imagespec.DockerOCIImageConfig{}
	if r.settings != nil {
		image.Config = *r.settings
	}
	if n := len(image.History); n > 0 {
		image.History[n-1].CreatedBy = "bulkhead commit" // The engine put the agent's command line here.
	}
	manifests[0].Config, manifests[0].RepoTags = "config.json", []string{r.tag}
	return errors.Join(addJSON(out, "config.json", image), addJSON(out, "manifest.json", manifests), out.Close())
}

// copyLayers returns the JSON files, and copies the rest.
func copyLayers(out *tar.Writer, in *tar.Reader) (map[string][]byte, error) {
	documents := map[string][]byte{}
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		var content io.Reader = in
		if header.Size <= maxDocument {
			small, err := io.ReadAll(in)
			if err != nil {
				return nil, err
			}
			if json.Valid(small) {
				documents[header.Name] = small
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
	if err := out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}); err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}
