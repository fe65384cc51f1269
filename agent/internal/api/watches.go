package api

import (
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (s *Server) createWatch(c *Call) error {
	q, err := Query[proto.WatchQuery](c)
	if err != nil {
		return err
	}
	watch, err := s.watches.Create(c.Context(), q)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, watch)
}

func (s *Server) readWatch(c *Call) error {
	q, err := Query[proto.WaitQuery](c)
	if err != nil {
		return err
	}
	events, release, err := s.watches.Read(c.Context(), c.Param, q.Wait.Duration())
	if err != nil {
		return err
	}
	c.AfterReply(release)
	c.unlogged = true // A client repeats this call for as long as it watches.
	return replyEach(c, events)
}

func (s *Server) closeWatch(c *Call) error { return replyNothing(c, s.watches.Close(c.Param)) }
