package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/rockapi"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

func TestEveryRouteHasAHandler(t *testing.T) {
	handlers := new(Server).handlers()
	for _, route := range proto.Routes() {
		if handlers[route] == nil {
			t.Errorf("%s has none", route.Name)
		}
	}
}

func TestNoOtherRouteIsReachedWithoutAToken(t *testing.T) {
	s := New(Options{Tokens: NewTokens([]string{"full"}, nil), Others: map[string]OtherHandler{
		rockapi.Prefix + "/": func(w http.ResponseWriter, _ *http.Request, _ calls.Client) { w.WriteHeader(http.StatusTeapot) },
	}})
	for _, route := range rockapi.Routes() {
		method, path, _ := strings.Cut(route, " ")
		for token, want := range map[string]int{"": http.StatusUnauthorized, "full": http.StatusTeapot} {
			r, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
			r.Header.Set("XRL-Authorization", "Bearer "+token)
			if s.mux.ServeHTTP(reply, r); reply.Code != want {
				t.Errorf("%s with %q: got %d, want %d", route, token, reply.Code, want)
			}
		}
	}
}

func TestAuthenticate(t *testing.T) {
	s := &Server{Options: Options{Tokens: NewTokens([]string{"old", "new"}, []string{"look"})}}
	remote, local := peer{name: "192.0.2.1"}, peer{name: "ada", local: true}
	for _, c := range []struct {
		from          peer
		header, value string
		want          calls.Caller
	}{
		{remote, "Authorization", "Bearer new", calls.Caller{Name: "192.0.2.1"}},
		{remote, "Authorization", "bearer  old ", calls.Caller{Name: "192.0.2.1"}},
		{remote, "XRL-Authorization", "Bearer look", calls.Caller{Name: "192.0.2.1, read-only", ReadOnly: true}},
		{remote, "Authorization", "Bearer ne", calls.Caller{}},
		{remote, "Authorization", "Bearer ", calls.Caller{}},
		{remote, "Authorization", "Basic new", calls.Caller{}},
		{remote, proto.HeaderCaller, "root", calls.Caller{}},
		{peer{}, "Accept", "*/*", calls.Caller{}},
		{local, "Authorization", "Bearer look", calls.Caller{Name: "ada, read-only", ReadOnly: true}},
		{local, proto.HeaderCaller, "cli (root)\t!", calls.Caller{Name: `cli root\t! (ada)`}},
	} {
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), peerKey{}, c.from), "GET", "/", nil)
		r.Header.Set(c.header, c.value)
		if got, err := s.Tokens.Authenticate(r, bearer(r)); (err != nil) != (c.want == calls.Caller{}) || err == nil && got != c.want {
			t.Errorf("%s: %q from %+v: got %+v, %v", c.header, c.value, c.from, got, err)
		}
	}
}
