package api

import (
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (s *Server) exec(c *Call) error {
	var req proto.ExecRequest
	if err := c.Decode(&req); err != nil {
		return err
	}
	ended, result, err := s.Commands.Exec(c.Context(), req, s.Sessions)
	if err != nil {
		return err
	}
	defer s.Commands.Release(ended, true)
	c.commandID = result.ID
	return replyWithOutput(c, result, result)
}

func (s *Server) detach(c *Call) error {
	var req proto.ExecRequest
	if err := c.Decode(&req); err != nil {
		return err
	}
	started, err := s.Commands.Detach(c.Context(), req, s.Sessions)
	if err != nil {
		return err
	}
	c.commandID = started.ID
	return c.Reply(http.StatusAccepted, started)
}

func (s *Server) listCommands(c *Call) error {
	filter, err := Query[proto.CommandFilter](c)
	if err != nil {
		return err
	}
	return replyEach(c, s.Commands.Find(filter))
}

func (s *Server) getCommand(c *Call) error {
	q, err := Query[proto.CommandQuery](c)
	if err != nil {
		return err
	}
	found, err := s.Commands.Command(c.Context(), c.Param, q)
	if err != nil {
		return err
	}
	c.commandID = found.ID
	return replyWithOutput(c, found, found.Result)
}

// onCommand serves a route that takes a JSON request about the command in its path.
func onCommand[Request, Reply any](c *Call, call func(Request) (*Reply, error)) error {
	var req Request
	if err := c.Decode(&req); err != nil {
		return err
	}
	reply, err := call(req)
	if err != nil {
		return err
	}
	if c.commandID = c.Param; reply == nil {
		return c.Reply(http.StatusNoContent, nil)
	}
	return c.Reply(http.StatusOK, reply)
}

func (s *Server) expect(c *Call) error {
	return onCommand(c, func(req proto.ExpectRequest) (*proto.ExpectReply, error) {
		return s.Commands.Expect(c.Context(), c.Param, req)
	})
}

func (s *Server) sendInput(c *Call) error {
	return onCommand(c, func(req proto.InputRequest) (*struct{}, error) {
		return nil, s.Commands.SendInput(c.Context(), c.Param, req)
	})
}

func (s *Server) signal(c *Call) error {
	return onCommand(c, func(req proto.SignalRequest) (*proto.Command, error) {
		return s.Commands.Signal(c.Context(), c.Param, req)
	})
}

func (s *Server) resize(c *Call) error {
	return onCommand(c, func(size proto.WindowSize) (*struct{}, error) {
		return nil, s.Commands.Resize(c.Context(), c.Param, size)
	})
}

func (s *Server) kill(c *Call) error {
	return onCommand(c, func(req proto.KillRequest) (*proto.Command, error) { return s.Commands.Kill(c.Param, req) })
}
