package probe

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// minGap is the least time between two probes, however often one is asked for.
const minGap = 200 * time.Millisecond

func (m *Monitor) probeUntilStopped(ctx context.Context, r *run) {
	var previous time.Time
	for {
		answer, began := m.awaitAnswer(ctx, r)
		if answer == nil {
			return
		}
		active := m.publishAnswer(r, answer, began, previous)
		previous = began
		if wasOver := r.disk.usage.Over(); r.disk.measure(ctx, answer, active) && r.disk.usage.Over() {
			m.publishHealth(r, answer) // The caller of a cancelled command must find the status that explains it.
			if why := r.disk.cancelWriters(ctx, m.config.Timeout, wasOver); why != nil {
				m.shared.Latest.Update(func(result *Result) { result.Disk.Overrun = why })
				m.listener.Wake()
			}
		}
		r.check.runIfDue(ctx, r.agent, m.config)
		if ctx.Err() != nil {
			return
		}
		m.publishHealth(r, answer)
		m.listener.Probed(m.id, answer, r.disk.usage.Used)
		var idle idleWatch
		if !active {
			idle = m.watchIdle(r)
		}
		if !m.sleep(ctx, r.disk.interval(r.check.interval(m.config.Interval), active), idle) {
			return
		}
	}
}

// sleep waits until the next probe is due or asked for, and reports whether that was before ctx ended.
func (m *Monitor) sleep(ctx context.Context, interval time.Duration, idle idleWatch) bool {
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(idle.interval(interval)):
			if !idle.stillIdle() || m.shared.Activity.usedSince(began) {
				return true
			}
		case <-m.shared.Now:
			return wait.Sleep(ctx, min(interval, minGap)-time.Since(began))
		}
	}
}

// awaitAnswer probes until the agent answers, or returns nil when ctx ends. Each retry may last
// until the agent's state would next get worse, so an agent that is only slow is never taken for dead.
func (m *Monitor) awaitAnswer(ctx context.Context, r *run) (_ *proto.AgentHealth, began time.Time) {
	unresponsive := time.Duration(m.config.FailureThreshold) * m.config.Timeout
	hung := unresponsive + m.config.UnresponsiveGrace
	var silence time.Duration
	for retry, first := 10*time.Millisecond, true; ; retry, first = min(2*retry, time.Second, m.config.Timeout), false {
		limit := m.config.Timeout
		if !first && silence < unresponsive {
			limit = max(limit, unresponsive-silence)
		} else if !first {
			limit = max(limit, hung-silence)
		}
		began = time.Now()
		stopWatching := m.watchStarvation(ctx, r)
		answer, err := probe(ctx, r.agent, limit)
		starved := stopWatching()
		if err == nil {
			return answer, began
		}
		if first && r.agent.Boot != "" {
			m.listener.Reobserve() // The container may have ended, or been paused.
		}
		if !wait.Sleep(ctx, retry) {
			return nil, began
		}
		// The cap keeps time in which the supervisor itself was frozen from counting against the agent.
		silence += min(time.Since(began), limit+retry)
		switch {
		case errors.Is(err, proto.CodeEngineUnreachable), errors.Is(err, proto.CodeBusy):
			silence = 0 // The agent could not be asked, or it is alive and has no connection to spare.
		case errors.Is(err, driver.ErrStaleLink):
			m.publishSilence(plan.Unreachable, err)
		case errors.Is(err, driver.ErrLinkRefused):
			m.shared.Latest.Update(func(r *Result) { r.linkRefused = proto.ErrorOf(err) })
			m.publishSilence(plan.Unreachable, err)
		case starved:
			silence = 0 // A restart would lose the work, and the same work would starve it again.
		case silence >= hung:
			m.publishSilence(plan.Hung, err)
		case silence >= unresponsive:
			m.publishSilence(plan.Unresponsive, err)
		}
	}
}

func probe(ctx context.Context, agent *agentconn.Agent, limit time.Duration) (*proto.AgentHealth, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answer, err := agent.Health(ctx)
	if err != nil {
		return nil, err
	}
	if agent.Boot != "" && answer.Boot != agent.Boot {
		return nil, proto.CodeBadAgentReply.Errorf("the agent of another run answered")
	}
	health.Trim(answer)
	return answer, nil
}

func (m *Monitor) publishSilence(state plan.AgentState, err error) {
	if m.shared.Latest.Get().State != state {
		m.shared.Latest.Update(func(r *Result) { r.State = state })
		m.log.Warn("the agent does not answer", "error", err)
		m.listener.Reobserve()
	}
}

// publishAnswer admits calls, and reports whether anything has run since the previous probe.
func (m *Monitor) publishAnswer(r *run, answer *proto.AgentHealth, began, previous time.Time) (active bool) {
	if r.agent.Boot == "" {
		r.agent.Boot = answer.Boot
		m.listener.AgentUp(r.agent)
	}
	r.noteCPU(answer, m.shared.Latest.Get())
	before, degraded := m.shared.Latest.Get(), health.Degraded(answer, &r.check.results, &r.disk.usage, &r.cpu)
	active = m.shared.Activity.probed(health.Working(answer), previous) || health.Writing(before.Answer, answer)
	m.shared.Latest.Update(func(result *Result) {
		result.State, result.Agent, result.Calls = plan.Answering, r.agent, r.calls
		result.linkRefused = nil
		result.Answer, result.ProbedAt, result.Degraded = answer, began, degraded
		result.Readiness, result.cpuWindow, result.starvedAt = r.check.readiness(answer), r.cpu.Window, time.Time{}
		result.Disk.Unwatched = r.disk.limit() > 0 && !active
	})
	if m.wakeOnAnswer.Swap(false) || before.State != plan.Answering || differs(before, m.shared.Latest.Get()) {
		m.listener.Wake()
	}
	return active
}

// differs reports whether the health of two results differs in a way that the loop acts on.
func differs(a, b Result) bool {
	return plan.CodeOf(a.Degraded) != plan.CodeOf(b.Degraded) || a.Readiness.State != b.Readiness.State
}

// publishHealth adds what the disk measurement and the health command have found since the answer.
func (m *Monitor) publishHealth(r *run, answer *proto.AgentHealth) {
	usage := &r.disk.usage
	before, degraded := m.shared.Latest.Get(), health.Degraded(answer, &r.check.results, usage, &r.cpu)
	readiness := r.check.readiness(answer)
	m.shared.Latest.Update(func(result *Result) {
		result.Degraded, result.Readiness = degraded, readiness
		result.Disk.Used, result.Disk.Over, result.Disk.MeasuredAt = usage.Used, usage.Over(), usage.MeasuredAt
	})
	if differs(before, m.shared.Latest.Get()) {
		m.listener.Wake()
	}
}
