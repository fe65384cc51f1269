package calls

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// CreateSession starts a named, live shell.
func (b *Sandbox) CreateSession(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
	return do(ctx, b, request{route: proto.RouteCreateSession, body: req, about: req.Name}, func(c *call) (*proto.Session, error) {
		if quota := history.SessionQuota; !b.history.AddSecrets(b.id.ID, req.Env, quota) {
			return nil, proto.CodeTooLarge.Errorf("cannot mask more than %d environment values, or %s of them, for one sandbox", quota.Values, human.Size(int64(quota.Bytes))).
				WithHint("export the values that are not secret in the session instead")
		}
		wait := max(req.StartupTimeout.Duration(), slowWorkTimeout)
		session, err := ask(ctx, c, c.forAgent(wait, agentconn.ResultLimit(0)), agentconn.CheckSession)
		if err == nil {
			b.tracker.shells.noteCreated(c.agent, req.Name)
		}
		return session, err
	})
}

// Sessions lists the sessions.
func (b *Sandbox) Sessions(ctx context.Context) ([]proto.Session, error) {
	return do(ctx, b, request{route: proto.RouteSessions}, func(c *call) ([]proto.Session, error) {
		return askList(ctx, c, agentconn.CheckSession)
	})
}

// InterruptSession ends the command that a session is running, and keeps the shell's state.
func (b *Sandbox) InterruptSession(ctx context.Context, name string) (*proto.Session, error) {
	return do(ctx, b, request{route: proto.RouteInterruptSession, param: name}, func(c *call) (*proto.Session, error) {
		return ask(ctx, c, c.forAgent(killTimeout, agentconn.ObjectLimit), agentconn.CheckSession)
	})
}

// CloseSession ends a session's shell.
func (b *Sandbox) CloseSession(ctx context.Context, name string) error {
	return doWithoutReply(ctx, b, request{route: proto.RouteCloseSession, param: name}, func(c *call) error {
		return c.tell(ctx, c.forAgent(killTimeout, agentconn.ObjectLimit))
	})
}
