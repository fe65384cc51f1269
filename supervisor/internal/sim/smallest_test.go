package sim

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

func TestTheSmallestLimitIsRaisedWithAWarning(t *testing.T) {
	scripted(t, func(s *script) {
		ctx, box, least := s.Context(), s.client.Sandbox("box"), proto.Limits{Memory: 16 << 20}
		raised := func(op *proto.Operation, err error) {
			want(s, "the limit", s.status(box).Resources.Memory, 24<<20)
			want(s, "it warns", len(must(op, err)(s.T).Warnings) > 0, true)
		}
		raised(s.client.Create(ctx, proto.Spec{Name: "box", Image: fake.Image, Limits: least}))
		raised(box.Update(ctx, proto.UpdateRequest{Limits: least}))
		raised(box.Rebuild(ctx, proto.RebuildRequest{Limits: least}))
	})
}
