package e2b

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const maxBody = 4 << 20

// A handler returns an error only if it has sent nothing.
type handler func(*exchange) error

// An exchange is one request to the control plane, and its reply.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	client calls.Client
	bodies *jsonbody.Budget
	// release gives back the memory of the request's body.
	release func()
}

// id is the sandbox in the route's path.
func (x *exchange) id() string { return x.r.PathValue("id") }

// decode takes an empty body for an empty object. It refuses a field that it does not know, since that may be a restriction.
func (x *exchange) decode(into any) error {
	data, release, err := x.bodies.ReadRequest(x.w, x.r, maxBody)
	if err != nil {
		return err
	}
	if x.release = release; len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(into); err == nil {
		return nil
	}
	if field, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return notOffered("the option "+field[:min(len(field), 100)], "leave it out")
	}
	return proto.CodeInvalidRequest.Errorf("cannot read the request: %w", err)
}

// number returns a parameter of the query, or fallback if there is none.
func (x *exchange) number(name string, fallback int64) (int64, error) {
	text := x.r.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, proto.CodeInvalidRequest.Errorf("cannot use %.40q as %s, which is a whole number from 0 up", text, name)
	}
	return n, nil
}

func (x *exchange) reply(status int, body any) error {
	writeJSON(x.w, status, body)
	return nil
}

// done replies with no content, unless there is an error.
func (x *exchange) done(err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The caller may have left.
}
