package calls

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// CreatePool makes a pool, which then fills in the background.
func (c Client) CreatePool(ctx context.Context, req proto.PoolRequest) (proto.Pool, error) {
	if err := c.May(proto.RouteCreatePool); err != nil {
		return proto.Pool{}, err
	}
	return c.service.pools.Create(ctx, req)
}

// Pools lists pools.
func (c Client) Pools() []proto.Pool { return c.service.pools.List() }

// Pool returns the pool that has ref as its name or id.
func (c Client) Pool(ref string) (proto.Pool, error) { return c.service.pools.Get(ref) }

// DeletePool removes a pool and the sandboxes that wait in it.
func (c Client) DeletePool(ctx context.Context, ref string) (proto.Pool, error) {
	if err := c.May(proto.RouteDeletePool); err != nil {
		return proto.Pool{}, err
	}
	return c.service.pools.Delete(ctx, ref)
}

// Take returns a running sandbox of a pool. Like a create, it is recorded afterwards, as the first call of that sandbox.
func (c Client) Take(ctx context.Context, pool string, req proto.TakeRequest) (proto.Sandbox, error) {
	if err := c.May(proto.RouteTake); err != nil {
		return proto.Sandbox{}, err
	}
	c.RequestID = c.requestID()
	id, err := c.service.pools.Take(ctx, sandbox.Caller{RequestID: c.RequestID, Who: c.Name}, pool, req)
	if err != nil {
		return proto.Sandbox{}, err
	}
	return do(ctx, c.Sandbox(id), request{route: proto.RouteTake, param: pool, body: req}, func(c *call) (proto.Sandbox, error) {
		c.private = true
		return c.sandboxes.Status(id)
	})
}

// refuseWaiting keeps a member of a pool untouched for the caller that will take it.
func (b *Sandbox) refuseWaiting(route proto.Route) error {
	if route.ReadOnly || route == proto.RouteDelete {
		return nil
	}
	if pool := b.sandboxes.Membership(b.id.ID); pool.Waiting() {
		return proto.CodeForbidden.Errorf("cannot use %s: it was never taken from the pool %s", b.id.Name, pool.Name).
			WithHint("get a sandbox with `bulkhead pool take %s`", pool.Name)
	}
	return nil
}

// SinceTaken starts a period that has no start at the time when the sandbox was taken from a pool, if it was.
func (b *Sandbox) SinceTaken(q proto.TimelineQuery) proto.TimelineQuery {
	if pool := b.sandboxes.Membership(b.id.ID); pool != nil && q.Since.IsZero() {
		q.Since = pool.TakenAt
	}
	return q
}
