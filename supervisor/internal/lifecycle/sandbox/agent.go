package sandbox

import (
	"context"
	"net"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// A link is the loop's hold on the agent of one run.
type link struct {
	agent     *agentconn.Agent
	container *driver.Container
	// period is the context of calls, which a pause ends too. It is nil during one.
	period    context.Context
	endPeriod context.CancelCauseFunc
	findings
}

func (b *box) newLink(ctx context.Context, c *driver.Container) *link {
	agent := agentconn.New(ctx, agentconn.Target{
		Identity: b.Identity, Container: c.ID, Cgroup: c.Cgroup, Token: c.Token,
		Dial: func(ctx context.Context) (net.Conn, error) { return b.m.engine.Dial(ctx, c.Ref) },
	})
	return &link{agent: agent, container: c, findings: b.newFindings(c)}
}

func (l *link) leadsTo(c *driver.Container) bool {
	return c != nil && c.ID == l.container.ID && c.StartedAt.Equal(l.container.StartedAt) &&
		(c.State == driver.Running || c.State == driver.Paused || c.State == driver.Stopping)
}

// agentState is what the prober has found of the container that is current.
func (b *box) agentState() plan.Agent {
	if b.prober == nil || b.facts.Err == nil && !b.link.leadsTo(b.facts.Current()) {
		return plan.Awaited
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pulse.agent
}

// track keeps the link and the prober in step with the container. While the engine
// cannot be asked they stay, since the agent may well be reached.
func (b *box) track(ctx context.Context) {
	if b.facts.Err != nil {
		return
	}
	c := b.facts.Current()
	if b.link != nil && !b.link.leadsTo(c) {
		cause := b.cutOff()
		b.publish() // whoever is cut off finds the state that explains it
		b.unlink(cause)
	}
	switch {
	case c != nil && c.State == driver.Paused && b.link != nil && b.link.period != nil:
		b.publish()
		b.stopProber(b.cutOff())
	case c != nil && c.State == driver.Running && b.prober == nil:
		if b.link == nil {
			b.link = b.newLink(ctx, c)
		}
		b.startProber(ctx)
	}
	b.facts.Agent = b.agentState()
}

// cutOff is the error of a call that the sandbox ended or was paused under.
func (b *box) cutOff() error {
	standing := b.record.Standing(b.facts)
	if b.record.Shown.State == proto.StateCrashed && standing.State != proto.StateMissing {
		standing.State, standing.Reason = proto.StateCrashed, b.record.Shown.Reason
	}
	cause := standing.Refusal("finish the call to", b.Name)
	if cause.Code != proto.CodeSandboxPaused && cause.Code != proto.CodeSandboxMissing {
		cause.Code = proto.CodeSandboxNotRunning
	}
	if standing.State == proto.StateCrashed {
		return cause.WithHint("run `bulkhead diagnose %s`", b.Name)
	}
	return cause
}

func (b *box) unlink(cause error) {
	if b.link == nil {
		return
	}
	b.stopProber(cause)
	b.link.agent.Close(cause)
	b.link = nil
	b.update(func() { b.pulse = pulse{disk: measure{used: b.pulse.disk.used}} })
}

func (b *box) startProber(ctx context.Context) {
	l := b.link
	if l.period == nil {
		l.period, l.endPeriod = context.WithCancelCause(l.agent.Context())
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &prober{box: b, link: l, period: l.period, stop: cancel, done: make(chan struct{})}
	b.prober = p
	go p.run(ctx)
}

// stopProber also ends the calls under way, if it is given a cause.
func (b *box) stopProber(cause error) {
	if b.prober != nil {
		b.prober.stop()
		<-b.prober.done
		b.prober = nil
	}
	b.update(func() {
		b.pulse.agent, b.pulse.checkedAt = plan.Awaited, time.Time{}
		if cause != nil {
			b.pulse.link, b.pulse.period, b.overrun = nil, nil, nil
		}
	})
	if l := b.link; cause != nil && l.period != nil {
		l.endPeriod(cause)
		l.period = nil
		l.disk.Pardon()
	}
}
