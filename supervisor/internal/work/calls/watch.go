package calls

import (
	"cmp"
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

// CreateWatch starts to collect the changes in a directory. The agent keeps them, so a watch outlasts a supervisor.
func (b *Sandbox) CreateWatch(ctx context.Context, q proto.WatchQuery) (*proto.Watch, error) {
	return do(ctx, b, request{route: proto.RouteCreateWatch, query: q, about: "on " + cmp.Or(q.Path, ".")}, func(c *call) (*proto.Watch, error) {
		return ask(ctx, c, c.forAgent(slowWorkTimeout, agentconn.ObjectLimit), agentconn.CheckWatch)
	})
}

// ReadWatch takes the events that a watch has collected. If there are none, it waits up to q.Wait for one.
func (b *Sandbox) ReadWatch(ctx context.Context, id string, q proto.WaitQuery) ([]proto.FileEvent, error) {
	return do(ctx, b, request{route: proto.RouteReadWatch, param: id, query: q}, func(c *call) (events []proto.FileEvent, err error) {
		err = c.withAgent(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
			events, err = agentconn.List(ctx, c.limits, agent, c.forAgent(max(q.Wait.Duration(), 0), agentconn.ListLimit), agentconn.CheckFileEvent)
			return err
		})
		return events, err
	})
}

// CloseWatch ends a watch.
func (b *Sandbox) CloseWatch(ctx context.Context, id string) error {
	return doWithoutReply(ctx, b, request{route: proto.RouteCloseWatch, param: id}, func(c *call) error {
		return c.tell(ctx, c.forAgent(0, agentconn.ObjectLimit))
	})
}
