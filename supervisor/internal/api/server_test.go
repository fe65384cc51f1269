package api

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestEveryRouteHasAHandler(t *testing.T) {
	handlers := new(Server).handlers()
	for _, route := range proto.Routes() {
		if handlers[route] == nil {
			t.Errorf("%s has none", route.Name)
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
