// Package rockapi serves the admin API of Alibaba's ROCK, so that its SDK works
// with only a base URL and a token changed. Each route is a translation onto
// native calls, made with the rights of the caller, so limits and history apply unchanged.
package rockapi

import (
	"context"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// Prefix starts the path of every route.
const Prefix = "/apis/envs/sandbox/v1"

const (
	maxBody   = 32 << 20
	maxUpload = 4 << 30
)

// A Client makes native calls with the rights of one caller. It is the part of [calls.Client] that is used here.
type Client interface {
	May(proto.Route) error
	Create(context.Context, proto.Spec, proto.OperationQuery) (*proto.Operation, error)
	Operation(ctx context.Context, id string, wait time.Duration) (*proto.Operation, error)
	Sandboxes(context.Context, proto.SandboxQuery) ([]proto.Sandbox, error)
	Sandbox(ref string) Sandbox
}

// A Sandbox is the part of [calls.Sandbox] that is used here.
type Sandbox interface {
	dialect.Backend
	Name() string
	Status(context.Context) (*proto.Sandbox, error)
	Health(context.Context) (*proto.AgentHealth, error)
	Events(context.Context, proto.TimelineQuery) ([]proto.Event, error)
	Start(context.Context, proto.OperationQuery) (*proto.Operation, error)
	Stop(context.Context, proto.OperationQuery) (*proto.Operation, error)
	Delete(context.Context, proto.OperationQuery) (*proto.Operation, error)
	DialPort(ctx context.Context, port uint16) (*calls.Tunnel, error)
}

type callsClient struct{ calls.Client }

func (c callsClient) Sandbox(ref string) Sandbox { return c.Client.Sandbox(ref) }

type server struct {
	mux      *http.ServeMux
	bodies   *jsonbody.Budget
	memory   dialect.Memory
	hostName string
}

// A route with no method takes any.
type route struct {
	method, path string
	serve        http.HandlerFunc
}

func (s *server) routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	return []route{
		{post, "/start_async", s.posted(s.startAsync)},
		{post, "/start", s.posted(s.start)},
		{post, "/stop", s.onSandbox(stop)},
		{post, "/delete", s.onSandbox(remove)},
		{post, "/restart", s.onSandbox(s.restart)},
		{post, "/sandboxes/{id}/restart", s.onSandbox(s.restart)},

		{get, "/get_status", s.onSandbox(s.status)},
		{get, "/is_alive", s.onSandbox(s.isAlive)},
		{get, "/sandboxes", s.enveloped(s.list)},
		{post, "/sandboxes/batch", s.posted(s.batch)},

		{post, "/execute", translated(s, dialect.Call.Execute)},
		{post, "/create_session", translated(s, dialect.Call.CreateSession)},
		{post, "/run_in_session", translated(s, dialect.Call.RunInSession)},
		{post, "/close_session", translated(s, dialect.Call.CloseSession)},
		{post, "/read_file", translated(s, readFile)},
		{post, "/write_file", translated(s, dialect.Call.WriteFile)},
		{post, "/upload", s.enveloped(s.upload)},
		{get, "/get_sandbox_statistics", translated(s, statistics)},
		{get, "/sandboxes/{id}/portforward", s.forwardPort},

		// A null token tells the SDK that there is no object store, and it uploads directly.
		{get, "/get_token", s.enveloped(func(request) (any, error) { return nil, nil })},
		{post, "/commit", s.lacking(errNoCommit)},
		{get, "/commit/{id}", s.lacking(errNoCommit)},
		{post, "/sandboxes/{id}/archive", s.lacking(errNoArchive)},
		{"", "/sandboxes/{id}/proxy", noProxy},
		{"", "/sandboxes/{id}/proxy/{path...}", noProxy},
		{"", "/sandboxes/{id}/vnc", noProxy},
		{"", "/sandboxes/{id}/vnc/{path...}", noProxy},
	}
}

// Routes lists each route as "METHOD PATH". One that takes any method is listed with GET.
func Routes() []string {
	var patterns []string
	for _, route := range new(server).routes() {
		if route.method == "" {
			route.method = http.MethodGet
		}
		patterns = append(patterns, route.method+" "+Prefix+route.path)
	}
	return patterns
}

// New returns the handler of every path under [Prefix]. It must be given a client that has the caller's rights.
func New(bodies *jsonbody.Budget) func(http.ResponseWriter, *http.Request, calls.Client) {
	s := newServer(bodies)
	return func(w http.ResponseWriter, r *http.Request, client calls.Client) { s.serve(w, r, callsClient{client}) }
}

type clientKey struct{}

func (s *server) serve(w http.ResponseWriter, r *http.Request, client Client) {
	s.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), clientKey{}, client)))
}

func clientOf(r *http.Request) Client {
	client, _ := r.Context().Value(clientKey{}).(Client) // Every request comes through serve.
	return client
}

func newServer(bodies *jsonbody.Budget) *server {
	mux := http.NewServeMux()
	s := &server{mux: mux, bodies: bodies}
	s.hostName, _ = os.Hostname() // The SDK needs a string, and takes an empty one.
	for _, route := range s.routes() {
		mux.HandleFunc(Prefix+route.path, func(w http.ResponseWriter, r *http.Request) {
			if route.method != "" && r.Method != route.method {
				w.Header().Set("Allow", route.method)
				writeDetail(w, http.StatusMethodNotAllowed, "Method Not Allowed")
				return
			}
			route.serve(w, r)
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { writeDetail(w, http.StatusNotFound, "Not Found") })
	return s
}

// A request is one call, with a client that has its caller's rights.
type request struct {
	*http.Request
	reply  http.ResponseWriter
	native Client
	// body is that of a JSON request, and box is the sandbox that it names.
	body *dialect.Body
	box  Sandbox
}

// An endpoint returns the result of a reply's envelope.
type endpoint func(request) (any, error)

func (s *server) enveloped(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := serve(request{Request: r, reply: w, native: clientOf(r)})
		writeEnvelope(w, result, err)
	}
}

func (s *server) posted(serve endpoint) http.HandlerFunc { return s.enveloped(s.withBody(serve)) }

func (s *server) withBody(serve endpoint) endpoint {
	return func(r request) (any, error) {
		data, release, err := s.bodies.ReadRequest(r.reply, r.Request, maxBody)
		if err != nil {
			return nil, err
		}
		defer release()
		if r.body, err = dialect.ParseBody(data); err != nil {
			return nil, err
		}
		return serve(r)
	}
}

// onSandbox finds the sandbox's id where the route has it: in the path, the query or the body.
func (s *server) onSandbox(serve endpoint) http.HandlerFunc {
	inBody := s.withBody(func(r request) (any, error) { return r.within("body", r.body.String("sandbox_id", ""), serve) })
	return s.enveloped(func(r request) (any, error) {
		switch id := r.PathValue("id"); {
		case r.Method == http.MethodGet:
			return r.within("query", r.URL.Query().Get("sandbox_id"), serve)
		case id != "":
			return r.within("path", id, serve)
		}
		return inBody(r)
	})
}

func (r request) within(place, id string, serve endpoint) (any, error) {
	id = strings.TrimSpace(id)
	if id == "" {
		return nil, invalid(place, "sandbox_id", "Field required")
	}
	r.box = r.native.Sandbox(id)
	result, err := serve(r)
	return result, notStarted(id, err)
}

// translated serves a route that ROCK's admin passes on to a rocklet.
func translated[Reply any](s *server, serve func(dialect.Call, context.Context, *dialect.Body) (*Reply, error)) http.HandlerFunc {
	return s.onSandbox(func(r request) (any, error) { return serve(s.rocklet(r), r.Context(), r.body) })
}

func (s *server) rocklet(r request) dialect.Call {
	return dialect.Call{Dialect: dialect.Rocklet, Backend: r.box, Memory: &s.memory, Sandbox: r.box.Name()}
}

// readFile fails by its HTTP status, since the SDK reads the content without a look at the envelope.
func readFile(call dialect.Call, ctx context.Context, body *dialect.Body) (*dialect.ReadReply, error) {
	reply, err := call.ReadFile(ctx, body)
	if err != nil {
		return nil, statusError{err}
	}
	return reply, nil
}

func statistics(call dialect.Call, ctx context.Context, _ *dialect.Body) (*dialect.Statistics, error) {
	return call.Statistics(ctx, "/")
}

func (s *server) upload(r request) (any, error) {
	if err := r.native.May(proto.RouteWriteFile); err != nil {
		return nil, err
	}
	if r.ContentLength > maxUpload {
		return nil, proto.CodeTooLarge.Errorf("cannot take an upload of more than %s", human.Size(maxUpload)).WithHint("use `bulkhead cp`")
	}
	form, err := dialect.ReadForm(r.Header.Get("Content-Type"), http.MaxBytesReader(nil, r.Body, maxUpload))
	if err != nil {
		return nil, err
	}
	defer form.Close()
	return r.within("body", form.Value("sandbox_id"), func(r request) (any, error) {
		return s.rocklet(r).Upload(r.Context(), form)
	})
}
