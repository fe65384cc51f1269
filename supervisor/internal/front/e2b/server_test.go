package e2b

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
)

func TestOnlyE2BsRequestsAreClaimed(t *testing.T) {
	s := New(Options{})
	for target, want := range map[string]bool{
		"http://host/v2/sandboxes":                               true,
		"http://host/templates/aliases/tags":                     true,
		"http://host/volumes/x":                                  true,
		"http://host/process.Process/Start":                      true,
		"http://80-e2b0123456789abcdef0123.host:1/v1/sandboxes":  true,
		"http://80-e2b.example.com/v1/sandboxes":                 false,
		"http://host/metrics":                                    false,
		"http://host/apis/envs/sandbox/v1/sandboxes/x/something": false,
	} {
		if got := s.Claims(httptest.NewRequest(http.MethodGet, target, nil)); got != want {
			t.Errorf("%s: claimed is %v", target, got)
		}
	}
	for _, route := range proto.Routes() {
		for _, prefix := range []string{"/v1", "/v1/sandboxes/box"} {
			if s.Claims(httptest.NewRequest(route.Method, prefix+route.Fill("x"), nil)) {
				t.Errorf("the native route %s is claimed", route.Name)
			}
		}
	}
}

func TestNoRestrictionIsAcceptedAndIgnored(t *testing.T) {
	for body, feature := range map[string]string{
		`{"iam": {"tokens": {}}}`:                     "iam",
		`{"network": {"dnsServers": ["192.0.2.1"]}}`:  "dnsServers",
		`{"network": {"allowIn": ["192.0.2.0/24"]}}`:  "allowIn",
		`{"readOnlyRoot": true}`:                      "readOnlyRoot",
		`{"network": {"rules": {"example.com": []}}}`: "network.rules",
		`{"iam": null, "volumeMounts": [], "network": {"rules": {}, "egressProxy": null, "allowPublicTraffic": null}}`: "",
		``: "",
	} {
		x := &exchange{w: httptest.NewRecorder(), r: httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), bodies: jsonbody.NewBudget()}
		var req createRequest
		err := x.decode(&req)
		if err == nil {
			_, err = req.choices()
		}
		if refused := errors.Is(err, proto.CodeUnsupported) && strings.Contains(err.Error(), feature); feature == "" && err != nil || feature != "" && !refused {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func TestAPageIsNotMovedByWhatComesAndGoes(t *testing.T) {
	page := func(query string, items ...string) (got []string, next string) {
		w := httptest.NewRecorder()
		err := replyPage(&exchange{w: w, r: httptest.NewRequest(http.MethodGet, "/?"+query, nil)}, items, func(item string) string { return item })
		if err = errors.Join(err, json.Unmarshal(w.Body.Bytes(), &got)); err != nil {
			t.Fatal(err)
		}
		return got, w.Header().Get("X-Next-Token")
	}
	first, next := page("limit=2", "b", "d", "a", "c")
	second, last := page("limit=2&nextToken="+next, "e", "a", "b", "d")
	if got := slices.Concat(first, second); !slices.Equal(got, []string{"d", "c", "b", "a"}) || last != "" {
		t.Errorf("the pages hold %q, and the last has the token %q", got, last)
	}
}
