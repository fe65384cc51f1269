package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/health"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/plan"
)

const (
	// probeGap is the least time between two probes, however often one is asked for.
	probeGap = 200 * time.Millisecond
	// softDiskInterval is the most, while a sandbox with a soft disk limit is at work.
	softDiskInterval = time.Second
	checkOutput      = 1 << 10
)

// memory is what probers keep for one run. Only one prober has it at a time.
type memory struct {
	healthCommand string
	check         health.Check
	checkedAt     time.Time
	disk          health.Disk
}

func (b *box) newMemory(c *driver.Container) memory {
	mem := memory{healthCommand: b.record.Spec.HealthCommand, check: health.Check{Threshold: b.m.config.FailureThreshold}}
	if c.DiskLimit == proto.DiskSoft {
		mem.disk.Limit = c.Settings.Spec.Limits.Disk
	}
	return mem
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
		interval = min(interval, softDiskInterval)
	}
	if p.link.disk.Over() && active {
		interval = min(interval, probeGap)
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
	answer, err := agent.Client.Health(ctx)
	if err == nil && (answer.Boot == "" || agent.Boot != "" && answer.Boot != agent.Boot) {
		return nil, proto.CodeBadAgentReply.Errorf("the agent of another run answered")
	}
	return answer, err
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
		active = b.calls > 0 || b.activeAt.After(previous)
		news = b.pulse.agent != plan.Answering || b.pulse.awaited || codeOf(trouble) != codeOf(b.pulse.trouble)
		b.pulse = pulse{
			agent: plan.Answering, link: agent, period: p.period,
			answer: answer, trouble: trouble, diskUsed: b.pulse.diskUsed, working: working, checkedAt: began,
		}
	})
	if news {
		signal(b.wake)
	}
	return active
}

// judge takes in what the disk and the health command added to an answer.
func (p *prober) judge(answer *proto.AgentHealth) {
	b, trouble := p.box, health.Trouble(answer, &p.link.check, &p.link.disk)
	b.mu.Lock()
	defer b.mu.Unlock()
	if codeOf(trouble) != codeOf(b.pulse.trouble) {
		signal(b.wake)
	}
	b.pulse.trouble, b.pulse.diskUsed = trouble, p.link.disk.Used
}

// runCheck runs between two probes, so that no probe takes the health command for work.
func (p *prober) runCheck(ctx context.Context) {
	l, config := p.link, p.box.m.config
	if l.healthCommand == "" || time.Since(l.checkedAt) < config.ProbeInterval {
		return
	}
	run, cancel := context.WithTimeout(ctx, config.ProbeTimeout+driver.StopGrace)
	defer cancel()
	result, err := l.agent.Client.Exec(run, proto.ExecRequest{
		ID: ident.New("health"), Script: l.healthCommand, Timeout: proto.MillisOf(config.ProbeTimeout), MaxOutput: checkOutput,
	})
	if ctx.Err() == nil {
		l.check.Note(result, err)
		l.checkedAt = time.Now()
	}
}

// guardDisk enforces a soft limit.
func (p *prober) guardDisk(ctx context.Context, answer *proto.AgentHealth, active bool) {
	b, disk, began := p.box, &p.link.disk, time.Now()
	if !disk.Due(answer.Written, active, began) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	used, err := b.m.engine.DiskUsed(ctx, p.link.container.Ref)
	if err != nil {
		b.log.Debug("cannot measure the disk", "error", err)
		return
	}
	wasNear, wasOver := disk.Near(), disk.Over()
	disk.Note(used, answer.Written, began, time.Now())
	pressure := disk.Pressure()
	if disk.Near() && !wasNear {
		p.announce(proto.EventPressureRaised, pressure)
	} else if wasNear && !disk.Near() {
		p.announce(proto.EventPressureCleared, pressure)
	}
	if !disk.Over() {
		return
	}
	p.judge(answer)
	ctx, cancel = context.WithTimeout(ctx, b.m.config.ProbeTimeout+driver.StopGrace)
	defer cancel()
	if processes, err := p.link.agent.Client.Processes(ctx); err == nil {
		pressure.Holders = disk.Culprits(processes)
	}
	if !wasOver || len(pressure.Holders) > 0 {
		p.announce(proto.EventLimitHit, pressure)
	}
	for _, culprit := range pressure.Holders {
		why := "it kept writing past the sandbox's disk limit of " + human.Size(disk.Limit)
		if _, err := p.link.agent.Client.Kill(ctx, culprit.CommandID, proto.KillRequest{Grace: proto.MillisOf(probeGap), Reason: why}); err != nil {
			b.log.Warn("cannot cancel a command that fills the disk", "command_id", culprit.CommandID, "error", err)
		}
	}
}

func (p *prober) announce(kind proto.EventType, pressure proto.Pressure) {
	const mostNamed = 5
	pressure.Holders = pressure.Holders[:min(len(pressure.Holders), mostNamed)]
	p.box.emit(&proto.Event{Type: kind, Who: bySupervisor, Message: pressure.Message, Pressure: &pressure})
}
