package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// assumedOutput is the cap taken for a command that history does not know, and for what expect reads.
const assumedOutput = 16 << 20

// commandCall reads the id in the path and the JSON body of a call about a command.
func commandCall[T any](x *exchange) (id string, body T, err error) {
	if id, err = x.param("id", "a command's id"); err != nil {
		return id, body, err
	}
	body, err = bodyOf[T](x)
	return id, body, err
}

func (x *exchange) describeCommand(id string, request any, subjects ...string) proto.Call {
	call := x.describe(request, append([]string{id}, subjects...)...)
	call.CommandID = id
	return call
}

// askCommand makes a call whose reply is a command, and lets history see its result.
func (s *Server) askCommand(x *exchange, id string, body any, wait time.Duration) (*proto.Command, error) {
	limit := agentconn.ResultLimit(assumedOutput)
	if first := s.History.FirstCallOf(x.box.ID, id); first != nil && first.Request != nil {
		limit = agentconn.ResultLimit(history.RequestOf(first).MaxOutput)
	}
	command, err := ask(s, x, x.request(id, body, wait, limit), func(c *proto.Command) error { return agentconn.CheckCommand(id, c) })
	if err == nil && command.Result != nil {
		s.History.Settle(x.box.ID, command.Result)
	}
	return command, err
}

// recall returns the call that started a command, with its result, where err shows that the
// sandbox can no longer tell of it. Otherwise it returns nil.
func (s *Server) recall(x *exchange, id string, err error) *proto.Call {
	_, died := errors.AsType[lostError](err)
	forgotten := errors.Is(err, proto.CodeCommandNotFound)
	if !died && !forgotten && !absent(err) {
		return nil
	}
	first := s.History.FirstCallOf(x.box.ID, id)
	switch {
	case first == nil || first.Result != nil:
		return first
	case died:
		first.Result = x.lost(id, first.Time, err)
	case forgotten && !s.History.Attended(x.box.ID, first.Seq):
		first.Result = history.Lost(id, first.Time, history.Forgotten)
	default:
		return nil
	}
	s.History.Settle(x.box.ID, first.Result)
	return first
}

func (s *Server) getCommand(x *exchange) error {
	id, err := x.param("id", "a command's id")
	if err != nil {
		return err
	}
	q, err := queryOf[proto.CommandQuery](x)
	if err != nil {
		return err
	}
	s.record(x, x.describeCommand(id, nil))
	command, err := s.askCommand(x, id, nil, q.Wait.Duration())
	if first := s.recall(x, id, err); first != nil {
		req := history.RequestOf(first)
		if q.Encoding == "" {
			q.Encoding = req.Encoding
		}
		command, err = ended(&req, first.Time, recordedResult(first, q.Encoding)), nil
	}
	return x.answer(http.StatusOK, command, err)
}

func (s *Server) signal(x *exchange) error {
	id, req, err := commandCall[proto.SignalRequest](x)
	if err != nil {
		return err
	}
	s.record(x, x.describeCommand(id, req, "with", req.Signal))
	command, err := s.askCommand(x, id, req, 0)
	return x.answer(http.StatusOK, command, err)
}

func (s *Server) kill(x *exchange) error {
	id, req, err := commandCall[proto.KillRequest](x)
	if err != nil {
		return err
	}
	s.record(x, x.describeCommand(id, req))
	command, err := s.askCommand(x, id, req, min(max(req.Grace.Duration(), 0), agentconn.Forever)+windDown)
	return x.answer(http.StatusOK, command, err)
}

func (s *Server) expect(x *exchange) error {
	id, req, err := commandCall[proto.ExpectRequest](x)
	if err != nil {
		return err
	}
	s.record(x, x.describeCommand(id, req))
	reply, err := ask(s, x, x.request(id, req, max(req.Timeout.Duration(), 0), agentconn.ResultLimit(assumedOutput)),
		func(e *proto.ExpectReply) error { return agentconn.CheckExpectation(id, len(req.Patterns), e) })
	return x.answer(http.StatusOK, reply, err)
}

func (s *Server) sendInput(x *exchange) error {
	id, req, err := commandCall[proto.InputRequest](x)
	if err != nil {
		return err
	}
	data, err := decodeData(req.Data, req.Encoding)
	if err != nil {
		return err
	}
	call, input := x.describeCommand(id, proto.InputRequest{Close: req.Close}), s.History.Spool(true)
	_, _ = input.Write(data)
	call.Upload = input.Upload()
	s.record(x, call)
	// The agent answers once the command has room for the input.
	return x.answer(http.StatusNoContent, nil, s.tell(x, x.request(id, req, agentconn.Forever, agentconn.ObjectLimit)))
}
