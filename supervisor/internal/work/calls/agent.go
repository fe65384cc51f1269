package calls

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

const (
	// slowWorkTimeout is allowed for what has no deadline of its own and can take long on a
	// slow disk, such as removing a tree or running a shell's startup files.
	slowWorkTimeout = 10 * time.Minute
	// killTimeout is allowed for ending processes, beyond any grace that the caller gives.
	killTimeout = 30 * time.Second
)

// A notReachedError says that no agent can have seen the call.
type notReachedError struct{ error }

func (e notReachedError) Unwrap() error { return e.error }

func notReached(err error) bool {
	_, is := errors.AsType[notReachedError](err)
	return is
}

// A diedError says that the sandbox ended after the call was sent.
type diedError struct{ error }

func (e diedError) Unwrap() error { return e.error }

func diedDuringCall(err error) bool {
	_, is := errors.AsType[diedError](err)
	return is
}

// An agentFunc uses a sandbox's agent. ctx ends if the caller leaves, or the sandbox ends or is paused.
type agentFunc func(ctx context.Context, agent *agentconn.Agent) error

// connect waits for the sandbox's agent and gives it to use. A request that cannot have reached
// an agent that has just died goes to the next one. The caller must close the connection.
func (c *call) connect(ctx context.Context, use agentFunc) (*sandbox.Call, error) {
	for first := true; ; first = false {
		conn, err := c.sandboxes.Connect(ctx, c.id.ID)
		if err != nil {
			return nil, notReachedError{err}
		}
		if c.agent = conn.Agent; c.caller.ReadOnly || c.route == proto.RouteJournal {
			conn.Passive()
		}
		if after, ends := c.endsProcesses(); ends {
			conn.Urgent(after)
		}
		if err = use(conn.Context(), conn.Agent); err == nil {
			return conn, nil
		}
		err = c.explainOlderAgent(explain(ctx, conn, err))
		conn.Close()
		if !notReached(err) || !first || ctx.Err() != nil {
			return nil, err
		}
	}
}

// endsProcesses reports whether the call has the agent end processes, and how long after it is sent.
func (c *call) endsProcesses() (after time.Duration, ends bool) {
	switch c.route {
	case proto.RouteKill, proto.RouteSignal, proto.RouteInterruptSession, proto.RouteCloseSession:
		return 0, true
	}
	if req, ok := c.body.(*proto.ExecRequest); ok && req.Timeout > 0 {
		return min(req.Timeout.Duration(), agentconn.Forever), true
	}
	return 0, false
}

// withAgent is connect for a call that is over when use returns.
func (c *call) withAgent(ctx context.Context, use agentFunc) error {
	conn, err := c.connect(ctx, use)
	if err == nil {
		conn.Close()
	}
	return err
}

// explain replaces the error of a broken connection with its cause.
func explain(ctx context.Context, conn *sandbox.Call, err error) error {
	broken, is := errors.AsType[*agentconn.BrokenError](err)
	switch {
	case !is:
		return err
	case ctx.Err() != nil:
		err = Interrupted(ctx, err)
	case errors.Is(err, proto.CodeInvalidRequest), errors.Is(err, proto.CodeDiskFull):
		return broken.Err // The caller's upload broke off, or the sandbox has no space for it.
	default:
		err = conn.Explain(broken.Err)
	}
	switch {
	case broken.Unsent:
		return notReachedError{err}
	case errors.Is(err, proto.CodeSandboxNotRunning), errors.Is(err, proto.CodeSandboxMissing):
		return diedError{err}
	}
	return err
}

// forAgent is the call as an agent gets it. The agent may take wait beyond the usual time to answer,
// in up to limit bytes. A limit of zero is that of a file transfer.
func (c *call) forAgent(wait time.Duration, limit int64) agentconn.Request {
	return agentconn.Request{Route: c.route, Param: c.param, Query: c.rawQuery, RequestID: c.requestID, JSON: c.body, Wait: wait, Limit: limit}
}

// ask sends a request whose reply is one object.
func ask[T any](ctx context.Context, c *call, req agentconn.Request, check func(*T) error) (value *T, err error) {
	err = c.withAgent(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		value, err = agentconn.Object(ctx, c.limits, agent, req, check)
		return err
	})
	return value, err
}

// askList sends a call whose reply is a list.
func askList[T any](ctx context.Context, c *call, check func(*T) error) (items []T, err error) {
	err = c.withAgent(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		items, err = agentconn.List(ctx, c.limits, agent, c.forAgent(0, agentconn.ListLimit), check)
		return err
	})
	return items, err
}

// tell sends a request whose reply has no body.
func (c *call) tell(ctx context.Context, req agentconn.Request) error {
	body, err := c.open(ctx, req)
	if err != nil {
		return err
	}
	return body.Close()
}

// open sends a request, and returns the body of its reply.
func (c *call) open(ctx context.Context, req agentconn.Request) (*agentBody, error) {
	var reply *agentconn.Reply
	conn, err := c.connect(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		reply, err = c.limits.Open(ctx, agent, req)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &agentBody{reply, ctx, conn}, nil
}

// An agentBody is a reply that keeps its sandbox in use until it is closed.
type agentBody struct {
	*agentconn.Reply
	ctx  context.Context
	conn *sandbox.Call
}

func (b *agentBody) Read(p []byte) (int, error) {
	n, err := b.Reply.Read(p)
	if err != nil {
		err = explain(b.ctx, b.conn, err)
	}
	return n, err
}

func (b *agentBody) Close() error {
	defer b.conn.Close()
	return b.Reply.Close()
}
