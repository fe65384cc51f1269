// Package agentconn is the supervisor's one client for agents. It trusts nothing that comes back.
//
// Every reply is bounded in size and in time. A JSON reply is decoded and checked, so what
// is passed on is the supervisor's own encoding of it, and no header is ever passed on.
package agentconn

import (
	"context"
	"net"
)

// An Identity names a sandbox in events, history and logs. It never changes.
type Identity struct {
	Name  string
	ID    string
	RunID string
}

// A Target says where the agent of one run of a sandbox is.
type Target struct {
	Identity
	// Container is the driver's id for the container, and Cgroup is its cgroup on this host, if known.
	Container, Cgroup string
	// Token is sent as a bearer token if it is set.
	Token string
	// Dial opens a connection to the agent.
	Dial func(context.Context) (net.Conn, error)
}

// An Agent is a pool of connections to one run of a sandbox's agent.
type Agent struct {
	Target
	// Boot is the agent's own id for this run. Whoever probes the agent sets it from the
	// first answer, before the Agent is shared.
	Boot string

	pool   pool
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// New returns an Agent that lasts until it is closed, whatever becomes of ctx. It does not connect yet.
func New(ctx context.Context, target Target) *Agent {
	a := &Agent{Target: target}
	a.ctx, a.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return a
}

// dial refuses after Close, because the same address may by then lead to the agent of the next run.
func (a *Agent) dial(ctx context.Context) (net.Conn, error) {
	if a.ctx.Err() != nil {
		return nil, context.Cause(a.ctx)
	}
	return a.Dial(ctx)
}

// Context ends when the Agent is closed, with the cause that Close was given.
func (a *Agent) Context() context.Context { return a.ctx }

// Close records that the agent is gone, and drops the idle connections.
func (a *Agent) Close(cause error) {
	a.cancel(cause)
	a.pool.close()
}
