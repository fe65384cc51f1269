package client

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// CreateSession starts a named, live shell. A command runs in it when its
// [proto.ExecRequest] names it, which also makes a plain one on first use.
func (a *Agent) CreateSession(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
	return one[proto.Session](ctx, a.base, request{route: proto.RouteCreateSession, json: req})
}

// Sessions lists the sessions.
func (a *Agent) Sessions(ctx context.Context) ([]proto.Session, error) {
	return list[proto.Session](ctx, a.base, request{route: proto.RouteSessions})
}

// InterruptSession ends the command that a session is running, and keeps the shell's state.
func (a *Agent) InterruptSession(ctx context.Context, name string) (*proto.Session, error) {
	return one[proto.Session](ctx, a.base, request{route: proto.RouteInterruptSession, param: name})
}

// CloseSession ends a session's shell.
func (a *Agent) CloseSession(ctx context.Context, name string) error {
	return a.base.send(ctx, request{route: proto.RouteCloseSession, param: name})
}
