package client

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// KeepAlive restarts the orphan timeout of each sandbox, and no other deadline.
func (c *Client) KeepAlive(ctx context.Context, sandboxes ...string) error {
	return c.base.send(ctx, request{route: proto.RouteKeepAlive, json: proto.KeepAliveRequest{Sandboxes: sandboxes}})
}
