package api

import (
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (s *Server) createSession(c *Call) error {
	var req proto.SessionRequest
	if err := c.Decode(&req); err != nil {
		return err
	}
	made, err := s.Sessions.Create(c.Context(), req)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusCreated, made)
}

func (s *Server) listSessions(c *Call) error { return replyList(c, s.Sessions.List()) }

func (s *Server) interruptSession(c *Call) error {
	interrupted, err := s.Sessions.Interrupt(c.Param)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, interrupted)
}

func (s *Server) closeSession(c *Call) error { return replyNothing(c, s.Sessions.Close(c.Param)) }

// replyNothing is the reply of a call that has nothing to tell but its failure.
func replyNothing(c *Call, err error) error {
	if err != nil {
		return err
	}
	return c.Reply(http.StatusNoContent, nil)
}
