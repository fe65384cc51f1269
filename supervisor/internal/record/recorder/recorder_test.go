package recorder

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// statusErrors stands in for a manager, and gives each id's error.
type statusErrors struct {
	Sandboxes
	of map[string]error
}

func (s statusErrors) Status(id string) (proto.Sandbox, error) { return proto.Sandbox{}, s.of[id] }

func TestRecordOfAnUnknownSandboxGoesWithItsLastLine(t *testing.T) {
	fates := map[string]error{"known": nil, "unreadable": proto.CodeStoreUnavailable, "orphan": proto.CodeSandboxNotFound}
	r := openWith(t, statusErrors{of: fates})
	for id := range fates {
		SandboxLogger(r.log, r.archive).Info("a line", "sandbox_id", id)
		r.Event(proto.Event{SandboxID: id, Time: epoch})
	}
	for _, expired := range []bool{false, true} {
		now := time.Now()
		if expired {
			now = now.Add(2 * r.config.LogRetention)
		}
		r.sweep(now)
		for id := range fates {
			_, missing := os.Stat(filepath.Join(r.db.Dir(), "logs", id))
			events, err := r.db.Events(t.Context(), id, proto.TimelineQuery{})
			must(t, err)
			if gone := expired && id == "orphan"; (missing != nil) != gone || (len(events) == 0) != gone {
				t.Errorf("%s, expired %v: its directory gives %v, and it has %d events", id, expired, missing, len(events))
			}
		}
	}
}
