package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	docker "github.com/moby/moby/client"
)

// WaitLimit is how long anything may take that is quick on an idle machine.
const WaitLimit = 2 * time.Minute

// An Engine is a Docker engine.
type Engine struct {
	// Address is its DOCKER_HOST.
	Address string
	// API is a client for it.
	API *docker.Client
	// Private is set if it ends with the run.
	Private bool

	rig *Rig
}

// Engine returns the engine at DOCKER_HOST or the default socket, or else a private one.
func (r *Rig) Engine() (*Engine, error) { return r.engine() }

func (r *Rig) findEngine() (*Engine, error) {
	engine, err := r.engineAt(cmp.Or(os.Getenv("DOCKER_HOST"), docker.DefaultDockerHost))
	if err != nil {
		return nil, err
	}
	if pingErr := engine.ping(); pingErr != nil {
		if os.Geteuid() != 0 {
			return nil, fmt.Errorf("cannot use the Docker engine at %s: %w\nstart it and join the docker group, set DOCKER_HOST, or run as root to get a private engine", engine.Address, pingErr)
		}
		if err := r.Need("dockerd", "docker.io"); err != nil {
			return nil, err
		}
		// Where systemd runs, installing the package has started the engine.
		if engine.ping() != nil {
			Say("no Docker engine answers at %s: starting a private one", engine.Address)
			if engine, err = r.startEngine(); err != nil {
				return nil, err
			}
		}
	}
	r.cleaner.add(cleanup{Sweep: &sweep{Address: engine.Address, Mark: r.id}})
	return engine, r.Need("docker", "docker-cli")
}

func (r *Rig) engineAt(address string) (*Engine, error) {
	api, err := docker.New(docker.WithTLSClientConfigFromEnv(), docker.WithHost(address))
	if err != nil {
		return nil, fmt.Errorf("cannot use %q as a Docker engine: %w", address, err)
	}
	return &Engine{Address: address, API: api, rig: r}, nil
}

// startEngine starts an engine that leaves the machine's network and firewall alone.
func (r *Rig) startEngine() (*Engine, error) {
	dir, err := r.MakeDir("engine")
	if err != nil {
		return nil, err
	}
	engine, err := r.engineAt("unix://" + filepath.Join(dir, "docker.sock"))
	if err != nil {
		return nil, err
	}
	engine.Private = true
	config := filepath.Join(dir, "daemon.json")
	if err := os.WriteFile(config, []byte("{}"), 0o644); err != nil {
		return nil, err
	}
	group := cgroup(r.Name("bulkhead"))
	r.cleaner.add(cleanup{Cgroup: group})
	cmd := exec.CommandContext(context.Background(), "dockerd", "--config-file", config, "--host", engine.Address,
		"--data-root", filepath.Join(dir, "data"), "--exec-root", filepath.Join(dir, "exec"), "--pidfile", filepath.Join(dir, "pid"),
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", "/"+string(group),
		"--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false")
	daemon, err := r.spawn(cmd, filepath.Join(dir, "dockerd.log"), syscall.SIGTERM)
	if err != nil {
		return nil, err
	}
	return engine, engine.await(daemon)
}

func (e *Engine) await(daemon *Process) error {
	ctx, cancel := context.WithTimeout(context.Background(), WaitLimit)
	defer cancel()
	if err := daemon.Await(ctx, e.ping); err != nil {
		return fmt.Errorf("cannot start a Docker engine: %w", err)
	}
	return nil
}

func (e *Engine) ping() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_, err := e.API.Ping(ctx, docker.PingOptions{})
	return err
}

// Command is Docker's CLI, pointed at e.
func (e *Engine) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.Env = Env("DOCKER_HOST=" + e.Address)
	return cmd
}

// Sweep removes each container, volume, network and image with mark in its name or in a label's value.
func (e *Engine) Sweep(ctx context.Context, mark string) error {
	return sweep{Address: e.Address, Mark: mark}.do(ctx)
}

type sweep struct {
	Address string `json:"address"`
	Mark    string `json:"mark"`
}

func (s sweep) do(ctx context.Context) error {
	api, err := docker.New(docker.WithTLSClientConfigFromEnv(), docker.WithHost(s.Address))
	if err != nil {
		return err
	}
	defer api.Close()
	// The engine may still be at work on a request of a process that has just been killed.
	return Poll(ctx, func() error {
		if err := s.containers(ctx, api); err != nil {
			return err
		}
		return errors.Join(s.volumes(ctx, api), s.networks(ctx, api), s.images(ctx, api))
	})
}

func (s sweep) matches(labels map[string]string, names ...string) bool {
	return slices.ContainsFunc(slices.AppendSeq(names, maps.Values(labels)), func(text string) bool {
		return strings.Contains(text, s.Mark)
	})
}

func removed[T any](_ T, err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func (s sweep) containers(ctx context.Context, api *docker.Client) error {
	list, err := api.ContainerList(ctx, docker.ContainerListOptions{All: true})
	for _, c := range list.Items {
		if s.matches(c.Labels, c.Names...) {
			// A frozen process cannot be killed. For a container that is not paused this fails.
			_, _ = api.ContainerUnpause(ctx, c.ID, docker.ContainerUnpauseOptions{})
			err = errors.Join(err, removed(api.ContainerRemove(ctx, c.ID, docker.ContainerRemoveOptions{Force: true, RemoveVolumes: true})))
		}
	}
	return err
}

func (s sweep) volumes(ctx context.Context, api *docker.Client) error {
	list, err := api.VolumeList(ctx, docker.VolumeListOptions{})
	for _, v := range list.Items {
		if s.matches(v.Labels, v.Name) {
			err = errors.Join(err, removed(api.VolumeRemove(ctx, v.Name, docker.VolumeRemoveOptions{})))
		}
	}
	return err
}

func (s sweep) networks(ctx context.Context, api *docker.Client) error {
	list, err := api.NetworkList(ctx, docker.NetworkListOptions{})
	for _, n := range list.Items {
		if s.matches(n.Labels, n.Name) {
			err = errors.Join(err, removed(api.NetworkRemove(ctx, n.ID, docker.NetworkRemoveOptions{})))
		}
	}
	return err
}

func (s sweep) images(ctx context.Context, api *docker.Client) error {
	list, err := api.ImageList(ctx, docker.ImageListOptions{})
	for _, image := range list.Items {
		// By tag, since an image that is not the run's may have been given one.
		for _, tag := range image.RepoTags {
			if s.matches(image.Labels, tag) {
				err = errors.Join(err, removed(api.ImageRemove(ctx, tag, docker.ImageRemoveOptions{Force: true, PruneChildren: true})))
			}
		}
	}
	return err
}
