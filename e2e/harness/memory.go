package harness

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/footprint"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

// WithinMemory runs scenario on a private supervisor, and fails if that supervisor's resident
// memory ever passed limit. The race detector takes several times the program's own memory, so
// under make e2e-race the scenario runs twice: to find races, and on the usual build to measure it.
func WithinMemory(t *testing.T, limit int64, options Options, scenario func(*testing.T, *Supervisor)) {
	t.Helper()
	if run.DetectsRaces() {
		t.Run("with the race detector", func(t *testing.T) { scenario(t, StartSupervisor(t, options)) })
		Program(t, rig.Agent)
		options.Program = Program(t, rig.PlainSupervisor)
	}
	sup := StartSupervisor(t, options)
	scenario(t, sup)
	peak := Must(footprint.Of(sup.Process.PID()))(t).PeakResident
	t.Logf("the supervisor grew to %d MiB", peak>>20)
	if peak > limit {
		t.Errorf("the supervisor may take %d MiB at most", limit>>20)
	}
}
