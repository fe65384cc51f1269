package client

import (
	"context"
	"iter"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An Agent runs commands and moves files in one sandbox.
type Agent struct{ base base }

// NewAgent returns a client for an agent that is reached with no supervisor. The
// address is as for [New]. It does not connect yet.
func NewAgent(address string, options ...Option) (*Agent, error) {
	c, err := newConn(agentServer, address, options)
	if err != nil {
		return nil, err
	}
	return &Agent{base{conn: c, prefix: "/v1"}}, nil
}

// Close drops idle connections. It does nothing to the sandbox, and a can still be used.
func (a *Agent) Close() { a.base.pool.CloseIdleConnections() }

// Health probes the agent.
func (a *Agent) Health(ctx context.Context) (*proto.AgentHealth, error) {
	return one[proto.AgentHealth](ctx, a.base, request{route: proto.RouteHealth})
}

// Resources returns the sandbox's figures. It works when nothing can be spawned.
func (a *Agent) Resources(ctx context.Context) (*proto.Resources, error) {
	return one[proto.Resources](ctx, a.base, request{route: proto.RouteResources})
}

// Processes lists the sandbox's processes. It works when nothing can be spawned.
func (a *Agent) Processes(ctx context.Context) ([]proto.Process, error) {
	return list[proto.Process](ctx, a.base, request{route: proto.RouteProcesses})
}

// Journal yields the agent's own log records. A supervisor keeps more of them: see [Sandbox.SearchLogs].
func (a *Agent) Journal(ctx context.Context, q proto.JournalQuery) iter.Seq2[proto.LogRecord, error] {
	return lines[proto.LogRecord](ctx, a.base, request{route: proto.RouteJournal, query: q})
}
