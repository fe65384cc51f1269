package e2b

import (
	"iter"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/e2b/envd"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
)

// An opener implements [envd.Sandboxes].
type opener struct{ *Server }

func (o opener) Open(r *http.Request, id, token string) (envd.Sandbox, error) {
	b, err := o.Sandboxes.Get(id)
	if err != nil {
		return envd.Sandbox{}, err
	}
	if !b.Opens(token) {
		return envd.Sandbox{}, proto.CodeUnauthorized.Errorf("cannot open the sandbox %s without its own access token", id).
			WithHint("connect to it with the API key, which returns that token")
	}
	box, err := o.reach(r, b)
	return envd.Sandbox{Sandbox: box, User: b.Settings.User, WorkDir: b.Settings.WorkDir}, err
}

func (o opener) Tokens() iter.Seq2[string, string] { return o.Sandboxes.Tokens() }

// reach gives a request that b has admitted its rights, which end with that one sandbox.
func (s *Server) reach(r *http.Request, b sandboxes.Sandbox) (*calls.Sandbox, error) {
	return s.Sandboxes.Reach(r.Context(), s.Calls.For(calls.Caller{Name: s.Peer(r) + ", E2B"}), b)
}
