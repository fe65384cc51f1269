package client

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// SetNetwork replaces the sandbox's network rules. When it returns they are in force, and the
// connections that they do not allow have been reset.
func (s *Sandbox) SetNetwork(ctx context.Context, req proto.NetworkRequest) (*proto.Sandbox, error) {
	return one[proto.Sandbox](ctx, s.base, request{route: proto.RouteSetNetwork, json: req})
}

// NetworkLog lists what the sandbox has reached and been refused, the earliest first.
func (s *Sandbox) NetworkLog(ctx context.Context) ([]proto.NetworkEntry, error) {
	return list[proto.NetworkEntry](ctx, s.base, request{route: proto.RouteNetworkLog})
}
