// Package envd answers what E2B's daemon in each sandbox would.
package envd

import (
	"errors"
	"iter"
	"log/slog"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// Version is the release of E2B's daemon whose features are served.
const Version = "0.6.4"

// A Sandbox is one that a request may use, with its defaults.
type Sandbox struct {
	*calls.Sandbox
	User, WorkDir string
	Env           map[string]string
}

// Sandboxes finds sandboxes, and checks their tokens.
type Sandboxes interface {
	Open(r *http.Request, id, token string) (Sandbox, error)
	Tokens() iter.Seq2[string, string]
}

// New returns a handler that says whether a sandbox runs.
func New(sandboxes Sandboxes, _ *jsonbody.Budget, _ *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, r *http.Request) {
		switch _, err := sandboxes.Open(r, r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("X-Access-Token")); {
		case errors.Is(err, proto.CodeUnauthorized):
			http.Error(w, err.Error(), http.StatusUnauthorized)
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadGateway)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	})
	return mux
}
