package dialect

import (
	"context"
	"errors"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	bashSession    = "bash"
	defaultSession = "default"
)

// A SessionReply answers /create_session and /close_session.
type SessionReply struct {
	Output      *string `json:"output,omitempty"`
	SessionType string  `json:"session_type"`
}

// CreateSession serves /create_session.
func (c Call) CreateSession(ctx context.Context, body *Body) (*SessionReply, error) {
	body.Choice("session_type", bashSession)
	name := body.String("session", defaultSession)
	req := proto.SessionRequest{
		Name:           nativeName(name),
		Env:            body.Map("env"),
		EmptyEnv:       !body.Bool("env_enable") && c.Dialect == Rocklet,
		User:           body.String("remote_user", ""),
		Bashrc:         true, // both servers start a plain interactive bash
		StartupFiles:   body.Strings("startup_source"),
		StartupTimeout: body.Seconds("startup_timeout", 0),
	}
	if err := body.Err(); err != nil {
		return nil, err
	}
	// Clients always send a timeout, by default of one second. With no files of theirs to source, it is ignored.
	if len(req.StartupFiles) == 0 {
		req.StartupTimeout = 0
	}
	session, err := c.createSession(ctx, req)
	if errors.Is(err, proto.CodeUnsupported) { // an agent of release 0.1.0 refuses this field
		req.Bashrc = false
		session, err = c.createSession(ctx, req)
	}
	switch {
	case errors.Is(err, proto.CodeSessionExists):
		return nil, raise(classSessionExists, "session %s already exists", name)
	case errors.Is(err, proto.CodeDeadline):
		return nil, raise(classShellTimeout, "%v", err)
	case err != nil:
		return nil, err
	}
	c.setNote(req.Name, sessionNote{})
	return &SessionReply{Output: new(c.Dialect.sessionText(session.StartupOutput)), SessionType: bashSession}, nil
}

// CloseSession serves /close_session.
func (c Call) CloseSession(ctx context.Context, body *Body) (*SessionReply, error) {
	body.Choice("session_type", bashSession)
	name := body.String("session", defaultSession)
	if err := body.Err(); err != nil {
		return nil, err
	}
	session := nativeName(name)
	switch err := c.Backend.CloseSession(ctx, session); {
	case errors.Is(err, proto.CodeSessionNotFound):
		if !c.note(session).closed {
			return nil, unknownSession(name)
		}
	case err != nil:
		return nil, err
	}
	c.setNote(session, sessionNote{})
	return &SessionReply{SessionType: bashSession}, nil
}

// Close serves /close: it ends every shell, and the server goes on.
func (c Call) Close(ctx context.Context) error {
	sessions, err := c.Backend.Sessions(ctx)
	for _, session := range sessions {
		if failure := c.Backend.CloseSession(ctx, session.Name); !errors.Is(failure, proto.CodeSessionNotFound) {
			err = errors.Join(err, failure)
		}
		c.setNote(session.Name, sessionNote{closed: true})
	}
	return err
}

// requireSession refuses an unknown session, which the native API would make on first use.
func (c Call) requireSession(ctx context.Context, name string) error {
	sessions, err := c.Backend.Sessions(ctx)
	session := nativeName(name)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(sessions, func(s proto.Session) bool { return s.Name == session }):
		return nil
	case c.note(session).closed:
		return raise(classRuntime, "shell not initialized")
	}
	return unknownSession(name)
}

func unknownSession(name string) error {
	return raise(classSessionUnknown, "session %s does not exist", repr(name))
}
