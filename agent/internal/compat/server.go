// Package compat lets the agent stand in for rocklet and swerex-remote: it serves
// their routes, and under their names takes their flags and log settings. Package
// dialect does the translating.
package compat

import (
	"cmp"
	"context"
	"errors"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// statusException carries a Python exception, in both protocols.
const statusException = 511

// Settings are what the routes need to know of how the agent was started.
type Settings struct {
	// Forced is the dialect of every request. Program is the dialect of a request whose headers and body give no sign of one.
	Forced, Program dialect.Dialect
	LogDir          string
}

type server struct {
	Settings
	native  *api.Services
	replies replyMemory
	memory  dialect.Memory
	latest  latestReply
	routes  map[string]route
}

type route struct {
	method  string
	handler api.Handler
}

// Routes serves both protocols with an agent's services.
func Routes(native *api.Services, settings Settings) api.Fallback {
	s := &server{Settings: settings, native: native, replies: replyMemory{native.Commands.Memory().Replies}}
	s.routes = map[string]route{
		"/":               {http.MethodGet, constantReply(greeting{Message: "hello world"})},
		"/is_alive":       {http.MethodGet, constantReply(liveness{Alive: true})},
		"/create_session": {http.MethodPost, s.deduplicate(translate(s, dialect.Call.CreateSession, "session_type"))},
		"/run_in_session": {http.MethodPost, s.deduplicate(translate(s, dialect.Call.RunInSession, "action_type"))},
		"/close_session":  {http.MethodPost, s.deduplicate(translate(s, dialect.Call.CloseSession, "session_type"))},
		"/execute":        {http.MethodPost, s.deduplicate(translate(s, dialect.Call.Execute))},
		"/read_file":      {http.MethodPost, s.readFile},
		"/write_file":     {http.MethodPost, s.deduplicate(s.writeFile)},
		"/upload":         {http.MethodPost, s.upload},
		"/close":          {http.MethodPost, s.close},
		"/get_statistics": {http.MethodGet, s.statistics},
		"/portforward":    {http.MethodGet, portForward},
	}
	for _, verb := range []string{"make", "reset", "step", "close", "list"} {
		s.routes["/env/"+verb] = route{http.MethodPost, func(*api.Call) error { return dialect.ErrNoGem }}
	}
	return api.Fallback{Handler: s.serve, Fail: sendError}
}

type greeting struct {
	Message string `json:"message"`
}

type liveness struct {
	Alive   bool   `json:"is_alive"`
	Message string `json:"message"`
}

// A detail is FastAPI's error body.
type detail[T any] struct {
	Detail T `json:"detail"`
}

func (s *server) serve(c *api.Call) error {
	r, ok := s.routes[path.Clean("/"+c.Path)]
	switch {
	case !ok:
		return c.Reply(http.StatusNotFound, detail[string]{"Not Found"})
	case r.method != string(c.HTTP.Method()):
		return c.Reply(http.StatusMethodNotAllowed, detail[string]{"Method Not Allowed"})
	}
	return r.handler(c)
}

func sendError(c *api.Call, err error) {
	// Sending fails only if the client has gone, so those errors are dropped.
	switch invalid, isInvalid := errors.AsType[dialect.Invalid](err); {
	case isInvalid:
		_ = c.Reply(http.StatusUnprocessableEntity, detail[dialect.Invalid]{invalid})
	case errors.Is(err, proto.CodeUnauthorized) && header(c, "X-API-Key")+header(c, "Authorization") != "":
		_ = c.Reply(http.StatusUnauthorized, detail[string]{"Invalid API Key"})
	case errors.Is(err, proto.CodeUnauthorized) || errors.Is(err, proto.CodeForbidden):
		_ = c.Reply(http.StatusForbidden, detail[string]{"Not authenticated"})
	default:
		_ = send(c, statusException, dialect.ExceptionOf(err).Envelope())
	}
}

func header(c *api.Call, name string) string { return string(c.HTTP.Request.Header.Peek(name)) }

// call detects the dialect of a request, whose body may be nil.
func (s *server) call(c *api.Call, body *dialect.Body) dialect.Call {
	var detected dialect.Dialect
	switch {
	case len(c.HTTP.Request.Header.PeekAll("sandbox_id")) > 0 || body != nil && body.Has("sandbox_id"):
		detected = dialect.Rocklet
	case header(c, "X-API-Key") != "" || header(c, proto.HeaderRequestID) != "":
		detected = dialect.SWEReX
	}
	call := dialect.Call{Dialect: cmp.Or(s.Forced, detected, s.Program, dialect.SWEReX), Backend: backend{s.native, s.replies, c}, Memory: &s.memory}
	if call.Dialect == dialect.SWEReX {
		call.RequestID = header(c, proto.HeaderRequestID)
	}
	return call
}

// A replyFunc makes the reply to a request.
type replyFunc func(*api.Call) (reply any, err error)

func constantReply(reply any) api.Handler {
	return func(c *api.Call) error { return c.Reply(http.StatusOK, reply) }
}

func translate[R any](s *server, method func(dialect.Call, context.Context, *dialect.Body) (*R, error), required ...string) replyFunc {
	return func(c *api.Call) (any, error) {
		body, err := readBody(c)
		if err != nil {
			return nil, err
		}
		body.Require(required...)
		return method(s.call(c, body), c.Context(), body)
	}
}

// writeFile keeps the request's share of memory until the content is on disk.
func (s *server) writeFile(c *api.Call) (reply any, err error) {
	err = withBody(c, func(body *dialect.Body) (err error) {
		reply, err = s.call(c, body).WriteFile(c.Context(), body)
		return err
	})
	return reply, err
}

func readBody(c *api.Call) (body *dialect.Body, err error) {
	err = withBody(c, func(parsed *dialect.Body) error {
		body = parsed
		return nil
	})
	return body, err
}

func withBody(c *api.Call, use func(*dialect.Body) error) error {
	if media, _, _ := mime.ParseMediaType(header(c, "Content-Type")); !strings.HasSuffix(media, "json") {
		return dialect.Invalid{{Type: "model_attributes_type", Location: []string{"body"}, Message: "Input should be sent as application/json"}}
	}
	return c.WithBody(func(data []byte) error {
		body, err := dialect.ParseBody(data)
		if err != nil {
			return err
		}
		return use(body)
	})
}

func (f replyFunc) handle(c *api.Call) error {
	reply, err := f(c)
	if err != nil {
		return err
	}
	return send(c, http.StatusOK, reply)
}

func send(c *api.Call, status int, reply any) error {
	long, ok := reply.(dialect.Long)
	if !ok {
		return c.Reply(status, reply)
	}
	c.HTTP.SetStatusCode(status)
	return long.WriteJSON(c.Stream("application/json", -1))
}

func (s *server) readFile(c *api.Call) error {
	body, err := readBody(c)
	if err != nil {
		return err
	}
	file := proto.FileQuery{Path: body.String("path", ""), FollowLink: true}
	if err := body.Err(); err != nil {
		return err
	}
	if info, err := s.native.Files.Stat(c.Context(), file); err == nil {
		if err := s.replies.takeForFile(c, file.Path, info.Size); err != nil {
			return err
		}
	}
	reply, err := s.call(c, body).ReadFile(c.Context(), body)
	if err != nil {
		return err
	}
	return send(c, http.StatusOK, reply)
}

func (s *server) upload(c *api.Call) error {
	form, err := dialect.ReadForm(header(c, "Content-Type"), c.Body())
	if err != nil {
		return err
	}
	defer form.Close()
	reply, err := s.call(c, nil).Upload(context.WithoutCancel(c.Context()), form)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, reply)
}

func (s *server) close(c *api.Call) error {
	if err := s.call(c, nil).Close(c.Context()); err != nil {
		return err
	}
	return c.Reply(http.StatusOK, struct{}{})
}

func (s *server) statistics(c *api.Call) error {
	stats, err := s.call(c, nil).Statistics(c.Context(), s.LogDir)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, stats)
}
