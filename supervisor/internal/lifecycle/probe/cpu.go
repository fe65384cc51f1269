package probe

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// starvedAfter is how long a probe of a throttled sandbox may take before its agent counts as starved.
const starvedAfter = 2 * time.Second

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
func (r *run) noteCPU(answer *proto.AgentHealth, before Result) {
	use := answer.Resources.CPU
	if use == nil {
		return
	}
	sample := health.CPUSample{At: time.Now(), Throttled: use.Throttled.Duration()}
	if r.cpu.Limit > 0 && use.Limit > r.cpu.Limit*1.1 {
		// The supervisor has lifted the limit, so this sample says nothing about life under it.
		r.cpu.Restart(sample, plan.CodeOf(before.Degraded) == proto.ReasonCPUStarved)
		return
	}
	r.cpu.Note(sample)
}

// watchStarvation runs beside one probe, and publishes each period of it in which the sandbox was
// mostly throttled. stop ends it, and reports whether there was such a period.
func (m *Monitor) watchStarvation(ctx context.Context, r *run) (stop func() (starved bool)) {
	before, ok := m.sampleCPU(r)
	if !ok {
		return func() bool { return false }
	}
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan bool)
	go func() {
		var starved bool
		// The period ends before a probe's time limit does, however short that is set.
		for wait.Sleep(ctx, min(starvedAfter, m.config.Timeout*3/4)) {
			after, ok := m.sampleCPU(r)
			if ok && after.MostlyThrottled(before) {
				starved = true
				m.shared.Latest.Update(func(latest *Result) {
					latest.State, latest.Degraded, latest.starvedAt = min(latest.State, plan.Answering), r.cpu.Starved(), after.At
				})
				m.listener.Wake()
			}
			before = after
		}
		result <- starved
	}()
	return func() bool {
		cancel()
		return <-result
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
