package calls

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// SetTimeout replaces the sandbox's TTL. History shows it as an extension.
func (b *Sandbox) SetTimeout(ctx context.Context, t plan.Timeout) error {
	r := request{route: proto.RouteExtend, about: "to " + string(t.Then) + " in " + human.Duration(t.After)}
	if t.OnlyLater {
		r.about += " or later"
	}
	return doWithoutReply(ctx, b, r, func(*call) error { return b.sandboxes.SetTimeout(ctx, b.id.ID, t) })
}
