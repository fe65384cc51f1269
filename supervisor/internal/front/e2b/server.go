// Package e2b serves the API of E2B, so that programs that were written for its SDKs run unchanged.
//
// One listener is both of E2B's addresses. This package answers the control plane, whose callers have a
// supervisor's token, and carries requests to a sandbox's ports. Package envd answers what E2B's
// daemon in each sandbox would. Callers of those two have only that sandbox's token.
package e2b

import (
	"cmp"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/e2b/envd"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/recorder"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

const (
	headerKey          = "X-Api-Key"
	headerSandbox      = "E2b-Sandbox-Id"
	headerPort         = "E2b-Sandbox-Port"
	headerToken        = "X-Access-Token"
	headerTrafficToken = "E2b-Traffic-Access-Token"

	// envdPort is where E2B's daemon listens in each sandbox.
	envdPort = "49983"
	// keyPrefix is what older SDKs demand at the start of a key.
	keyPrefix = "e2b_"
	// refusedTimeout keeps a caller without a token from holding a connection by sending a body slowly.
	refusedTimeout = 5 * time.Second
)

// Options are what a Server is made of.
type Options struct {
	Calls     *calls.Service
	Sandboxes *sandboxes.Registry
	Templates *templates.Catalog
	Builder   *templates.Builder
	// Recorder has the samples that are E2B's metrics.
	Recorder *recorder.Recorder
	Bodies   *jsonbody.Budget
	// Authenticate returns the caller that sent a request with a supervisor's token.
	Authenticate func(r *http.Request, token string) (calls.Caller, error)
	// Peer names the other end of a request's connection.
	Peer func(*http.Request) string
	// Domain ends the host names of ports. If it is empty, it is taken from each request.
	Domain string
	Log    *slog.Logger
}

// A Server answers the requests that it claims.
type Server struct {
	Options
	mux  *http.ServeMux
	envd http.Handler
}

// New returns a server.
func New(options Options) *Server {
	s := &Server{Options: options, mux: http.NewServeMux()}
	s.envd = envd.New(opener{s}, s.Bodies, s.Log)
	for pattern, handle := range s.routes() {
		s.mux.HandleFunc(pattern, s.withKey(handle))
	}
	s.mux.HandleFunc("PUT /templates/{template}/files/{hash}", s.withoutKey(s.upload))
	for _, path := range []string{"/health", "/files", "/envs", "/process.Process/", "/filesystem.Filesystem/"} {
		s.mux.Handle(path, s.envd)
	}
	return s
}

func (s *Server) routes() map[string]handler {
	routes := map[string]handler{
		"POST /sandboxes":                 s.create,
		"POST /v2/sandboxes":              s.create,
		"GET /sandboxes":                  s.listRunning,
		"GET /v2/sandboxes":               s.list,
		"GET /sandboxes/{id}":             s.info,
		"DELETE /sandboxes/{id}":          s.kill,
		"POST /sandboxes/{id}/connect":    s.connect,
		"POST /v2/sandboxes/{id}/connect": s.connect,
		"POST /sandboxes/{id}/resume":     s.resume,
		"POST /sandboxes/{id}/pause":      s.pause,
		"POST /sandboxes/{id}/timeout":    s.setTimeout,
		"POST /sandboxes/{id}/refreshes":  s.refresh,
		"PUT /sandboxes/{id}/network":     s.setNetwork,
		"GET /sandboxes/{id}/metrics":     s.metrics,
		"POST /sandboxes/{id}/fork":       s.fork,
		"POST /sandboxes/{id}/snapshots":  s.takeSnapshot,
		"GET /snapshots":                  s.listSnapshots,

		"POST /v3/templates":                              s.requestBuild,
		"POST /v2/templates":                              s.requestBuild,
		"GET /templates/{template}/files/{hash}":          s.grantUpload,
		"POST /v2/templates/{template}/builds/{build}":    s.startBuild,
		"GET /templates/{template}/builds/{build}/status": s.buildStatus,
		"GET /templates/{first}/{second}":                 s.aliasOrTags,
		"POST /templates/tags":                            s.addTags,
		"DELETE /templates/tags":                          s.removeTags,
		"DELETE /templates/{template}":                    s.deleteTemplate,
	}
	for path, refuse := range map[string]handler{
		"/sandboxes": noRoute, "/v2/sandboxes": noRoute, "/snapshots": noRoute, "/templates": noRoute, "/v2/templates": noRoute, "/v3/templates": noRoute,
		"/volumes": refusal(errVolumes), "/volumecontent": refusal(errVolumes), "/secrets": refusal(errSecrets),
	} {
		routes[path], routes[path+"/"] = refuse, refuse
	}
	return routes
}

// Claims reports whether a request is one of E2B's.
func (s *Server) Claims(r *http.Request) bool {
	if id, _ := addressee(r); id != "" {
		return true
	}
	_, pattern := s.mux.Handler(r)
	return pattern != ""
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch id, port := addressee(r); {
	case id == "":
		s.mux.ServeHTTP(w, r)
	case port == envdPort:
		r.Header.Set(headerSandbox, id)
		s.envd.ServeHTTP(w, r)
	default:
		s.forward(w, r, id, port)
	}
}

// addressee returns the sandbox and the port that a request names, by a host of the form PORT-ID.DOMAIN or else by its headers.
func addressee(r *http.Request) (id, port string) {
	label, _, _ := strings.Cut(r.Host, ".")
	if port, id, _ = strings.Cut(strings.ToLower(label), "-"); sandboxes.IsName(id) {
		return id, port
	}
	return r.Header.Get(headerSandbox), cmp.Or(r.Header.Get(headerPort), envdPort)
}

// domain is never empty, because a client would then send its sandbox's token to E2B's own domain.
func (s *Server) domain(r *http.Request) string {
	if s.Domain != "" {
		return s.Domain
	}
	host, port, err := net.SplitHostPort(r.Host)
	if addr, _ := netip.ParseAddr(host); err == nil && addr.IsLoopback() {
		return net.JoinHostPort("localhost", port) // Names below localhost resolve, and those below an address do not.
	}
	return cmp.Or(r.Host, "localhost")
}

func (s *Server) withKey(handle handler) http.HandlerFunc {
	return s.withoutKey(func(x *exchange) error {
		key := strings.TrimSpace(x.r.Header.Get(headerKey))
		caller, err := s.Authenticate(x.r, key)
		if bare, prefixed := strings.CutPrefix(key, keyPrefix); prefixed {
			if other, otherErr := s.Authenticate(x.r, bare); err != nil || otherErr == nil && other.ReadOnly {
				caller, err = other, otherErr
			}
		}
		if err != nil {
			return errKey
		}
		x.client = s.Calls.For(caller)
		return handle(x)
	})
}

func (s *Server) withoutKey(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{w: w, r: r, ctx: r.Context(), bodies: s.Bodies, release: func() {}}
		defer func() { x.release() }()
		if err := handle(x); err != nil {
			s.fail(x, err)
		}
	}
}
