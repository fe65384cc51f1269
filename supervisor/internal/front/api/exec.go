package api

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// A launch is one request to start a command, by any of the three routes that do.
type launch struct {
	req proto.ExecRequest
	// chosen is true if the caller gave the id, and so may have given it before.
	chosen bool
	// stdin keeps the command's input for replay.
	stdin *history.Spool
	// transcript is set for a command whose output is streamed.
	transcript *history.Transcript
	// send gives the command to an agent. It returns no result if the command goes on unattended.
	send func(context.Context, *agentconn.Agent) (*proto.Result, error)
}

func (s *Server) newLaunch(req proto.ExecRequest) (*launch, error) {
	// What is typed at a terminal may be a password, and is not kept.
	l := &launch{req: req, chosen: req.ID != "", stdin: s.History.Spool(req.Terminal == nil)}
	if !l.chosen {
		l.req.ID = ident.New("cmd")
	}
	stdin, err := decodeData(req.Stdin, req.Encoding)
	if err != nil {
		return nil, err
	}
	_, _ = l.stdin.Write(stdin)
	return l, ident.Check("a command's id", l.req.ID)
}

func decodeData(text string, encoding proto.Encoding) ([]byte, error) {
	if encoding != proto.EncodingBase64 {
		return []byte(text), nil
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot read the input as base64: %w", err)
	}
	return data, nil
}

// wait is how long the command may take. One in a session may first queue for any time.
func (l *launch) wait() time.Duration {
	if l.req.Timeout <= 0 || l.req.Session != "" {
		return agentconn.Forever
	}
	return min(l.req.Timeout.Duration(), agentconn.Forever) + windDown
}

// start records a command, sends it to the agent unless that could run it twice, and
// sees that history learns its end. It returns no result if the command goes on unattended.
func (s *Server) start(x *exchange, l *launch) (result *proto.Result, err error) {
	earlier := s.recordLaunch(x, l)
	var target *agentconn.Agent
	err = s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		if earlier != nil {
			if result, err = s.repeat(ctx, x, l, agent, earlier); result != nil || err != nil {
				return err
			}
		}
		target = agent
		if result, err = l.send(ctx, agent); l.req.Session != "" {
			s.tellOfLostSession(agent, l.req.Session, result)
		}
		return err
	})
	if absent(err) && earlier != nil {
		if known := s.History.FirstCallOf(x.box.ID, l.req.ID); known != nil && known.Result != nil {
			result, err = recalled(known, &l.req)
		}
	}
	if sent := l.stdin.Upload(); sent.Size > 0 {
		x.entry.Sent(sent)
	}

	_, refused := errors.AsType[*agentconn.RefusedError](err)
	if _, lost := errors.AsType[lostError](err); lost {
		result, err = x.lost(l.req.ID, x.arrived, err), nil
	}
	switch {
	case result != nil && l.transcript != nil && result.Stdout+result.Stderr == "":
		x.takeEntry().Finish(l.transcript.Into(result))
	case result != nil:
		x.takeEntry().Finish(result)
	case target != nil && !refused && !absent(err):
		x.takeEntry().Follow(target)
		if err != nil {
			err = stillRunning(err, x.box.Name, l.req.ID)
		}
	}
	return result, err
}

// tellOfLostSession explains a fresh shell under the name of one that an earlier agent had.
func (s *Server) tellOfLostSession(agent *agentconn.Agent, name string, result *proto.Result) {
	if notice := s.lostSession(agent, name); notice != "" && result != nil && result.Session != nil && result.Session.Fresh {
		if result.Session.Notice != "" {
			notice += "; " + result.Session.Notice
		}
		result.Session.Notice = notice
	}
}

// lost is the result of a command whose sandbox ended, as err tells.
func (x *exchange) lost(id string, started time.Time, err error) *proto.Result {
	return history.Lost(id, started, strings.Replace(err.Error(), "cannot finish the call to "+x.box.Name+": it", "the sandbox", 1))
}

// recordLaunch returns the call that had the same id before, if there is one.
func (s *Server) recordLaunch(x *exchange, l *launch) (earlier *proto.Call) {
	shown := l.req
	shown.Stdin = ""
	call := x.describe(shown)
	call.CommandID, call.Summary = l.req.ID, human.CommandText(&l.req)
	if l.req.Stdin != "" {
		call.Upload = l.stdin.Upload()
	}
	x.entry, earlier = s.History.BeginCommand(x.box, call, l.chosen)
	return earlier
}

// repeat deals with an id that history has seen. An agent that knows the id will not run it
// again, and is left to answer. For one that does not, history answers in its place.
func (s *Server) repeat(ctx context.Context, x *exchange, l *launch, agent *agentconn.Agent, earlier *proto.Call) (*proto.Result, error) {
	id := l.req.ID
	req := agentconn.Request{Route: proto.RouteCommand, Param: id, RequestID: x.requestID, Limit: agentconn.ResultLimit(history.RequestOf(earlier).MaxOutput)}
	for {
		// The first request may still be on its way, to this agent or to one that has died.
		attended := s.History.Attended(x.box.ID, earlier.Seq)
		_, err := agentconn.Object(ctx, s.Guard, agent, req, func(c *proto.Command) error { return agentconn.CheckCommand(id, c) })
		if !errors.Is(err, proto.CodeCommandNotFound) {
			return nil, err
		}
		if !attended {
			break
		}
		select {
		case <-time.After(repeatDelay):
		case <-ctx.Done():
		}
	}
	switch first := s.History.FirstCallOf(x.box.ID, id); {
	case first == nil || first.Seq >= x.entry.Seq() && x.entry.Seq() != 0:
		return nil, nil // the first was refused, so this one is to run
	case first.Seq != earlier.Seq:
		return s.repeat(ctx, x, l, agent, first)
	default:
		return recalled(first, &l.req)
	}
}

// repeatDelay is the time between looks at a first request that has neither reached the agent nor ended.
const repeatDelay = 20 * time.Millisecond

// recalled answers req from the record of the call that ran it.
func recalled(first *proto.Call, req *proto.ExecRequest) (*proto.Result, error) {
	if first.Summary != human.CommandText(req) {
		return nil, proto.CodeCommandConflict.Errorf("cannot use the id %s: it was used for another command", req.ID).WithHint("choose a new id")
	}
	return recordedResult(first, req.Encoding), nil
}

// recordedResult is what history knows of a command that its sandbox no longer does.
func recordedResult(call *proto.Call, encoding proto.Encoding) *proto.Result {
	if call.Result == nil {
		return history.Lost(call.CommandID, call.Time, history.Forgotten)
	}
	stdout, stderr := history.OutputsOf(call.Result)
	result := history.WithOutputs(call.Result, stdout, stderr, encoding)
	if result.Truncated && result.Message == "" {
		result.Message = "the sandbox no longer has this result, and history kept only the start and end of its output"
	}
	return result
}

// stillRunning tells a caller whose call broke how to get back to its command.
func stillRunning(err error, box, id string) error {
	wire := proto.ErrorOf(err)
	switch wire.Code {
	case proto.CodeBadAgentReply:
		return err
	case proto.CodeSandboxPaused:
		return wire.WithHint("the command is frozen, not lost: run `bulkhead start %s`, then `bulkhead attach %s %s`", box, box, id)
	}
	return wire.WithHint("the command may still be running: `bulkhead attach %s %s` follows it, and a retry with that id never runs it twice", box, id)
}

func (s *Server) launchOf(x *exchange) (*launch, error) {
	if err := noQuery(x); err != nil {
		return nil, err
	}
	req, err := bodyOf[proto.ExecRequest](x)
	if err != nil {
		return nil, err
	}
	return s.newLaunch(req)
}

func (s *Server) exec(x *exchange) error {
	l, err := s.launchOf(x)
	if err != nil {
		return err
	}
	l.send = func(ctx context.Context, agent *agentconn.Agent) (*proto.Result, error) {
		return agentconn.Object(ctx, s.Guard, agent, x.request("", &l.req, l.wait(), agentconn.ResultLimit(l.req.MaxOutput)),
			func(r *proto.Result) error { return agentconn.CheckResult(l.req.ID, r) })
	}
	result, err := s.start(x, l)
	return x.answer(http.StatusOK, result, err)
}

func (s *Server) detach(x *exchange) error {
	l, err := s.launchOf(x)
	if err != nil {
		return err
	}
	var command *proto.Command
	l.send = func(ctx context.Context, agent *agentconn.Agent) (_ *proto.Result, err error) {
		command, err = agentconn.Object(ctx, s.Guard, agent, x.request("", &l.req, 0, agentconn.ResultLimit(l.req.MaxOutput)),
			func(c *proto.Command) error { return agentconn.CheckCommand(l.req.ID, c) })
		if err != nil {
			return nil, err
		}
		return command.Result, nil
	}
	result, err := s.start(x, l)
	if command == nil && err == nil {
		command = ended(&l.req, x.arrived, result)
	}
	return x.answer(http.StatusAccepted, command, err)
}

// ended describes a command for which only the supervisor can speak.
func ended(req *proto.ExecRequest, started time.Time, result *proto.Result) *proto.Command {
	return &proto.Command{
		ID: result.ID, State: proto.CommandEnded, Text: human.CommandText(req), Session: req.Session,
		Terminal: req.Terminal != nil, StartedAt: started, Result: result,
	}
}

// lostSession notes a use of a session, and returns a notice if its last shell ended with an earlier run.
func (s *Server) lostSession(agent *agentconn.Agent, name string) string {
	if boot, known := s.sessionBoots.Swap(agent.ID+"/"+name, agent.Boot); !known || boot == agent.Boot {
		return ""
	}
	return "the sandbox has restarted since this session was last used, so its shell was lost and this is a fresh one"
}
