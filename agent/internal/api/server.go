// Package api serves the agent's native routes. Every request, on any route, passes
// the same checks and bounds, is safe from panics, and leaves a line in access.log.
package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/files"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/network"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/session"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	prefix    = "/v1"
	maxHeader = 16 << 10

	// headerTimeout is how long a request may take to arrive, and stallTimeout how
	// long a body may make no progress in either direction.
	headerTimeout = 30 * time.Second
	stallTimeout  = 5 * time.Minute
	// idleTimeout is well above a client's own, so that the client is the one to close.
	idleTimeout = 10 * time.Minute
)

// Services are what the routes call.
type Services struct {
	Commands *command.Registry
	Monitor  *monitor.Monitor
	Journal  *journal.Journal
	Spawner  *process.Spawner
	Sessions *session.Manager
	Files    *files.System
	Network  *network.Gateway
}

// A Handler serves one request. An error becomes the reply, or aborts one that has begun.
type Handler func(*Call) error

// A Server serves one agent on any number of listeners.
type Server struct {
	Services
	http      *fasthttp.Server
	routes    []route
	fallback  Fallback
	token     []byte
	budget    *memory.Budget
	watches   *files.Watches
	startedAt time.Time
	// base ends when the server shuts down.
	base     context.Context
	shutdown context.CancelCauseFunc
}

// A route matches before, then a parameter if it has one, then after.
type route struct {
	method, before, after string
	hasParam              bool
	handler               Handler
}

// A Fallback serves every path outside /v1. The zero value serves none.
type Fallback struct {
	Handler Handler
	// Fail writes the reply for an error there, a missing token or a panic included.
	Fail func(*Call, error)
}

// New returns a server. An empty token means that none is asked for.
func New(services Services, token string, fallback Fallback) *Server {
	s := &Server{Services: services, fallback: fallback, budget: services.Commands.Memory(), startedAt: time.Now().UTC()}
	s.watches = files.NewWatches(services.Files, s.budget.Sockets)
	if token != "" {
		sum := sha256.Sum256([]byte(token))
		s.token = sum[:]
	}
	s.base, s.shutdown = context.WithCancelCause(context.Background())
	s.http = &fasthttp.Server{
		Handler: s.serve, ErrorHandler: s.malformed, Logger: quiet{},
		ReadBufferSize: maxHeader, ReadTimeout: headerTimeout, IdleTimeout: idleTimeout,
		StreamRequestBody: true, MaxRequestBodySize: smallBody, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, NoDefaultContentType: true, NoDefaultDate: true, SecureErrorLogMessage: true,
		// The listeners bound connections. This only keeps the server's bookkeeping small.
		Concurrency: 4 * maxConnections,
		// The server wakes this often to end spare goroutines. Its default of 10 seconds would be a third of an idle agent's CPU time.
		MaxIdleWorkerDuration: idleTimeout,
	}
	s.register()
	return s
}

// quiet drops fasthttp's log lines about broken connections, which their clients report.
type quiet struct{}

func (quiet) Printf(string, ...any) {}

func (s *Server) handle(r proto.Route, handler Handler) {
	before, rest, hasParam := strings.Cut(prefix+r.Path, "{")
	_, after, _ := strings.Cut(rest, "}")
	s.routes = append(s.routes, route{method: r.Method, before: before, after: after, hasParam: hasParam, handler: handler})
}

func (r *route) match(path string) (param string, ok bool) {
	if !r.hasParam {
		return "", path == r.before
	}
	rest, hasBefore := strings.CutPrefix(path, r.before)
	param, hasAfter := strings.CutSuffix(rest, r.after)
	if !hasBefore || !hasAfter || param == "" || strings.Contains(param, "/") {
		return "", false
	}
	param, err := url.PathUnescape(param)
	return param, err == nil
}

func (s *Server) serve(request *fasthttp.RequestCtx) {
	c := newCall(s, request)
	fail := (*Call).fail
	if s.isFallback(c.Path) {
		fail = s.fallback.Fail
	}
	err := s.safely(c, s.dispatch)
	brokeOff := err != nil && c.hijacked
	if err != nil && !brokeOff {
		request.Response.ResetBody()
		c.stream = nil
		if s.safely(c, func(c *Call) error { fail(c, err); return nil }) != nil {
			c.fail(err)
		}
	}
	c.finish(brokeOff)
	s.logAccess(c, err, brokeOff)
}

func (s *Server) isFallback(path string) bool {
	return s.fallback.Handler != nil && path != prefix && !strings.HasPrefix(path, prefix+"/")
}

// safely turns a panic into an error, since it would end PID 1 and with it the sandbox.
func (s *Server) safely(c *Call, handler Handler) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Journal.Add(&proto.LogRecord{
				Log: proto.LogAgent, Level: proto.LevelError, RequestID: c.ID,
				Message: human.Cut(fmt.Sprintf("panic in a handler: %v\n%s", cause, debug.Stack()), 8<<10),
			})
			err = proto.CodeInternal.Errorf("cannot serve the request: the agent has a bug").
				WithHint("report it, with the lines of agent.log for request %s", c.ID)
		}
	}()
	return handler(c)
}

func (s *Server) dispatch(c *Call) error {
	if err := s.authorize(c); err != nil {
		c.HTTP.SetConnectionClose()
		return err
	}
	if s.isFallback(c.Path) {
		return s.fallback.Handler(c)
	}
	for i := range s.routes {
		if r := &s.routes[i]; r.method == string(c.HTTP.Method()) {
			if param, ok := r.match(c.Path); ok {
				c.Param = param
				return r.handler(c)
			}
		}
	}
	return proto.CodeRouteNotFound.Errorf("the agent has no route %.20s %.200s", c.HTTP.Method(), c.Path).WithHint("see openapi.yaml")
}

func (s *Server) authorize(c *Call) error {
	switch {
	case c.conn.access == Trusted:
		return nil
	case s.token == nil && c.conn.fromInside(s.Spawner.Tree):
		return proto.CodeForbidden.Errorf("cannot serve a process that the agent itself has started").WithHint("call from outside the sandbox")
	case s.token == nil:
		return nil
	}
	given := c.HTTP.Request.Header.Peek("X-API-Key")
	if scheme, rest, _ := bytes.Cut(c.HTTP.Request.Header.Peek("Authorization"), []byte(" ")); bytes.EqualFold(scheme, []byte("Bearer")) {
		given = bytes.TrimSpace(rest)
	}
	if sum := sha256.Sum256(given); subtle.ConstantTimeCompare(sum[:], s.token) == 1 {
		return nil
	}
	c.HTTP.Response.Header.Set("WWW-Authenticate", "Bearer")
	return proto.CodeUnauthorized.Errorf("cannot serve the request: its token is missing or wrong").
		WithHint(`send the agent's token as "Authorization: Bearer TOKEN"`)
}

// malformed answers bytes that are not an HTTP request.
func (s *Server) malformed(request *fasthttp.RequestCtx, err error) {
	c := &Call{HTTP: request}
	c.fail(proto.CodeInvalidRequest.Errorf("cannot read the request: %w", err).
		WithHint("send HTTP/1.1 with at most %s of headers, within %v", human.Size(maxHeader), headerTimeout))
}

func (s *Server) logAccess(c *Call, err error, brokeOff bool) {
	status := c.HTTP.Response.StatusCode()
	// A probe comes every few seconds for ever, and reading the logs must not add to them.
	if c.unlogged || status == fasthttp.StatusOK && (c.Path == prefix+proto.RouteHealth.Path || c.Path == prefix+proto.RouteJournal.Path) {
		return
	}
	record := &proto.LogRecord{
		Log: proto.LogAccess, RequestID: c.ID, CommandID: c.commandID, Message: "request served",
		Method: human.Cut(string(c.HTTP.Method()), 20), Path: human.Cut(c.Path, 512),
		Status: status, Duration: proto.MillisOf(time.Since(c.HTTP.Time())),
	}
	if err != nil {
		// The code alone, since a message may quote the request.
		record.Level, record.Message = proto.LevelWarn, "request failed: "+string(proto.ErrorOf(err).Code)
	}
	if brokeOff {
		record.Message = "the reply broke off"
	} else if status >= fasthttp.StatusInternalServerError {
		record.Level = proto.LevelError
	}
	s.Journal.Add(record)
}

// Shutdown stops listening, ends every call's context, and waits until ctx ends for replies to be sent.
func (s *Server) Shutdown(ctx context.Context) {
	s.shutdown(proto.CodeAgentStopping.Errorf("the sandbox is stopping").WithHint("start it again"))
	_ = s.http.ShutdownWithContext(ctx) // a client that is too slow loses its reply
}
