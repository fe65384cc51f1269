package client

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// CreateWatch starts to collect the changes in a directory. Close the watch when it is no longer needed.
func (a *Agent) CreateWatch(ctx context.Context, q proto.WatchQuery) (*proto.Watch, error) {
	return one[proto.Watch](ctx, a.base, request{route: proto.RouteCreateWatch, query: q})
}

// ReadWatch takes the events that a watch has collected, oldest first. If there are none, it waits up to q.Wait for one.
func (a *Agent) ReadWatch(ctx context.Context, id string, q proto.WaitQuery) ([]proto.FileEvent, error) {
	return list[proto.FileEvent](ctx, a.base, request{route: proto.RouteReadWatch, param: id, query: q})
}

// CloseWatch ends a watch.
func (a *Agent) CloseWatch(ctx context.Context, id string) error {
	return a.base.send(ctx, request{route: proto.RouteCloseWatch, param: id})
}
