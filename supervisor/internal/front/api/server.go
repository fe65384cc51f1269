// Package api serves a supervisor's native API, from the table in [proto.Routes].
//
// Each request passes the same gate: who is calling, whether they may, and which sandbox
// they mean. A handler then returns an error, and one place turns it into a reply.
package api

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/recorder"
)

const sandboxPrefix = "/v1/sandboxes/{sandbox}"

// Options are what a Server is made of.
type Options struct {
	Sandboxes *sandbox.Manager
	History   *history.History
	Recorder  *recorder.Recorder
	Guard     agentconn.Limits
	Tokens    Tokens
	// Doctor checks the host.
	Doctor func(ctx context.Context, recordingProblems []string) []proto.Check
	// Driver and Namespace are shown in the supervisor's health.
	Driver, Namespace string
	Log               *slog.Logger
}

// A Server answers every route of a supervisor.
type Server struct {
	sessionBoots sync.Map
	Options
	mux     *http.ServeMux
	inner   *pipeListener
	replays chan struct{}
	active  activity
}

// A handler answers one route. An error that it returns becomes the reply or, if the
// reply has begun, breaks the connection.
type handler func(*exchange) error

// New returns a server that is ready to [Server.Serve].
func New(options Options) *Server {
	s := &Server{Options: options, mux: http.NewServeMux(), inner: newPipeListener(), replays: make(chan struct{}, maxReplays)}
	handlers := s.handlers()
	for _, route := range proto.Routes() {
		prefix := sandboxPrefix
		if route.Scope == proto.ScopeSupervisor {
			prefix = "/v1"
		}
		s.mux.Handle(route.Method+" "+prefix+route.Path, s.gate(route, handlers[route]))
	}
	s.mux.Handle("/", s.gate(proto.Route{Scope: proto.ScopeSupervisor, ReadOnly: true}, s.noRoute))
	return s
}

func (s *Server) handlers() map[proto.Route]handler {
	handlers := s.agentRoutes()
	maps.Copy(handlers, s.lifecycleRoutes())
	maps.Copy(handlers, s.historyRoutes())
	maps.Copy(handlers, s.recorderRoutes())
	return handlers
}

// Mount serves pattern, which is outside the native API, to callers with any token.
// The handler must change nothing but through [Server.Connect], where the caller's rights apply.
func (s *Server) Mount(pattern string, h http.Handler) {
	s.mux.Handle(pattern, s.gate(proto.Route{Scope: proto.ScopeSupervisor, ReadOnly: true}, func(x *exchange) error {
		h.ServeHTTP(x.w, x.r.WithContext(context.WithValue(x.ctx(), callerKey{}, x.caller)))
		return nil
	}))
}

func (s *Server) gate(route proto.Route, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer s.active.enter()()
		x := &exchange{w: w, r: r, route: route, arrived: time.Now()}
		err := s.admit(x)
		if err == nil {
			err = s.run(x, handle)
		}
		if err != nil {
			s.fail(x, err)
		}
	}
}

func (s *Server) admit(x *exchange) (err error) {
	chosen := x.r.Header.Get(proto.HeaderRequestID)
	if x.requestID = chosen; ident.Check("a request id", chosen) != nil {
		x.requestID = ident.New("req")
	}
	x.w.Header().Set(proto.HeaderRequestID, x.requestID)
	if x.caller, err = s.authenticate(x.r); err != nil {
		x.w.Header().Set("WWW-Authenticate", "Bearer")
		// A stranger must not hold a connection by sending a body slowly.
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(linger))
		return err
	}
	if !x.route.ReadOnly {
		if err := x.caller.needFullAccess("call " + string(x.route.Name)); err != nil {
			return err
		}
	}
	if x.route.Scope != proto.ScopeSupervisor {
		x.box, err = s.Sandboxes.Identify(x.r.PathValue("sandbox"))
	}
	return err
}

// run keeps a handler's panic from being taken for a broken connection, and its call from staying pending.
func (s *Server) run(x *exchange, handle handler) (err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			panic(cause)
		default:
			s.Log.Error("a request panicked", "route", x.route.Name, "panic", cause, "stack", string(debug.Stack()))
			err = proto.CodeInternal.Errorf("the supervisor failed on this request: %v", cause).WithHint("report it, with the supervisor's log")
		}
	}()
	return handle(x)
}

// fail is the one place where an error becomes a reply.
func (s *Server) fail(x *exchange, err error) {
	wire := proto.ErrorOf(x.interrupted(err))
	if wire.Code == proto.CodeInternal && x.ctx().Err() == nil {
		s.Log.Error("a request failed", "route", x.route.Name, "request_id", x.requestID, "error", err)
	}
	x.recordFailure(wire)
	switch {
	case x.socket != nil:
		x.socket.fail(wire)
	case x.begun:
		panic(http.ErrAbortHandler) // or the part that was sent would pass for the whole
	default:
		_ = x.reply(wire.Code.Status(), proto.ErrorReply{Error: wire})
	}
}

func (s *Server) noRoute(x *exchange) error {
	err := proto.CodeRouteNotFound.Errorf("there is no route %s %.200q", x.r.Method, x.r.URL.Path)
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: x.r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) > 0 {
		return err.WithHint("that path takes %s", strings.Join(allowed, " or "))
	}
	return err.WithHint("see openapi.yaml: a sandbox's routes are under /v1/sandboxes/NAME")
}
