// Package client calls Bulkhead's native API.
//
// A [Client] talks to a supervisor, and [Client.Sandbox] names one of its sandboxes.
// An [Agent] runs commands and moves files, in such a sandbox or, through
// [NewAgent], in a container that has no supervisor. All are safe for concurrent use.
//
// A failure is a [*proto.Error], or the context's error. Test for a kind with
// errors.Is(err, proto.CodeSandboxNotFound). A command that ran and failed is a
// [proto.Result], not an error. No call is retried: to retry a command safely, give it an id.
package client

import (
	"context"
	"io"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/local"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Client talks to one supervisor.
type Client struct{ base base }

// New returns a client for the supervisor at address, which is unix:///PATH,
// tcp://HOST:PORT or https://HOST:PORT. It does not connect yet.
func New(address string, options ...Option) (*Client, error) {
	c, err := newConn(supervisorServer, address, options)
	if err != nil {
		return nil, err
	}
	return &Client{base{conn: c, prefix: "/v1"}}, nil
}

// FromEnv returns a client for BULKHEAD_HOST, or else the local supervisor, with BULKHEAD_TOKEN.
func FromEnv(options ...Option) (*Client, error) {
	address := os.Getenv("BULKHEAD_HOST")
	if strings.TrimSpace(address) == "" {
		address = local.Address()
	}
	return New(address, append([]Option{WithToken(os.Getenv("BULKHEAD_TOKEN"))}, options...)...)
}

// Address is where c connects.
func (c *Client) Address() string { return c.base.endpoint.String() }

// Close drops idle connections.
func (c *Client) Close() { c.base.pool.CloseIdleConnections() }

// Health probes the supervisor.
func (c *Client) Health(ctx context.Context) (*proto.SupervisorHealth, error) {
	return one[proto.SupervisorHealth](ctx, c.base, request{route: proto.RouteSupervisorHealth})
}

// Doctor has the supervisor check its host.
func (c *Client) Doctor(ctx context.Context) ([]proto.Check, error) {
	return list[proto.Check](ctx, c.base, request{route: proto.RouteDoctor})
}

// An OperationOption changes how a call that starts an operation returns.
type OperationOption func(*proto.OperationQuery)

// NoWait returns as soon as the operation is recorded. Follow it with [Client.Operation].
func NoWait() OperationOption { return func(q *proto.OperationQuery) { q.NoWait = true } }

func operate(ctx context.Context, b base, r request, options []OperationOption) (*proto.Operation, error) {
	var q proto.OperationQuery
	for _, option := range options {
		option(&q)
	}
	r.query = q
	return one[proto.Operation](ctx, b, r)
}

// Create makes a sandbox, and returns once its agent answers.
func (c *Client) Create(ctx context.Context, spec proto.Spec, options ...OperationOption) (*proto.Operation, error) {
	return operate(ctx, c.base, request{route: proto.RouteCreate, json: spec}, options)
}

// Operation returns an operation when it has ended, or as it stands after wait.
// One that failed has its Error set, and is no error of this call.
func (c *Client) Operation(ctx context.Context, id string, wait time.Duration) (*proto.Operation, error) {
	return one[proto.Operation](ctx, c.base, request{route: proto.RouteOperation, param: id, query: proto.WaitQuery{Wait: proto.MillisOf(wait)}})
}

// Sandboxes lists sandboxes.
func (c *Client) Sandboxes(ctx context.Context, q proto.SandboxQuery) ([]proto.Sandbox, error) {
	return list[proto.Sandbox](ctx, c.base, request{route: proto.RouteSandboxes, query: q})
}

// Top returns the latest sample of each running sandbox.
func (c *Client) Top(ctx context.Context) ([]proto.Sample, error) {
	return list[proto.Sample](ctx, c.base, request{route: proto.RouteTop})
}

// SearchLogs searches the logs of every sandbox.
func (c *Client) SearchLogs(ctx context.Context, q proto.LogQuery) iter.Seq2[proto.LogMatch, error] {
	return lines[proto.LogMatch](ctx, c.base, request{route: proto.RouteSearchAllLogs, query: q})
}

// Replay runs an exported history in a fresh sandbox.
func (c *Client) Replay(ctx context.Context, export io.Reader, q proto.ReplayQuery) (*proto.Replay, error) {
	return one[proto.Replay](ctx, c.base, request{route: proto.RouteReplayExport, query: q, body: export, media: proto.MediaLines})
}
