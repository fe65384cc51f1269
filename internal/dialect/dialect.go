// Package dialect translates the requests that rocklet and swerex-remote serve
// onto native calls. The agent serves them itself, and the supervisor as part of
// ROCK's admin API. The package knows nothing of HTTP.
package dialect

import (
	"context"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Dialect is one of the two servers, which differ in a few replies.
type Dialect string

// Dialects, by the name of the program.
const (
	Rocklet Dialect = "rocklet"
	SWEReX  Dialect = "swerex-remote"
)

// A Backend makes native calls in one sandbox. A *client.Agent is one.
type Backend interface {
	Exec(context.Context, proto.ExecRequest) (*proto.Result, error)
	Detach(context.Context, proto.ExecRequest) (*proto.Command, error)
	Command(ctx context.Context, id string, q proto.CommandQuery) (*proto.Command, error)
	Commands(context.Context) ([]proto.Command, error)
	Expect(ctx context.Context, id string, req proto.ExpectRequest) (*proto.ExpectReply, error)
	SendInput(ctx context.Context, id string, req proto.InputRequest) error

	CreateSession(context.Context, proto.SessionRequest) (*proto.Session, error)
	Sessions(context.Context) ([]proto.Session, error)
	InterruptSession(ctx context.Context, name string) (*proto.Session, error)
	CloseSession(ctx context.Context, name string) error

	ReadFile(context.Context, proto.FileQuery) (io.ReadCloser, error)
	WriteFile(context.Context, proto.FileQuery, io.Reader) (*proto.FileInfo, error)
	StatFile(context.Context, proto.FileQuery) (*proto.FileInfo, error)
	Upload(context.Context, proto.FileQuery, io.Reader) error

	Processes(context.Context) ([]proto.Process, error)
	Resources(context.Context) (*proto.Resources, error)
}

// A Call translates one request. Its methods fail with an [Invalid] for a bad
// body, and with an error for [ExceptionOf] otherwise.
type Call struct {
	Dialect Dialect
	Backend Backend
	// Memory is shared by all calls of a server, and Sandbox is the key of this sandbox's part of it.
	Memory  *Memory
	Sandbox string
	// RequestID, if set, keeps a repeated request from running its command twice.
	RequestID string
}
