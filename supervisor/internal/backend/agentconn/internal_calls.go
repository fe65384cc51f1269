package agentconn

import (
	"context"
	"errors"
	"io"
	"math"
	"path"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// This file has the calls that the supervisor makes for itself. Their context is their only time limit.

var unlimited = Limits{Timeout: Forever, MaxTransfer: math.MaxInt64}

// Health probes the agent.
func (a *Agent) Health(ctx context.Context) (*proto.AgentHealth, error) {
	return withCode(Object(ctx, unlimited, a, Request{Route: proto.RouteHealth, Limit: ObjectLimit},
		func(h *proto.AgentHealth) error { return require(h.Boot != "", "it does not name its run") }))
}

// Processes lists the sandbox's processes.
func (a *Agent) Processes(ctx context.Context) ([]proto.Process, error) {
	const limit = 8 << 20
	return withCode(List(ctx, unlimited, a, Request{Route: proto.RouteProcesses, Limit: limit}, CheckProcess))
}

// Exec runs a command that is not kept in history. req must have an id.
func (a *Agent) Exec(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	return withCode(Object(ctx, unlimited, a, Request{Route: proto.RouteExec, JSON: req, Limit: ResultLimit(req.MaxOutput)},
		func(r *proto.Result) error { return CheckResult(req.ID, r) }))
}

// Kill ends a command.
func (a *Agent) Kill(ctx context.Context, id string, req proto.KillRequest) (*proto.Command, error) {
	command, err := withCode(Object(ctx, unlimited, a, Request{Route: proto.RouteKill, Param: id, JSON: req, Limit: ResultLimit(0)},
		func(c *proto.Command) error { return CheckCommand(id, c) }))
	if req.Limit != "" && errors.Is(err, proto.CodeInvalidRequest) {
		// An agent of release 0.1.0 refuses the field, and the kill matters more.
		req.Limit = ""
		return a.Kill(ctx, id, req)
	}
	return command, err
}

// WorkDir returns the directory that commands start in.
func (a *Agent) WorkDir(ctx context.Context) (string, error) {
	const maxPath = 4096
	info, err := withCode(Object(ctx, unlimited, a, Request{Route: proto.RouteStatFile, Query: query.Encode(proto.FileQuery{Path: "."}).Encode(), Limit: ObjectLimit},
		func(f *proto.FileInfo) error {
			return require(path.IsAbs(f.Path) && len(f.Path) <= maxPath, "it does not give a path")
		}))
	if err != nil {
		return "", err
	}
	return path.Clean(info.Path), nil
}

// Download returns a tar archive of a path.
func (a *Agent) Download(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error) {
	return a.open(ctx, Request{Route: proto.RouteDownload, Query: query.Encode(q).Encode()})
}

// Upload unpacks a tar archive into a directory.
func (a *Agent) Upload(ctx context.Context, q proto.FileQuery, archive io.Reader) error {
	reply, err := a.open(ctx, Request{Route: proto.RouteUpload, Query: query.Encode(q).Encode(), Upload: archive, Limit: ObjectLimit})
	if err != nil {
		return err
	}
	return reply.Close()
}

// Journal returns the agent's log records, one JSON object on each line.
func (a *Agent) Journal(ctx context.Context, q proto.JournalQuery) (io.ReadCloser, error) {
	return a.open(ctx, Request{Route: proto.RouteJournal, Query: query.Encode(q).Encode()})
}

func (a *Agent) open(ctx context.Context, req Request) (io.ReadCloser, error) {
	reply, err := withCode(unlimited.Open(ctx, a, req))
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// withCode gives an error code to a broken connection that has none.
func withCode[T any](value T, err error) (T, error) {
	if _, coded := errors.AsType[*proto.Error](err); err != nil && !coded {
		err = proto.CodeAgentUnreachable.Errorf("lost the connection to the agent: %w", err)
	}
	return value, err
}
