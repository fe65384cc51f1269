package drivertest

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

func TestFake(t *testing.T) {
	for name, options := range map[string]fake.Options{"containers": {}, "pods": {Pods: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := fake.New(options)
			t.Cleanup(engine.Close)
			run(t, engine.Connect(fake.NewProcess()), Setup{Image: fake.Image, Kill: func(_ *testing.T, sandbox, _ string) { engine.Kill(sandbox) }})
		})
	}
}
