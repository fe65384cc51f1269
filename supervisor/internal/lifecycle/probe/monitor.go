// Package probe watches the agent of a running sandbox. It owns the connection to the agent,
// probes it, runs the health command and enforces a soft disk limit. It changes no container:
// it publishes a [Result], and wakes the sandbox's loop when that may need a decision.
package probe

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/health"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// Config holds the probes' settings. The fields of the sandbox package's Config describe them.
type Config struct {
	Interval, Timeout time.Duration
	FailureThreshold  int
	UnresponsiveGrace time.Duration
}

// A Result is what the probes of the present run have found.
type Result struct {
	State plan.AgentState
	// Agent takes calls, which must end when Calls does: at a pause or the end of the run.
	// Both are nil until the agent has answered, and again once Calls has ended.
	Agent *agentconn.Agent
	Calls context.Context
	// Answer is the latest one, and ProbedAt is when its probe began.
	Answer   *proto.AgentHealth
	ProbedAt time.Time
	// Degraded says why a sandbox whose agent answers is not healthy.
	Degraded  *proto.Reason
	Readiness plan.Readiness
	Disk      DiskUse
	// linkRefused and starvedAt are as in [plan.Facts].
	linkRefused *proto.Error
	starvedAt   time.Time
	// cpuWindow is the sample from which throttling is being measured.
	cpuWindow health.CPUSample
}

// A Listener is told what a monitor finds. Its methods, other than AgentUp, must return promptly.
type Listener interface {
	// Wake asks the loop to read the result again, and Reobserve to ask the engine as well.
	Wake()
	Reobserve()
	Event(event proto.Event)
	// AgentUp is called at the first answer of each run, and Probed after every answer.
	AgentUp(agent *agentconn.Agent)
	Probed(id agentconn.Identity, answer *proto.AgentHealth, diskUsed int64)
}

// Shared is the part of a monitor that a sandbox's callers use. It exists before the monitor does.
type Shared struct {
	Latest   *wait.Value[Result]
	Activity Activity
	// UrgentCalls counts the calls that are late in ending processes.
	UrgentCalls atomic.Int32
	// Now asks for a probe at once.
	Now wait.Signal
}

// NewShared returns the state of a sandbox that has not been probed.
func NewShared(changes *wait.Changes) *Shared {
	return &Shared{Latest: wait.NewValue(changes, Result{}), Activity: Activity{lastCall: time.Now()}, Now: wait.NewSignal()}
}

// A Monitor follows the runs of one sandbox. Its methods are for the sandbox's loop.
type Monitor struct {
	config   Config
	id       agentconn.Identity
	engine   driver.Engine
	shared   *Shared
	listener Listener
	log      *slog.Logger

	// wakeOnAnswer makes the next answer wake the loop even if nothing has changed.
	wakeOnAnswer atomic.Bool
	// run is nil while there is no connection, and stop is nil while no prober goroutine runs.
	run  *run
	stop func()
}

// A run is the state of probing one run of a container. While a prober runs, it alone changes the run.
type run struct {
	container *driver.Container
	agent     *agentconn.Agent
	// calls is nil while the container is paused.
	calls    context.Context
	endCalls context.CancelCauseFunc
	limits   proto.Limits
	check    healthCheck
	cpu      health.CPU
	disk     diskGuard
}

// NewMonitor returns a monitor that is not connected.
func NewMonitor(config Config, id agentconn.Identity, engine driver.Engine, shared *Shared, listener Listener, log *slog.Logger) *Monitor {
	return &Monitor{config: config, id: id, engine: engine, shared: shared, listener: listener, log: log}
}

// RunEnded reports whether the monitor is connected to a run that c, which may be nil, does not continue.
func (m *Monitor) RunEnded(c *driver.Container) bool {
	return m.run != nil && (c == nil || c.ID != m.run.container.ID || !c.StartedAt.Equal(m.run.container.StartedAt) ||
		c.State != driver.Running && c.State != driver.Paused && c.State != driver.Stopping)
}

// CallsOpen reports whether calls may be under way.
func (m *Monitor) CallsOpen() bool { return m.run != nil && m.run.calls != nil }

// Describe sets the facts about the agent of the current container.
func (m *Monitor) Describe(f *plan.Facts) {
	var latest Result
	if f.Throttled = false; f.Err != nil || !m.RunEnded(f.Current()) {
		latest = m.shared.Latest.Get()
		f.Throttled = m.throttled(latest.cpuWindow)
	}
	f.Agent, f.Readiness, f.StarvedAt = latest.State, latest.Readiness, latest.starvedAt
	f.LinkRefused = latest.linkRefused
	f.Urgent = m.shared.UrgentCalls.Load() > 0
}

// Start probes a running container, unless that is under way with the same limits.
func (m *Monitor) Start(ctx context.Context, c *driver.Container, limits proto.Limits) {
	if m.run == nil {
		m.run = m.connect(ctx, c)
	}
	r := m.run
	if limits != r.limits {
		m.stopProber()
		r.limits, r.cpu = limits, health.CPU{Limit: limits.CPUs}
		r.disk.setLimit(softLimit(c, limits))
	}
	if m.stop != nil {
		return
	}
	if r.calls == nil {
		r.calls, r.endCalls = context.WithCancelCause(r.agent.Context())
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	m.stop = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		m.probeUntilStopped(ctx, r)
	}()
}

func (m *Monitor) connect(ctx context.Context, c *driver.Container) *run {
	cgroup := c.Cgroup
	if c.GuestKernel {
		cgroup = "" // Its use is then recorded as the agent reports it.
	}
	agent := agentconn.New(ctx, agentconn.Target{
		Identity: m.id, Container: c.ID, Cgroup: cgroup, Token: c.Token,
		Dial: func(ctx context.Context) (net.Conn, error) { return m.engine.Dial(ctx, c.Ref) },
	})
	meter, _ := m.engine.(driver.DiskMeter) // An engine without one reports no soft limit.
	return &run{
		container: c, agent: agent,
		check: healthCheck{command: c.HealthCommand(), awaited: c.Settings.Spec.WaitHealthy, since: time.Now(), results: health.Check{Threshold: m.config.FailureThreshold}},
		disk:  diskGuard{meter: meter, container: c.Ref, agent: agent, event: m.listener.Event, log: m.log},
	}
}

func (m *Monitor) stopProber() {
	if m.stop != nil {
		m.stop()
		m.stop = nil
	}
}

// Stop stops probing until the next Start, and forgets that the agent answered. Calls continue.
func (m *Monitor) Stop() {
	m.stopProber()
	m.shared.Latest.Update(func(r *Result) { r.State, r.ProbedAt = plan.Awaited, time.Time{} })
}

// EndCalls is Stop for a paused container. It also ends the calls under way.
func (m *Monitor) EndCalls(cause error) {
	m.Stop()
	m.shared.Latest.Update(func(r *Result) { r.Agent, r.Calls, r.Disk.Overrun = nil, nil, nil })
	if m.CallsOpen() {
		m.run.endCalls(cause)
		m.run.calls = nil
		m.run.disk.usage.ResetLeeway()
	}
}

// Disconnect is EndCalls for a run that is over.
func (m *Monitor) Disconnect(cause error) {
	if m.run == nil {
		return
	}
	m.run.agent.Close(cause) // This comes first, because it ends an AgentUp that holds up the prober.
	m.EndCalls(cause)
	m.run = nil
	m.shared.Latest.Update(func(r *Result) { *r = Result{Disk: DiskUse{Used: r.Disk.Used}} })
}

// ProbeAndWake asks for a probe at once, and for the loop to be woken by its answer.
func (m *Monitor) ProbeAndWake() {
	m.wakeOnAnswer.Store(true)
	m.shared.Now.Raise()
}

// TakeOverrun returns why the sandbox must be halted for its use of the disk, or nil. It
// returns each finding once, and the next measurement repeats one that still holds.
func (m *Monitor) TakeOverrun() (why *proto.Reason) {
	m.shared.Latest.Update(func(r *Result) { why, r.Disk.Overrun = r.Disk.Overrun, nil })
	return why
}
