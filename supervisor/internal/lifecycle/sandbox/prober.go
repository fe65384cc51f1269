package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

const (
	// probeGap is the least time between two probes, however often one is asked for.
	probeGap    = 200 * time.Millisecond
	checkOutput = 1 << 10
)

// findings are what probers keep for one run. Only one prober has them at a time.
type findings struct {
	healthCommand string
	check         health.Check
	checkedAt     time.Time
	disk          health.Disk
}

func (b *box) newFindings(c *driver.Container) findings {
	found := findings{healthCommand: b.record.Spec.HealthCommand, check: health.Check{Threshold: b.m.config.FailureThreshold}}
	if c.DiskEnforcement == proto.DiskSoft {
		found.disk.Limit = c.Settings.Spec.Limits.Disk
	}
	return found
}

// A prober watches an agent while its container runs. It wakes the loop only with news.
type prober struct {
	box    *box
	link   *link
	period context.Context
	stop   context.CancelFunc
	done   chan struct{}
}

func (p *prober) run(ctx context.Context) {
	defer close(p.done)
	var last time.Time
	for {
		answer, began := p.ask(ctx)
		if answer == nil {
			return
		}
		active := p.heard(answer, began, last)
		last = began
		p.guardDisk(ctx, answer, active)
		p.runCheck(ctx)
		if ctx.Err() != nil {
			return
		}
		p.judge(answer)
		p.box.m.observer.Probed(p.box.Identity, answer, p.link.disk.Used)
		if !p.pause(ctx, active) {
			return
		}
	}
}

func (p *prober) pause(ctx context.Context, active bool) bool {
	interval := p.box.m.config.ProbeInterval
	if p.link.disk.Limit > 0 && active {
		interval = min(interval, max(p.link.disk.TimeToFill(), probeGap))
	}
	began := time.Now()
	select {
	case <-ctx.Done():
		return false
	case <-time.After(interval):
		return true
	case <-p.box.probeNow:
		return sleep(ctx, min(interval, probeGap)-time.Since(began))
	}
}

// ask probes until the agent answers, or returns nil when ctx ends. Each try may last until
// the next verdict is due, so an agent that is only slow is never taken for dead.
func (p *prober) ask(ctx context.Context) (_ *proto.AgentHealth, began time.Time) {
	config := p.box.m.config
	unresponsive := time.Duration(config.FailureThreshold) * config.ProbeTimeout
	hung := unresponsive + config.UnresponsiveGrace
	var silence time.Duration
	for retry, first := 10*time.Millisecond, true; ; retry, first = min(2*retry, time.Second, config.ProbeTimeout), false {
		limit := config.ProbeTimeout
		if !first && silence < unresponsive {
			limit = max(limit, unresponsive-silence)
		} else if !first {
			limit = max(limit, hung-silence)
		}
		began = time.Now()
		answer, err := p.try(ctx, limit)
		if err == nil {
			return answer, began
		}
		if first && p.link.agent.Boot != "" {
			p.box.look() // it may have ended, or been paused
		}
		if !sleep(ctx, retry) {
			return nil, began
		}
		// The cap keeps time that the supervisor itself was frozen from counting against the agent.
		silence += min(time.Since(began), limit+retry)
		switch {
		case errors.Is(err, proto.CodeEngineUnreachable):
			silence = 0
		case errors.Is(err, driver.ErrStaleLink):
			p.missed(plan.CutOff, err)
		case silence >= hung:
			p.missed(plan.Hung, err)
		case silence >= unresponsive:
			p.missed(plan.Unresponsive, err)
		}
	}
}

func (p *prober) try(ctx context.Context, limit time.Duration) (*proto.AgentHealth, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	agent := p.link.agent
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

func (p *prober) missed(state plan.Agent, err error) {
	b, news := p.box, false
	b.update(func() { news, b.pulse.agent = b.pulse.agent != state, state })
	if news {
		b.log.Warn("the agent does not answer", "error", err)
		b.look()
	}
}

// heard admits calls, and reports whether anything has run since the probe before.
func (p *prober) heard(answer *proto.AgentHealth, began, previous time.Time) (active bool) {
	b, agent := p.box, p.link.agent
	if agent.Boot == "" {
		agent.Boot = answer.Boot
		b.m.observer.AgentUp(agent)
	}
	trouble, working, news := health.Trouble(answer, &p.link.check, &p.link.disk), health.Working(answer), false
	b.update(func() {
		if working || b.pulse.working {
			b.activeAt = time.Now() // work that has ended did so since the probe before
		}
		active = b.calls > 0 || b.activeAt.After(previous) || health.Writing(b.pulse.answer, answer)
		news = b.pulse.agent != plan.Answering || b.pulse.awaited || codeOf(trouble) != codeOf(b.pulse.trouble)
		b.pulse = pulse{
			agent: plan.Answering, link: agent, period: p.period,
			answer: answer, trouble: trouble, disk: b.pulse.disk, working: working, checkedAt: began,
			dozing: p.link.disk.Limit > 0 && !active,
		}
	})
	if news {
		signal(b.wake)
	}
	return active
}

// judge takes in what the disk and the health command added to an answer.
func (p *prober) judge(answer *proto.AgentHealth) {
	b, disk := p.box, &p.link.disk
	trouble := health.Trouble(answer, &p.link.check, disk)
	b.update(func() {
		if codeOf(trouble) != codeOf(b.pulse.trouble) {
			signal(b.wake)
		}
		b.pulse.trouble, b.pulse.disk = trouble, measure{used: disk.Used, over: disk.Over(), at: disk.MeasuredAt}
	})
}

// runCheck runs between two probes, so that no probe takes the health command for work.
func (p *prober) runCheck(ctx context.Context) {
	l, config := p.link, p.box.m.config
	if l.healthCommand == "" || time.Since(l.checkedAt) < config.ProbeInterval {
		return
	}
	run, cancel := context.WithTimeout(ctx, config.ProbeTimeout+driver.StopGrace)
	defer cancel()
	result, err := l.agent.Exec(run, proto.ExecRequest{
		ID: ident.New("health"), Script: l.healthCommand, Timeout: proto.MillisOf(config.ProbeTimeout), MaxOutput: checkOutput,
	})
	if ctx.Err() == nil {
		l.check.Note(result, err)
		l.checkedAt = time.Now()
	}
}
