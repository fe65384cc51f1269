package calls

import (
	"context"
	"errors"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// createOnce begins a create. If a request with the same id made the sandbox that has the
// name, this one is a retry, and gets that one's operation.
func (c Client) createOnce(ctx context.Context, spec proto.Spec) (proto.Operation, error) {
	// A retry must not look for the first request's operation before that has been stored.
	for !c.service.tracker.claim(spec.Name, c.RequestID) {
		if !wait.Sleep(ctx, repeatInterval) {
			return proto.Operation{}, Interrupted(ctx, ctx.Err())
		}
	}
	defer c.service.tracker.release(spec.Name, c.RequestID)
	op, err := c.service.sandboxes.Create(ctx, sandbox.Caller{RequestID: c.RequestID, Who: c.Name}, spec)
	if errors.Is(err, proto.CodeSandboxExists) {
		if first, lookupErr := c.service.sandboxes.Creation(ctx, spec.Name); lookupErr == nil && first.RequestID == c.RequestID {
			return first, nil
		}
	}
	return op, err
}

// KeepAlive restarts the orphan timeouts of sandboxes.
func (c Client) KeepAlive(req proto.KeepAliveRequest) error {
	if err := c.May(proto.RouteKeepAlive); err != nil {
		return err
	}
	for _, ref := range req.Sandboxes {
		c.service.sandboxes.KeepAlive(ref)
	}
	return nil
}
