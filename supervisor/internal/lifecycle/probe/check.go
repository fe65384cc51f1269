package probe

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// A healthCheck runs the sandbox's health command, if it has one.
type healthCheck struct {
	command string
	// awaited is true if a request waits for the first success of a run that began at since.
	awaited bool
	since   time.Time

	results health.Check
	// ranAt is when the latest run ended, and countedAt when the latest that counts toward health did.
	ranAt, countedAt time.Time
}

// interval is shorter than usual while a first success is awaited, so that the wait ends about a quarter late at most.
func (h *healthCheck) interval(usual time.Duration) time.Duration {
	if h.command == "" || !h.awaited || h.results.Passed {
		return usual
	}
	return min(usual, max(h.ranAt.Sub(h.since)/4, minGap))
}

// runIfDue is called between two probes, so that no probe counts the health command as work.
func (h *healthCheck) runIfDue(ctx context.Context, agent *agentconn.Agent, config Config) {
	const maxOutput = 1 << 10
	if h.command == "" || time.Since(h.ranAt) < h.interval(config.Interval) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, config.Timeout+driver.StopGrace)
	defer cancel()
	result, err := agent.Exec(limited, proto.ExecRequest{
		ID: ident.New("health"), Script: h.command, Timeout: proto.MillisOf(config.Timeout), MaxOutput: maxOutput,
	})
	if ctx.Err() != nil {
		return
	}
	// The extra runs of a wait do not make a sandbox degraded any sooner.
	if h.ranAt = time.Now(); err == nil && result.ExitStatus() == 0 || h.ranAt.Sub(h.countedAt) >= config.Interval {
		h.results.Note(result, err)
		h.countedAt = h.ranAt
	}
}

func (h *healthCheck) readiness(answer *proto.AgentHealth) plan.Readiness {
	if h.command == "" {
		return health.Readiness(answer, nil)
	}
	return health.Readiness(answer, &h.results)
}
