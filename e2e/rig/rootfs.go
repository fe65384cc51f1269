package rig

import (
	"archive/tar"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Packages of the Debian file systems.
const (
	toolPackages   = "ca-certificates,curl,git,less,make,procps,vim-tiny"
	pythonPackages = toolPackages + ",python3,python3-venv"
)

// suite is the Debian release of the images.
const suite = "bookworm"

// Bootstrap returns a tar file of a Debian system that is made from Debian's packages.
func (r *Rig) Bootstrap(release, packages string) (string, error) {
	script := filepath.Join(r.Root, "images", "base.sh")
	recipe, err := os.ReadFile(script)
	if err != nil {
		return "", err
	}
	return r.Cached("debian", string(recipe)+release+packages, func(path string) error {
		if err := r.Need("mmdebstrap", "mmdebstrap"); err != nil {
			return fmt.Errorf("%w: %w", errNoBootstrap, err)
		}
		Say("building Debian %s from its packages, once; this takes a minute or two", release)
		scratch, err := r.MakeDir("bootstrap")
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(context.Background(), script, path, release, packages)
		cmd.Env = Env("TMPDIR=" + scratch)
		if os.Geteuid() != 0 {
			// mmdebstrap works as another user, in a user namespace.
			if err := os.Chmod(scratch, 0o777); err != nil {
				return err
			}
		}
		process, err := r.Spawn(cmd, scratch+".log")
		if err == nil && process.ExitCode() != 0 {
			err = errors.New(Tail(process.Log()))
		}
		return err
	})
}

var errNoBootstrap = errors.New("cannot build Debian from its packages")

// debianFiles is Bootstrap, or where mmdebstrap cannot be had, the files of the image named pulled.
func (r *Rig) debianFiles(packages, pulled string) (string, error) {
	path, err := r.Bootstrap(suite, packages)
	if errors.Is(err, errNoBootstrap) {
		return r.pull(pulled, err)
	}
	return path, err
}

// pull returns a tar file of the files of a registry's image.
func (r *Rig) pull(ref string, why error) (string, error) {
	return r.Cached("pulled", ref, func(path string) error {
		Say("%v: pulling %s instead", why, ref)
		engine, err := r.Engine()
		if err != nil {
			return err
		}
		container := r.Name("export")
		if _, err := Output(engine.Command(context.Background(), "create", "--name", container, ref, "true")); err != nil {
			return err
		}
		_, err = Output(engine.Command(context.Background(), "export", "--output", path, container))
		return err
	})
}

// staticBusybox returns the machine's busybox, if it needs no libc.
func (r *Rig) staticBusybox() (path string, content []byte, err error) {
	if err := r.Need("busybox", "busybox-static"); err != nil {
		return "", nil, err
	}
	if path, err = exec.LookPath("busybox"); err != nil {
		return "", nil, err
	}
	program, err := elf.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", nil, fmt.Errorf("cannot use %s, which is not static: install busybox-static", path)
	}
	content, err = os.ReadFile(path)
	return path, content, err
}

func (r *Rig) busyboxFiles() (string, error) {
	busybox, content, err := r.staticBusybox()
	if err != nil {
		return "", err
	}
	applets, err := Output(exec.CommandContext(context.Background(), busybox, "--list"))
	if err != nil {
		return "", err
	}
	entries := []entry{
		directory("bin", 0o755), directory("etc", 0o755), directory("root", 0o700), directory("tmp", 0o1777),
		file("bin/busybox", string(content)),
		file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"),
		file("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			entries = append(entries, entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}})
		}
	}
	return r.cachedLayer("busybox", entries)
}

func (r *Rig) staticFiles() (string, error) {
	_, content, err := r.staticBusybox()
	if err != nil {
		return "", err
	}
	return r.cachedLayer("static", []entry{file("busybox", string(content))})
}

func (r *Rig) cachedLayer(name string, entries []entry) (string, error) {
	layer, err := pack(entries)
	if err != nil {
		return "", err
	}
	return r.Cached(name, string(layer), func(path string) error { return os.WriteFile(path, layer, 0o644) })
}
