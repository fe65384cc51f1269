package sandbox

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/probe"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const (
	// connectTimeout is how long a call waits for a sandbox that is starting.
	connectTimeout = 10 * time.Second
	// minExplainTimeout is how long a broken call waits for the engine to show the cause, unless a probe may take longer.
	minExplainTimeout = 5 * time.Second
)

// A Call is one use of an agent. Until it is closed, the sandbox is not idle.
type Call struct {
	Agent *agentconn.Agent

	sandbox        *handle
	ctx            context.Context
	cancel         func()
	end            func(used bool)
	explainTimeout time.Duration
}

// Connect begins a call. It waits briefly for a sandbox that is starting, and otherwise fails at
// once with the sandbox's state and hint.
func (m *Manager) Connect(ctx context.Context, ref string) (*Call, error) {
	h, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	probed, admitted := h.admit()
	if !admitted {
		if probed, err = h.awaitAdmission(ctx); err != nil {
			return nil, err
		}
	}
	end := h.probes.Activity.BeginCall()
	if probed.Disk.Unwatched {
		h.probes.Now.Raise() // The call may be about to write.
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(probed.Calls, func() { cancel(context.Cause(probed.Calls)) })
	return &Call{Agent: probed.Agent, sandbox: h, ctx: ctx, end: end, explainTimeout: max(minExplainTimeout, m.config.ProbeTimeout), cancel: func() {
		stop()
		cancel(nil)
	}}, nil
}

// admit reports whether the sandbox takes calls. It reads the probes before the view, so that
// the agent of a new run is never admitted by the view of the run before.
func (h *handle) admit() (probe.Result, bool) {
	probed := h.probes.Latest.Get()
	v := h.view.Get()
	up := v.status.State == proto.StateRunning ||
		v.status.State == proto.StateUnknown && probed.State == plan.Answering && v.record.TakesCallsWithoutEngine()
	return probed, up && probed.Agent != nil && probed.State < plan.Unresponsive
}

// awaitAdmission asks the engine again before it refuses a call, because the container may have just been started or unpaused.
func (h *handle) awaitAdmission(ctx context.Context) (probed probe.Result, _ error) {
	if whoCauses(h.view.Get().status.Code()) != "" {
		h.freshView(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var admitted bool
	h.changes.Until(limited, func() bool {
		probed, admitted = h.admit()
		return admitted || !h.view.Get().answersSoon()
	})
	switch {
	case admitted:
		return probed, nil
	case ctx.Err() != nil:
		return probed, context.Cause(ctx)
	}
	return probed, h.view.Get().status.Refusal("reach", h.Name)
}

// answersSoon reports whether a call should wait for the sandbox rather than be refused.
func (v *view) answersSoon() bool {
	switch v.status.State {
	case proto.StateRunning:
		return v.status.Reason == nil
	case proto.StatePending:
		return v.status.Code() == proto.ReasonStarting || v.status.Code() == proto.ReasonQueued
	case proto.StateCrashed:
		restarted := v.facts.Primary != nil && v.facts.Primary.State == driver.Running
		return restarted || v.record.Spec.Recover != proto.RecoverManual && time.Until(v.record.RetryAt) < connectTimeout/2
	default:
		return v.observed == 0 && !v.record.IsDeleted()
	}
}

// Context ends with the one given to Connect, or when the sandbox ends or is paused during the call.
func (c *Call) Context() context.Context { return c.ctx }

// Explain turns a broken connection into its cause, for which it waits briefly. The code is
// sandbox_paused, sandbox_not_running, sandbox_missing, engine_unreachable or else agent_unreachable.
func (c *Call) Explain(err error) error {
	h := c.sandbox
	if c.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(c.ctx, c.explainTimeout)
		defer cancel()
		asked, wanted := time.Now(), h.reobserve()
		h.probes.Now.Raise()
		// An agent that still answers has only dropped this connection.
		h.changes.Until(ctx, func() bool {
			probed, v := h.probes.Latest.Get(), h.view.Get()
			return probed.Agent == c.Agent && probed.ProbedAt.After(asked) || v.facts.Err != nil && v.observed >= wanted
		})
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if status := h.view.Get().status; status.State == proto.StateUnknown {
		return status.Refusal("finish the call to", h.Name)
	}
	return hint.With(proto.CodeAgentUnreachable.Errorf("lost the connection to the agent of %s: %w", h.Name, err),
		proto.Step{Action: proto.ActionDiagnose, Sandbox: h.Name})
}

// Passive keeps a call that only reads the sandbox's state from counting as activity.
func (c *Call) Passive() { c.end(false) }

// Urgent says that after a time the call only waits for the agent to end processes. If it is
// still open soon after that and the sandbox is throttled, its CPU limit is raised for a while.
func (c *Call) Urgent(after time.Duration) {
	const usualTime, maxRelief = 500 * time.Millisecond, 15 * time.Second
	h := c.sandbox
	if h.view.Get().record.Spec.Limits.CPUs == 0 {
		return
	}
	go func() {
		if !wait.Sleep(c.ctx, after+usualTime) {
			return
		}
		h.probes.UrgentCalls.Add(1)
		defer h.probes.UrgentCalls.Add(-1)
		h.inbox.Wake()
		wait.Sleep(c.ctx, maxRelief)
	}()
}

// Close ends the call.
func (c *Call) Close() {
	c.cancel()
	c.end(true)
}

// ProbeNow asks for a probe at once. It does not wait.
func (m *Manager) ProbeNow(id string) {
	if h := m.sandboxes.get(id); h != nil {
		h.probes.Now.Raise()
	}
}
