// Package api serves a supervisor's native API, from the table in [proto.Routes].
//
// It authenticates, decodes and encodes, and leaves all else to package calls. Each route
// has one entry in routes.go. A handler returns an error, and one place turns it into a reply.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/evidence"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/recorder"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const sandboxPrefix = "/v1/sandboxes/{sandbox}"

// Options are what a Server is made of.
type Options struct {
	Calls *calls.Service
	// Recorder answers the routes that only read logs, events and samples.
	Recorder *recorder.Recorder
	Evidence *evidence.Reader
	Tokens   Tokens
	Bodies   *jsonbody.Budget
	// Others are the handlers outside the native API, by their pattern for [http.ServeMux].
	Others map[string]OtherHandler
	// Guest, if set, shares the listeners.
	Guest Guest
	// Doctor checks the host.
	Doctor func(ctx context.Context, readOnly bool) []proto.Check
	// Driver and Namespace are shown in the supervisor's health.
	Driver, Namespace string
	Log               *slog.Logger
}

// An OtherHandler serves callers that have any token. It must change nothing except through
// client, which has the caller's rights.
type OtherHandler func(w http.ResponseWriter, r *http.Request, client calls.Client)

// A Server answers every route of a supervisor.
type Server struct {
	Options
	mux     *http.ServeMux
	replays chan struct{}
	reports chan struct{}
	active  activity
}

// New returns a server that is ready to [Server.Serve].
func New(options Options) *Server {
	s := &Server{Options: options, mux: http.NewServeMux(), replays: make(chan struct{}, maxReplays), reports: make(chan struct{}, maxReports)}
	handlers := s.handlers()
	for _, route := range proto.Routes() {
		prefix := sandboxPrefix
		if route.Scope == proto.ScopeSupervisor {
			prefix = "/v1"
		}
		s.mux.Handle(route.Method+" "+prefix+route.Path, s.serve(route, handlers[route]))
	}
	anyToken := proto.Route{Scope: proto.ScopeSupervisor, ReadOnly: true}
	for pattern, other := range options.Others {
		s.mux.Handle(pattern, s.serve(anyToken, func(x *exchange) error {
			other(x.w, x.r, x.client)
			return nil
		}))
	}
	s.mux.Handle("/", s.serve(anyToken, s.noRoute))
	return s
}

func (s *Server) serve(route proto.Route, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer s.active.enter()()
		x := &exchange{w: w, r: r, ctx: r.Context(), route: route, bodies: s.Bodies}
		err := s.admit(x)
		if err == nil {
			err = s.run(x, handle)
		}
		if err != nil {
			s.fail(x, err)
		}
	}
}

// admit finds out who is calling, whether they may, and which sandbox they mean.
func (s *Server) admit(x *exchange) error {
	requestID := x.r.Header.Get(proto.HeaderRequestID)
	if ident.Check("a request id", requestID) != nil {
		requestID = ident.New("req")
	}
	x.w.Header().Set(proto.HeaderRequestID, requestID)
	caller, err := s.Tokens.Authenticate(x.r, bearer(x.r))
	if err != nil {
		x.w.Header().Set("WWW-Authenticate", "Bearer")
		// A caller without a token must not hold a connection by sending a body slowly.
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(closeTimeout))
		return err
	}
	caller.RequestID = requestID
	x.client = s.Calls.For(caller)
	if err := caller.May(x.route); err != nil || x.route.Scope == proto.ScopeSupervisor {
		return err
	}
	x.box = x.client.Sandbox(x.param("sandbox"))
	return x.box.Err()
}

// run keeps a handler's panic from being taken for a broken connection.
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
	wire := proto.ErrorOf(calls.Interrupted(x.ctx, err))
	if wire.Code == proto.CodeInternal && x.ctx.Err() == nil {
		s.Log.Error("a request failed", "route", x.route.Name, "request_id", x.client.RequestID, "error", err)
	}
	if x.uploading {
		// A read of the body may still be waiting for the caller. Without this, the reply would wait for that read.
		x.w.Header().Set("Connection", "close")
	}
	switch {
	case x.socket != nil:
		x.socket.fail(wire)
	case x.begun:
		panic(http.ErrAbortHandler) // Otherwise the part that was sent would pass for the whole.
	default:
		if x.reply(wire.Code.Status(), proto.ErrorReply{Error: wire}) == nil && x.uploading {
			x.discardUpload()
		}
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
