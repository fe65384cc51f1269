package rig

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
)

// An Image is a recipe for a container image that needs no registry.
type Image struct {
	base    string
	files   func(*Rig) (tarFile string, err error)
	variant Variant
}

// The base images. Each has only the users root and nobody, if any.
var (
	// Debian has bash, python3 with venv, procps, git, curl, less, make and vi.
	Debian = Image{base: "debian", files: func(r *Rig) (string, error) { return r.debianFiles(pythonPackages, "python:3-"+suite) }}
	// DebianWithoutPython has the same other tools.
	DebianWithoutPython = Image{base: "debian-tools", files: func(r *Rig) (string, error) { return r.debianFiles(toolPackages, "buildpack-deps:"+suite) }}
	// Busybox has sh and its applets, and no libc. It is the quickest to load.
	Busybox = Image{base: "busybox", files: (*Rig).busyboxFiles}
	// Static holds one file, /busybox, which takes an applet's name as its first argument.
	Static = Image{base: "static", files: (*Rig).staticFiles}
)

// A Variant is what a Dockerfile would add to a base image.
type Variant struct {
	User        string            `json:",omitempty"`
	WorkingDir  string            `json:",omitempty"`
	Env         []string          `json:",omitempty"`
	Entrypoint  []string          `json:",omitempty"`
	Cmd         []string          `json:",omitempty"`
	StopSignal  string            `json:",omitempty"`
	Labels      map[string]string `json:",omitempty"`
	Healthcheck *Healthcheck      `json:",omitempty"`
	// Files maps a path to its content. Scripts and programs are made executable.
	Files map[string]string `json:"-"`
	// Run is shell text that root runs in the base image, as a RUN line would. It needs a Docker engine, once.
	Run string `json:"-"`
}

// A Healthcheck is an image's HEALTHCHECK.
type Healthcheck struct{ Test []string }

// With returns the base image changed by v.
func (i Image) With(v Variant) Image {
	i.variant = v
	return i
}

// An Archive is an image whose layers and settings have been built.
type Archive struct {
	// Ref is the image's name. It changes with the recipe.
	Ref string

	base   string
	added  []byte
	config Variant
}

// Archive makes the image's parts, or finds them in the cache.
func (r *Rig) Archive(image Image) (*Archive, error) {
	base, err := image.files(r)
	if err != nil {
		return nil, err
	}
	if image.variant.Run != "" {
		if base, err = r.filesAfterRun(image, base); err != nil {
			return nil, err
		}
	}
	a := &Archive{base: base, config: image.variant}
	if !slices.ContainsFunc(a.config.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }) {
		a.config.Env = append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, a.config.Env...)
	}
	var entries []entry
	for _, path := range slices.Sorted(maps.Keys(image.variant.Files)) {
		entries = append(entries, file(strings.TrimPrefix(path, "/"), image.variant.Files[path]))
	}
	if a.added, err = pack(entries); err != nil {
		return nil, err
	}
	config, err := json.Marshal(a.config)
	a.Ref = "localhost/bulkhead-test/" + image.base + ":" + digest(filepath.Base(base)+string(config)+string(a.added))
	return a, err
}

// filesAfterRun returns a tar file of the base image's files, as the variant's Run leaves them.
func (r *Rig) filesAfterRun(image Image, base string) (string, error) {
	v := image.variant
	return r.Cached(image.base, filepath.Base(base)+v.WorkingDir+v.Run, func(path string) error {
		ctx, container := context.Background(), r.Name("run")
		engine, err := r.Engine()
		if err != nil {
			return err
		}
		ref, err := engine.Load(ctx, image.With(Variant{}))
		if err != nil {
			return err
		}
		if _, err := Output(engine.Command(ctx, "run", "--name", container, "--network", "none", "--workdir", cmp.Or(v.WorkingDir, "/"), ref, "sh", "-ec", v.Run)); err != nil {
			return err
		}
		_, err = Output(engine.Command(ctx, "export", "--output", path, container))
		return err
	})
}

// Write writes the image as docker save would, for docker load or ctr images import.
func (a *Archive) Write(w io.Writer) error {
	base, err := os.Open(a.base)
	if err != nil {
		return err
	}
	defer base.Close()
	info, err := base.Stat()
	if err != nil {
		return err
	}
	archive, baseSum := tar.NewWriter(w), sha256.New()
	if err := archive.WriteHeader(&tar.Header{Name: "base.tar", Mode: 0o644, Size: info.Size()}); err != nil {
		return err
	}
	if _, err := io.Copy(io.MultiWriter(archive, baseSum), base); err != nil {
		return err
	}
	variant, err := json.Marshal(a.config)
	if err != nil {
		return err
	}
	return writeEntries(archive, []entry{
		file("added.tar", string(a.added)),
		file("config.json", fmt.Sprintf(`{"os":"linux","architecture":%q,"created":"2025-01-01T00:00:00Z","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x","sha256:%x"]}}`,
			runtime.GOARCH, variant, baseSum.Sum(nil), sha256.Sum256(a.added))),
		file("manifest.json", fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q],"Layers":["base.tar","added.tar"]}]`, a.Ref)),
	})
}

// Load makes sure that the engine has the image, and returns its name. The image
// stays, for later runs.
func (e *Engine) Load(ctx context.Context, image Image) (string, error) {
	archive, err := e.rig.Archive(image)
	if err != nil {
		return "", err
	}
	// Variants share their base layer, so only one is loaded at a time.
	lockDir := e.rig.cache
	if e.Private {
		lockDir = e.rig.Dir
	}
	unlock, err := lock(filepath.Join(lockDir, "load-"+digest(e.Address+image.base)))
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := e.API.ImageInspect(ctx, archive.Ref); !errdefs.IsNotFound(err) {
		return archive.Ref, err
	}
	read, write := io.Pipe()
	defer read.Close()
	go func() { write.CloseWithError(archive.Write(write)) }()
	load := e.Command(ctx, "load", "--quiet")
	load.Stdin = read
	_, err = Output(load)
	return archive.Ref, err
}

type entry struct {
	tar.Header
	content string
}

func directory(name string, mode int64) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}}
}

func file(name, content string) entry {
	e := entry{Header: tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}, content: content}
	if strings.HasPrefix(content, "#!") || strings.HasPrefix(content, "\x7fELF") {
		e.Mode = 0o755
	}
	return e
}

func pack(entries []entry) ([]byte, error) {
	var packed bytes.Buffer
	err := writeEntries(tar.NewWriter(&packed), entries)
	return packed.Bytes(), err
}

func writeEntries(archive *tar.Writer, entries []entry) error {
	for _, e := range entries {
		err := archive.WriteHeader(&e.Header)
		if _, written := io.WriteString(archive, e.content); err != nil || written != nil {
			return errors.Join(err, written)
		}
	}
	return archive.Close()
}
