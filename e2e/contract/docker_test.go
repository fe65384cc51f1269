// Package contract runs the drivers' contract suite on Docker. It is apart from the other
// scenarios because it links the drivers, and sets DOCKER_HOST for its own process.
package contract

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/drivertest"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestDocker(t *testing.T) {
	engine := harness.SharedEngine(t)
	t.Setenv("DOCKER_HOST", engine.Raw.Address)
	drivertest.Docker(t, drivertest.Setup{
		Namespace: harness.Name("contract"), Image: engine.Image(t, harness.Busybox), SilentStops: engine.IsPodman(t),
		Kill: func(t *testing.T, _, container string) { engine.Docker(t, "kill", container) },
	}, harness.Program(t, rig.Agent), harness.Dir(t))
}
