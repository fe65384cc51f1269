// Package drivertest is the contract suite: what every driver must do, as tests. It runs on the
// fake in this package's own tests, on Docker in e2e/contract, and on Kubernetes in e2e/k8s.
//
// It stands outside supervisor/internal only so that e2e may import it. It is no public API, and no program links it.
package drivertest

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/docker"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/kube"
)

// A Setup is what the suite needs of any engine.
type Setup struct {
	// SilentStops is true for an engine that does not report a stop, such as Podman.
	SilentStops bool
	// Namespace is the driver's, and must hold no sandbox.
	Namespace string
	// Image is on the engine, has sh, and runs as root.
	Image string
	// Kill ends a running container without the driver's help.
	Kill func(t *testing.T, sandbox, containerID string)
}

// Docker runs the suite on the engine at DOCKER_HOST. The driver keeps its own files in dir.
func Docker(t *testing.T, setup Setup, agentBinary, dir string) {
	d, err := docker.New(docker.Options{Namespace: setup.Namespace, AgentBinary: agentBinary, StateDir: dir, RunDir: filepath.Join(dir, "run")})
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	run(t, d, setup)
}

// Kubernetes runs the suite on the cluster that a kubeconfig file names.
func Kubernetes(t *testing.T, setup Setup, kubeconfig, agentImage string) {
	d, err := kube.New(kube.Options{Namespace: setup.Namespace, Kubeconfig: kubeconfig, AgentImage: agentImage})
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	run(t, d, setup)
}

func run(t *testing.T, d driver.Driver, setup Setup) {
	s := &suite{Driver: d, Setup: setup, changed: map[string]bool{}}
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { d.Watch(ctx, s.noteChange) })
	t.Cleanup(func() {
		stop()
		watching.Wait()
	})
	s.awaitChange(t, "")

	t.Run("a container's life", s.life)
	t.Run("parking", s.parking)
	t.Run("a container that is gone", s.gone)
	t.Run("an end from outside", s.killed)
	t.Run("what a stop keeps", s.storage)
	t.Run("archives", s.archives)
	t.Run("the agent", s.agent)
	if puller, ok := d.(driver.Puller); ok {
		t.Run("images", func(t *testing.T) { s.images(t, puller) })
	}
	if pauser, ok := d.(driver.Pauser); ok {
		t.Run("pausing", func(t *testing.T) { s.pausing(t, pauser) })
	}
	if meter, ok := d.(driver.IdleMeter); ok {
		t.Run("idleness", func(t *testing.T) { s.idleness(t, meter) })
	}
	if meter, ok := d.(driver.DiskMeter); ok {
		t.Run("disk use", func(t *testing.T) { s.diskUse(t, meter) })
	}
	if updater, ok := d.(driver.Updater); ok {
		t.Run("updating", func(t *testing.T) { s.updating(t, updater) })
	}
	if snapshotter, ok := d.(driver.Snapshotter); ok {
		t.Run("snapshots", func(t *testing.T) { s.snapshots(t, snapshotter) })
	}
	if left := must(d.List(t.Context()))(t); len(left) > 0 {
		t.Errorf("the suite left %v", left)
	}
}
