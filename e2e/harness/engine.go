package harness

import (
	"context"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	docker "github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// An Engine is direct access to Docker, which no supervisor is told of.
type Engine struct {
	// Raw has the engine's address and an API client.
	Raw *rig.Engine
}

// SharedEngine is the run's engine. Other tests are using it, so it is never stopped.
func SharedEngine(t testing.TB) *Engine {
	t.Helper()
	return &Engine{Must(run.Engine())(t)}
}

// Image loads an image, and returns its name.
func (e *Engine) Image(t testing.TB, image Image) string {
	t.Helper()
	// No deadline: on a new machine this waits for the image to be built.
	return Must(e.Raw.Load(context.WithoutCancel(t.Context()), image))(t)
}

// Docker runs Docker's CLI, which must succeed, and returns its trimmed stdout.
// Give what it makes a [Name].
func (e *Engine) Docker(t testing.TB, args ...string) string {
	t.Helper()
	return strings.TrimSpace(e.TryDocker(t, args...).OK(t))
}

// TryDocker runs Docker's CLI, which may fail.
func (e *Engine) TryDocker(t testing.TB, args ...string) Output {
	t.Helper()
	return Run(t, e.Raw.Command(Context(t), args...))
}

// IsPodman is for the few scenarios that look at what only Docker does.
func (e *Engine) IsPodman(t testing.TB) bool {
	t.Helper()
	return strings.Contains(e.Docker(t, "version"), "Podman Engine")
}

// Inspect describes a container.
func (e *Engine) Inspect(t testing.TB, name string) container.InspectResponse {
	t.Helper()
	return Must(e.Raw.API.ContainerInspect(Context(t), name, docker.ContainerInspectOptions{}))(t).Container
}

// sweepAfter removes, when the test ends, all that has mark in its name or a label.
func (e *Engine) sweepAfter(t testing.TB, mark string) {
	t.Cleanup(func() {
		if err := e.Raw.Sweep(Context(t), mark); err != nil {
			t.Errorf("cannot clean up %s: %v", mark, err)
		}
	})
}
