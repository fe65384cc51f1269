package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

const (
	// slowWork is allowed for what has no deadline of its own and can take long on a
	// slow disk, such as removing a tree or running a shell's startup files.
	slowWork = 10 * time.Minute
	// windDown is allowed for ending processes, beyond any grace that the caller gives.
	windDown = 30 * time.Second
)

func (s *Server) agentRoutes() map[proto.Route]handler {
	return map[proto.Route]handler{
		proto.RouteHealth:    inspect(s, agentconn.CheckHealth),
		proto.RouteResources: inspect(s, agentconn.CheckResources),
		proto.RouteProcesses: inspectAll(s, agentconn.CheckProcess),
		proto.RouteCommands:  inspectAll(s, agentconn.CheckListedCommand),
		proto.RouteSessions:  inspectAll(s, agentconn.CheckSession),
		proto.RouteJournal:   s.readJournal,

		proto.RouteExec:       s.exec,
		proto.RouteDetach:     s.detach,
		proto.RouteExecStream: s.execStream,
		proto.RouteAttach:     s.attach,
		proto.RouteCommand:    s.getCommand,
		proto.RouteExpect:     s.expect,
		proto.RouteInput:      s.sendInput,
		proto.RouteSignal:     s.signal,
		proto.RouteKill:       s.kill,

		proto.RouteCreateSession:    s.createSession,
		proto.RouteInterruptSession: s.interruptSession,
		proto.RouteCloseSession:     s.closeSession,

		proto.RouteReadFile:   s.fileContent(proto.MediaBytes, (*sandbox.Manager).ReadFile),
		proto.RouteDownload:   s.fileContent(proto.MediaTar, (*sandbox.Manager).Download),
		proto.RouteStatFile:   s.statFile,
		proto.RouteListFiles:  s.listFiles,
		proto.RouteWriteFile:  s.writeFile,
		proto.RouteUpload:     s.uploadArchive,
		proto.RouteRemoveFile: s.removeFile,

		proto.RoutePort: s.forwardPort,
	}
}

// A visit uses a sandbox's agent. ctx ends if the caller leaves, or the sandbox ends or is paused.
type visit func(ctx context.Context, agent *agentconn.Agent) error

// An absentError is a sandbox whose agent was never reached.
type absentError struct{ error }

func (e absentError) Unwrap() error { return e.error }

func absent(err error) bool {
	_, is := errors.AsType[absentError](err)
	return is
}

// withAgent connects to the sandbox's agent and, if the connection breaks, finds out why.
// A request that cannot have reached an agent that has just died goes to the next one.
func (s *Server) withAgent(x *exchange, use visit) error {
	for first := true; ; first = false {
		unsent, err := s.tryAgent(x, use)
		if !unsent {
			return err
		}
		if !first || x.ctx().Err() != nil {
			return absentError{err}
		}
	}
}

func (s *Server) tryAgent(x *exchange, use visit) (unsent bool, err error) {
	call, err := s.Sandboxes.Connect(x.ctx(), x.box.ID)
	if err != nil {
		return false, absentError{err}
	}
	defer call.Close()
	if x.caller.readOnly || x.route == proto.RouteJournal {
		call.Passive()
	}
	err = use(call.Context(), call.Agent)
	broken, is := errors.AsType[*agentconn.BrokenError](err)
	switch {
	case !is:
		return false, err
	case x.ctx().Err() != nil:
		return broken.Unsent, x.interrupted(err)
	case errors.Is(err, proto.CodeInvalidRequest), errors.Is(err, proto.CodeDiskFull): // the caller's body broke, or has no room
		return false, broken.Err
	}
	err = call.Explain(broken.Err)
	if !broken.Unsent && (errors.Is(err, proto.CodeSandboxNotRunning) || errors.Is(err, proto.CodeSandboxMissing)) {
		err = lostError{err}
	}
	return broken.Unsent, err
}

// request is the caller's request as it goes to the agent.
func (x *exchange) request(param string, body any, wait time.Duration, limit int64) agentconn.Request {
	req := agentconn.Request{Route: x.route, Param: param, Query: x.r.URL.RawQuery, RequestID: x.requestID, Wait: wait, Limit: limit}
	req.JSON = body
	return req
}

// param returns the id or name in the path, if it is fit to go into another.
func (x *exchange) param(name, what string) (string, error) {
	value := x.r.PathValue(name)
	return value, ident.Check(what, value)
}

// ask makes a call whose reply is one object.
func ask[T any](s *Server, x *exchange, req agentconn.Request, check func(*T) error) (value *T, err error) {
	err = s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		value, err = agentconn.Object(ctx, s.Guard, agent, req, check)
		return err
	})
	return value, err
}

// askAll makes a call whose reply is a list.
func askAll[T any](s *Server, x *exchange, check func(*T) error) (items []T, err error) {
	err = s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		items, err = agentconn.List(ctx, s.Guard, agent, x.request("", nil, 0, agentconn.ListLimit), check)
		return err
	})
	return items, err
}

// tell makes a call whose reply has no body.
func (s *Server) tell(x *exchange, req agentconn.Request) error {
	return s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) error {
		reply, err := s.Guard.Open(ctx, agent, req)
		if err != nil {
			return err
		}
		return reply.Close()
	})
}

// answer replies with value, unless err is set.
func (x *exchange) answer(status int, value any, err error) error {
	switch {
	case err != nil:
		return err
	case status == http.StatusNoContent:
		return x.replyEmpty()
	}
	return x.reply(status, value)
}

func inspect[T any](s *Server, check func(*T) error) handler {
	return func(x *exchange) error {
		s.record(x, x.describe(nil))
		value, err := ask(s, x, x.request("", nil, 0, agentconn.ObjectLimit), check)
		return x.answer(http.StatusOK, value, err)
	}
}

func inspectAll[T any](s *Server, check func(*T) error) handler {
	return func(x *exchange) error {
		s.record(x, x.describe(nil))
		items, err := askAll(s, x, check)
		return x.answer(http.StatusOK, items, err)
	}
}

func (s *Server) readJournal(x *exchange) error {
	q, err := queryOf[proto.JournalQuery](x)
	if err != nil {
		return err
	}
	return s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) error {
		reply, err := s.Guard.Open(ctx, agent, x.request("", nil, 0, 0))
		if err != nil {
			return err
		}
		defer reply.Close()
		if q.Follow {
			reply.AllowSilence()
		}
		lines := bufio.NewScanner(reply)
		lines.Buffer(nil, agentconn.ObjectLimit)
		return replyLines(x, func(yield func(*proto.LogRecord, error) bool) {
			for lines.Scan() && lines.Err() == nil {
				if len(bytes.TrimSpace(lines.Bytes())) > 0 && !yield(agentconn.Decode(lines.Bytes(), agentconn.CheckRecord)) {
					return
				}
			}
			if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
				yield(nil, agentconn.Malformed("a log record is larger than %d bytes", agentconn.ObjectLimit))
			} else if err != nil {
				yield(nil, err)
			}
		}, q.Follow)
	})
}

func (s *Server) createSession(x *exchange) error {
	req, err := bodyOf[proto.SessionRequest](x)
	if err != nil {
		return err
	}
	s.record(x, x.describe(req, req.Name))
	wait := max(req.StartupTimeout.Duration(), slowWork)
	var session *proto.Session
	err = s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		if session, err = agentconn.Object(ctx, s.Guard, agent, x.request("", req, wait, agentconn.ResultLimit(0)), agentconn.CheckSession); err == nil {
			s.lostSession(agent, req.Name) // whoever makes a session expects a fresh one
		}
		return err
	})
	return x.answer(http.StatusCreated, session, err)
}

func (s *Server) interruptSession(x *exchange) error {
	name, err := x.param("session", "a session's name")
	if err != nil {
		return err
	}
	s.record(x, x.describe(nil, name))
	session, err := ask(s, x, x.request(name, nil, windDown, agentconn.ObjectLimit), agentconn.CheckSession)
	return x.answer(http.StatusOK, session, err)
}

func (s *Server) closeSession(x *exchange) error {
	name, err := x.param("session", "a session's name")
	if err != nil {
		return err
	}
	s.record(x, x.describe(nil, name))
	return x.answer(http.StatusNoContent, nil, s.tell(x, x.request(name, nil, windDown, agentconn.ObjectLimit)))
}
