package probe

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// idleProbes is how many intervals may pass between two probes of a sandbox in which nothing runs.
	idleProbes = 12
	// idleCPU is the processor time that an idle agent may use by itself, to finish an answer or to collect garbage.
	idleCPU = 5 * time.Millisecond
	// idleSlots is the number of moments in an interval at which idle sandboxes are checked.
	// They share those moments, because waking the supervisor costs more than a check does.
	idleSlots = 10
)

// An idleWatch takes the place of probes while a sandbox is idle. Asking the kernel costs
// a small part of what waking the agent does, and an agent that has not run has no news.
// The zero value finds nothing idle.
type idleWatch struct {
	meter     driver.IdleMeter
	container *driver.Container
	// used is what the sandbox had used at the latest probe.
	used  time.Duration
	until time.Time
}

// watchIdle is called after a probe that found no work.
func (m *Monitor) watchIdle(r *run) idleWatch {
	meter, ok := m.engine.(driver.IdleMeter)
	if !ok || r.check.command != "" || m.shared.Latest.Get().Degraded != nil {
		return idleWatch{}
	}
	used, ok := meter.CPUUsed(r.container)
	if !ok {
		return idleWatch{}
	}
	return idleWatch{meter, r.container, used, time.Now().Add(idleProbes * m.config.Interval)}
}

// interval shortens usual to end at one of the shared moments.
func (w idleWatch) interval(usual time.Duration) time.Duration {
	if w.meter == nil {
		return usual
	}
	return time.Until(time.Now().Add(usual).Truncate(usual / idleSlots))
}

// stillIdle reports whether a probe would find what the latest one did.
func (w idleWatch) stillIdle() bool {
	if !time.Now().Before(w.until) {
		return false
	}
	used, ok := w.meter.CPUUsed(w.container)
	return ok && used-w.used < idleCPU && w.meter.Runnable(w.container)
}
