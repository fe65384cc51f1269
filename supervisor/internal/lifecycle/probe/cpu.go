package probe

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
)

// starvedTimeout is how long the agent of a sandbox that is known to be starved may take before it is given more CPU.
const starvedTimeout = time.Second

// sampleCPU asks the driver, which needs no answer from the agent.
func (m *Monitor) sampleCPU(r *run) (health.CPUSample, bool) {
	meter, ok := m.engine.(driver.ThrottleMeter)
	if !ok || r.limits.CPUs == 0 {
		return health.CPUSample{}, false
	}
	throttled, ok := meter.Throttled(r.container)
	return health.CPUSample{At: time.Now(), Throttled: throttled}, ok
}

// noteCPU takes the agent's reading of the same counter, which every engine has.
func (r *run) noteCPU(answer *proto.AgentHealth) {
	if use := answer.Resources.CPU; use != nil {
		r.cpu.Note(health.CPUSample{At: time.Now(), Throttled: use.Throttled.Duration()})
	}
}

// watchThrottling returns a function that reports whether the sandbox has mostly been throttled since this call.
func (m *Monitor) watchThrottling(r *run) func() bool {
	before, ok := m.sampleCPU(r)
	return func() bool {
		after, stillOK := m.sampleCPU(r)
		return ok && stillOK && after.MostlyThrottled(before)
	}
}

// throttled reports whether the limit has held the sandbox back since a sample, by enough to delay its end.
func (m *Monitor) throttled(since health.CPUSample) bool {
	const noticeable = 0.1
	if m.run == nil {
		return false
	}
	now, ok := m.sampleCPU(m.run)
	return ok && (since.At.IsZero() && now.Throttled > 0 || now.ThrottledSince(since) >= noticeable)
}
