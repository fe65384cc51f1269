package fake

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// errAgentGone makes a route drop its connection.
var errAgentGone = errors.New("the agent has ended")

// An agent is one run of a container. The engine's lock guards it.
type agent struct {
	engine    *Engine
	container *container
	sandbox   string
	boot      string
	// life ends with the run.
	life context.Context
	exit context.CancelFunc

	paused, hung bool
	cpu          cpu
	// changed is closed and replaced whenever something happens that a request may be waiting for.
	changed  chan struct{}
	commands map[string]*command
	journal  []proto.LogRecord
}

func newAgent(e *Engine, c *container) *agent {
	a := &agent{engine: e, container: c, sandbox: c.Sandbox, boot: e.nextID("boot"), changed: make(chan struct{}), commands: map[string]*command{}}
	a.cpu.limit = c.Limits.CPUs
	a.life, a.exit = context.WithCancel(context.Background())
	a.log(proto.LogRecord{Log: proto.LogAgent, Message: "started"})
	return a
}

// set makes a change, and wakes all that wait.
func (a *agent) set(change func()) {
	change()
	close(a.changed)
	a.changed = make(chan struct{})
}

func (a *agent) log(record proto.LogRecord) {
	record.Time, record.Level, record.Boot, record.Seq = time.Now(), proto.LevelInfo, a.boot, int64(len(a.journal)+1)
	a.set(func() { a.journal = append(a.journal, record) })
}

// waitUntil calls done under the engine's lock until it returns true. It does not call it while
// the agent is paused or hung, nor after its end, so a dead or frozen agent changes nothing.
func (a *agent) waitUntil(ctx context.Context, done func() bool) error {
	for {
		a.engine.mu.Lock()
		finished := a.life.Err() == nil && !a.paused && !a.hung && done()
		changed := a.changed
		a.engine.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-a.life.Done():
			return errAgentGone
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// do runs effect as soon as the agent can, whether or not its caller is still there.
func (a *agent) do(effect func() error) (err error) {
	if gone := a.waitUntil(a.life, func() bool { err = effect(); return true }); gone != nil {
		return errAgentGone
	}
	return err
}

func (a *agent) health() proto.AgentHealth {
	health := proto.AgentHealth{Health: proto.Healthy, Version: "fake", Boot: a.boot, StartedAt: a.container.StartedAt, Resources: proto.Resources{Time: time.Now()}}
	health.Resources.CPU = &proto.CPUUse{Throttled: proto.MillisOf(a.cpu.throttled()), Limit: a.cpu.limit}
	for _, c := range a.commands {
		if c.Result == nil {
			health.Running++
		}
	}
	return health
}
