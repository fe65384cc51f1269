package client

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// CreatePool makes a pool, which then fills in the background.
func (c *Client) CreatePool(ctx context.Context, req proto.PoolRequest) (*proto.Pool, error) {
	return one[proto.Pool](ctx, c.base, request{route: proto.RouteCreatePool, json: req})
}

// Pools lists pools by name.
func (c *Client) Pools(ctx context.Context) ([]proto.Pool, error) {
	return list[proto.Pool](ctx, c.base, request{route: proto.RoutePools})
}

// Pool returns the pool that has a name or an id.
func (c *Client) Pool(ctx context.Context, name string) (*proto.Pool, error) {
	return one[proto.Pool](ctx, c.base, request{route: proto.RoutePool, param: name})
}

// DeletePool removes a pool and the sandboxes that wait in it. Those that were taken stay. It returns the pool as it was.
func (c *Client) DeletePool(ctx context.Context, name string) (*proto.Pool, error) {
	return one[proto.Pool](ctx, c.base, request{route: proto.RouteDeletePool, param: name})
}

// Take returns a running sandbox of a pool, which no other caller gets. If none is ready, it waits for a new one.
func (c *Client) Take(ctx context.Context, pool string, req proto.TakeRequest) (*proto.Sandbox, error) {
	return one[proto.Sandbox](ctx, c.base, request{route: proto.RouteTake, param: pool, json: req})
}
