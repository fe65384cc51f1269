package calls

import (
	"cmp"
	"context"
	"errors"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/sessions"
)

// CreateSession starts a named, live shell.
func (b *Sandbox) CreateSession(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
	return do(ctx, b, request{route: proto.RouteCreateSession, body: req, about: req.Name}, func(c *call) (*proto.Session, error) {
		if quota := history.SessionQuota; !b.history.AddSecrets(b.id.ID, req.Env, quota) {
			return nil, proto.CodeTooLarge.Errorf("cannot mask more than %d environment values, or %s of them, for one sandbox", quota.Values, human.Size(int64(quota.Bytes))).
				WithHint("export the values that are not secret in the session instead")
		}
		var made *proto.Session
		err := c.withAgent(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
			made, err = b.tracker.sessions.Create(ctx, c.sessionAgent(agent), req)
			return err
		})
		return made, err
	})
}

// Sessions lists the sessions, also those whose shells were lost in a restart.
func (b *Sandbox) Sessions(ctx context.Context) ([]proto.Session, error) {
	return do(ctx, b, request{route: proto.RouteSessions}, func(c *call) ([]proto.Session, error) {
		listed, err := askList(ctx, c, agentconn.CheckSession)
		if err != nil {
			return nil, err
		}
		return b.tracker.sessions.WithDormant(c.sessionAgent(c.agent), listed), nil
	})
}

// InterruptSession ends the command that a session is running, and keeps the shell's state.
func (b *Sandbox) InterruptSession(ctx context.Context, name string) (*proto.Session, error) {
	return do(ctx, b, request{route: proto.RouteInterruptSession, param: name}, func(c *call) (*proto.Session, error) {
		session, err := ask(ctx, c, c.forAgent(killTimeout, agentconn.ObjectLimit), agentconn.CheckSession)
		if errors.Is(err, proto.CodeSessionNotFound) {
			for _, dormant := range b.tracker.sessions.WithDormant(c.sessionAgent(c.agent), nil) {
				if dormant.Name == name {
					return &dormant, nil
				}
			}
		}
		return session, err
	})
}

// CloseSession ends a session's shell, and forgets its settings.
func (b *Sandbox) CloseSession(ctx context.Context, name string) error {
	return doWithoutReply(ctx, b, request{route: proto.RouteCloseSession, param: name}, func(c *call) error {
		return b.tracker.sessions.Close(ctx, b.id.ID, name, func() error { return c.tell(ctx, c.forAgent(killTimeout, agentconn.ObjectLimit)) })
	})
}

// inSession calls send once the agent has the command's session, if it names one.
func (c *call) inSession(ctx context.Context, agent *agentconn.Agent, req *proto.ExecRequest, send func() (*proto.Result, error)) (result *proto.Result, err error) {
	if req.Session == "" {
		return send()
	}
	errSession := c.tracker.sessions.Run(ctx, c.sessionAgent(agent), req, func() (*proto.Result, bool) {
		result, err = send()
		_, refused := errors.AsType[*agentconn.RefusedError](err)
		return result, refused
	})
	if broken, is := errors.AsType[*agentconn.BrokenError](errSession); is {
		broken.Unsent = true // The command itself was not sent, so it may go to the next agent.
	}
	return result, cmp.Or(errSession, err)
}

func (c *call) sessionAgent(agent *agentconn.Agent) sessions.Agent {
	spec, _ := c.sandboxes.Spec(agent.ID) // It fails only for a sandbox that is gone, and so does the call.
	return sessions.Agent{
		SandboxID: agent.ID, Boot: agent.Boot, Defaults: spec.Sessions,
		CreateSession: func(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
			return agentconn.Object(ctx, c.limits, agent, agentconn.Request{
				Route: proto.RouteCreateSession, RequestID: c.requestID, JSON: req,
				Wait: max(req.StartupTimeout.Duration(), slowWorkTimeout), Limit: agentconn.ResultLimit(0),
			}, agentconn.CheckSession)
		},
	}
}
