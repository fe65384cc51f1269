package calls

import (
	"context"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// SetNetwork replaces the sandbox's network rules, and returns its status once they are in force.
func (b *Sandbox) SetNetwork(ctx context.Context, req proto.NetworkRequest) (*proto.Sandbox, error) {
	r := request{route: proto.RouteSetNetwork, body: req, about: strings.Join(req.Allow, " ")}
	return do(ctx, b, r, func(c *call) (*proto.Sandbox, error) {
		op, err := b.sandboxes.SetNetwork(ctx, sandbox.Caller{RequestID: c.requestID, Who: b.caller.Name}, b.id.ID, req)
		if err == nil {
			_, err = b.await(ctx, op.ID)
		}
		if err != nil {
			return nil, err
		}
		b.network.Apply(ctx, b.id.ID)
		return b.Status(ctx)
	})
}

// NetworkLog lists what the sandbox has reached and been refused.
func (b *Sandbox) NetworkLog(ctx context.Context) ([]proto.NetworkEntry, error) {
	return do(ctx, b, request{route: proto.RouteNetworkLog}, func(*call) ([]proto.NetworkEntry, error) { return b.network.Entries(ctx, b.id.ID) })
}
