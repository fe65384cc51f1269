package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/rockapi"
)

func TestEveryRouteHasAHandler(t *testing.T) {
	handlers := new(Server).handlers()
	for _, route := range proto.Routes() {
		if handlers[route] == nil {
			t.Errorf("%s has none", route.Name)
		}
	}
}

func TestNoMountedRouteIsReachedWithoutAToken(t *testing.T) {
	s := New(Options{Tokens: NewTokens([]string{"full"}, nil)})
	s.Mount(rockapi.Prefix+"/", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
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
		want          caller
	}{
		{remote, "Authorization", "Bearer new", caller{name: "192.0.2.1"}},
		{remote, "Authorization", "bearer  old ", caller{name: "192.0.2.1"}},
		{remote, "XRL-Authorization", "Bearer look", caller{name: "192.0.2.1, read-only", readOnly: true}},
		{remote, "Authorization", "Bearer ne", caller{}},
		{remote, "Authorization", "Bearer ", caller{}},
		{remote, "Authorization", "Basic new", caller{}},
		{remote, proto.HeaderCaller, "root", caller{}},
		{peer{}, "Accept", "*/*", caller{}},
		{local, "Authorization", "Bearer look", caller{name: "ada, read-only", readOnly: true}},
		{local, proto.HeaderCaller, "cli (root)\t!", caller{name: `cli root\t! (ada)`}},
		{peer{inner: &caller{name: "in", readOnly: true}}, "Authorization", "Bearer new", caller{name: "in", readOnly: true}},
	} {
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), peerKey{}, c.from), "GET", "/", nil)
		r.Header.Set(c.header, c.value)
		if got, err := s.authenticate(r); (err != nil) != (c.want == caller{}) || err == nil && got != c.want {
			t.Errorf("%s: %q from %+v: got %+v, %v", c.header, c.value, c.from, got, err)
		}
	}
}
