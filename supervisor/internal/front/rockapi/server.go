// Package rockapi serves the admin API of Alibaba's ROCK, so that its SDK works
// with only a base URL and a token changed. Each route is a translation onto
// native calls, made with the rights of the caller, so limits and history apply unchanged.
package rockapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// Prefix starts the path of every route.
const Prefix = "/apis/envs/sandbox/v1"

const (
	maxBody   = 32 << 20
	maxUpload = 4 << 30
)

// Native is the way to the native API.
type Native interface {
	// Connect returns a client that has the rights of r's caller.
	Connect(r *http.Request) *client.Client
	// NeedFullAccess refuses a read-only caller, ahead of work that a native call would refuse only later.
	NeedFullAccess(r *http.Request, to string) error
}

type server struct {
	native   Native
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

// New returns the handler of every path under [Prefix]. Whoever mounts it checks the caller's token.
func New(native Native) http.Handler {
	s := &server{native: native}
	s.hostName, _ = os.Hostname() // the SDK needs a string, and takes an empty one
	mux := http.NewServeMux()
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
	return mux
}

// A request is one call, and the way to the native API for its caller.
type request struct {
	*http.Request
	native *client.Client
	// body is that of a JSON request, and box is the sandbox that it names.
	body *dialect.Body
	box  *client.Sandbox
}

// An endpoint returns the result of a reply's envelope.
type endpoint func(request) (any, error)

func (s *server) enveloped(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := serve(request{Request: r, native: s.native.Connect(r)})
		writeEnvelope(w, result, err)
	}
}

func (s *server) posted(serve endpoint) http.HandlerFunc {
	return s.enveloped(func(r request) (any, error) {
		if err := r.readBody(); err != nil {
			return nil, err
		}
		return serve(r)
	})
}

// onSandbox finds the sandbox's id where the route has it: in the path, the query or the body.
func (s *server) onSandbox(serve endpoint) http.HandlerFunc {
	return s.enveloped(func(r request) (any, error) {
		place, id := "path", r.PathValue("id")
		if r.Method == http.MethodGet {
			place, id = "query", r.URL.Query().Get("sandbox_id")
		} else if id == "" {
			if err := r.readBody(); err != nil {
				return nil, err
			}
			place, id = "body", r.body.String("sandbox_id", "")
		}
		return r.within(place, id, serve)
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

func (r *request) readBody() error {
	data, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return proto.CodeTooLarge.Errorf("cannot take a body of more than %s", human.Size(maxBody)).WithHint("upload the content as a file")
	}
	if err != nil {
		return proto.CodeInvalidRequest.Errorf("cannot read the body: %w", err)
	}
	r.body, err = dialect.ParseBody(data)
	return err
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
	if err := s.native.NeedFullAccess(r.Request, "upload a file"); err != nil {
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
