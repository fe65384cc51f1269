package sandbox

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

const (
	// connectWait is how long a call waits for a sandbox that is on its way up.
	connectWait = 10 * time.Second
	// recheckWait is how long it waits for a fresh look before it is refused.
	recheckWait = time.Second
	// explainWait is how long a broken call waits for the engine to say why.
	explainWait = 5 * time.Second
)

// A Call is one use of an agent. Until it is closed, the sandbox is not idle.
type Call struct {
	Agent *agentconn.Agent

	box     *box
	ctx     context.Context
	cancel  context.CancelCauseFunc
	unhook  func() bool
	counted bool
}

// Connect begins a call. It waits briefly for a sandbox that is on its way up, and otherwise fails at
// once with the sandbox's state and hint.
func (m *Manager) Connect(ctx context.Context, ref string) (*Call, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	call := &Call{box: b, counted: true}
	var period context.Context
	admit := func() bool {
		state, p := b.view.standing.State, &b.pulse
		if p.link == nil || state != proto.StateRunning && (state != proto.StateUnknown || p.agent != plan.Answering) || p.agent >= plan.Unresponsive {
			return false
		}
		call.Agent, period = p.link, p.period
		b.calls++
		if p.dozing {
			signal(b.probeNow) // it may be about to write
		}
		return true
	}
	b.mu.Lock()
	admitted := admit()
	b.mu.Unlock()
	if !admitted && !b.awaitAdmission(ctx, admit) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, b.snapshot().standing.Refusal("reach", b.Name)
	}
	call.ctx, call.cancel = context.WithCancelCause(ctx)
	call.unhook = context.AfterFunc(period, func() { call.cancel(context.Cause(period)) })
	return call, nil
}

// awaitAdmission refuses nobody on old news: someone may have just unpaused or started the container.
func (b *box) awaitAdmission(ctx context.Context, admit func() bool) (admitted bool) {
	if v := b.snapshot(); whoCauses(codeOf(v.standing.Reason)) != "" && !v.Gone() {
		b.refresh(ctx, recheckWait)
	}
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	b.await(ctx, func() bool {
		admitted = admit()
		return admitted || !b.view.rising
	})
	return admitted
}

// refresh waits, for a while, until the view is newer than this moment.
func (b *box) refresh(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	asked := time.Now()
	b.look()
	b.await(ctx, func() bool { return b.view.lookedAt.After(asked) || b.view.Gone() })
}

// Context ends with the one given to Connect, or when the sandbox ends or is paused under the call.
func (c *Call) Context() context.Context { return c.ctx }

// Explain turns a broken connection into its cause, waiting briefly for the engine's word:
// sandbox_paused, sandbox_not_running, sandbox_missing, engine_unreachable or else agent_unreachable.
func (c *Call) Explain(err error) error {
	b := c.box
	if c.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(c.ctx, explainWait)
		defer cancel()
		asked := time.Now()
		b.look()
		signal(b.probeNow)
		// An agent that still answers has only dropped this connection.
		b.await(ctx, func() bool {
			return b.pulse.link == c.Agent && b.pulse.checkedAt.After(asked) || b.view.facts.Err != nil && b.view.lookedAt.After(asked)
		})
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if standing := b.snapshot().standing; standing.State == proto.StateUnknown {
		return standing.Refusal("finish the call to", b.Name)
	}
	return proto.CodeAgentUnreachable.Errorf("lost the connection to the agent of %s: %w", b.Name, err).WithHint("run `bulkhead diagnose %s`", b.Name)
}

// Passive keeps a call that only looks from counting as activity.
func (c *Call) Passive() { c.uncount(false) }

// Close ends the call.
func (c *Call) Close() {
	c.unhook()
	c.cancel(nil)
	c.uncount(true)
}

func (c *Call) uncount(active bool) {
	b := c.box
	b.mu.Lock()
	defer b.mu.Unlock()
	if !c.counted {
		return
	}
	c.counted = false
	b.calls--
	if active {
		b.activeAt = time.Now()
	}
}
