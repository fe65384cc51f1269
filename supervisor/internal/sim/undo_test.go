package sim

import (
	"context"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

func TestACrashWhileAFailedCreateIsUndoneBlamesNobodyElse(t *testing.T) {
	scripted(t, func(s *script) {
		// After this first crash, the store knows of the container before it has run.
		s.crashAt(fake.Step{Call: "Create", Sandbox: "box", Done: true}, func() {
			_, _ = s.client.Create(s.Context(), proto.Spec{Name: "box", Image: fake.Image}) // The crash cuts it off.
		})
		s.at(fake.Step{Call: "Start", Sandbox: "box", Done: true}, func(context.Context) error {
			s.engine.OOMKill("box")
			return nil
		})
		s.crashAt(fake.Step{Call: "Remove", Sandbox: "box", Done: true}, func() {})
		want(s, "the cause", s.await(s.client.Sandbox("box"), time.Minute, inState(proto.StateDeleted)).StateReason.Code, proto.ReasonStartFailed)
	})
}
