package k8s

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const auditLog = "audit.log"

// audited returns the supervisor's requests so far, but for its watches, and counts its heartbeats apart.
func (c *cluster) audited(t *testing.T) (requests []string, heartbeats int) {
	for line := range bytes.Lines(harness.Must(os.ReadFile(c.path(auditLog)))(t)) {
		var request struct{ Verb, RequestURI string }
		switch {
		case json.Unmarshal(line, &request) != nil, request.Verb == "watch": // The last line may still be being written.
		case strings.HasPrefix(request.RequestURI, "/livez"):
			heartbeats++
		default:
			requests = append(requests, request.Verb+" "+request.RequestURI)
		}
	}
	return requests, heartbeats
}

// requests bounds what a sandbox asks of the API server. It needs a supervisor inside the cluster, which forwards no port.
func (s scene) requests(t *testing.T) {
	const perCreate, perDelete, idleHeartbeats = 5, 5, 20
	seen, _ := s.audited(t)
	atMost := func(what string, most int) {
		t.Helper()
		all, _ := s.audited(t)
		made := slices.Clone(all[len(seen):])
		if t.Logf("%s made %d requests: %q", what, len(made), made); len(made) > most {
			t.Errorf("%s may make %d", what, most)
		}
		seen = all
	}
	box := s.create(t, proto.Spec{})
	atMost("a create and a command", perCreate)

	// These heartbeats outlast several probes and a full scan.
	_, before := s.audited(t)
	harness.Eventually(t, "the heartbeats of an idle time", func() error {
		if _, now := s.audited(t); now < before+idleHeartbeats {
			return errors.New("there are too few")
		}
		return nil
	})
	atMost("an idle sandbox", 0)

	harness.Must(box.Delete(harness.Context(t)))(t)
	atMost("a delete", perDelete)
}
