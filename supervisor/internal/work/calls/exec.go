package calls

import (
	"context"
	"encoding/base64"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/digest"
	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// repeatInterval is how often a repeated request looks whether the first has reached the agent or has ended.
const repeatInterval = 20 * time.Millisecond

// errFirstUnderWay is what a repeated request finds until then.
var errFirstUnderWay = errors.New("the first request with this id has not reached the agent")

// Exec runs a command and returns its result. If ctx ends first, the command goes on.
func (b *Sandbox) Exec(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	l, err := b.newLaunch(proto.RouteExec, req)
	if err != nil {
		return nil, err
	}
	// A command in a session may first wait in a queue for any time.
	wait := agentconn.Forever
	if req.Timeout > 0 && req.Session == "" {
		wait = min(req.Timeout.Duration(), agentconn.Forever) + killTimeout
	}
	return l.run(ctx, func(ctx context.Context, agent *agentconn.Agent) (*proto.Result, error) {
		return agentconn.Object(ctx, b.limits, agent, l.forAgent(wait, agentconn.ResultLimit(l.req.MaxOutput)),
			func(r *proto.Result) error { return agentconn.CheckResult(l.req.ID, r) })
	})
}

// Detach starts a command and returns without waiting for it.
func (b *Sandbox) Detach(ctx context.Context, req proto.ExecRequest) (*proto.Command, error) {
	l, err := b.newLaunch(proto.RouteDetach, req)
	if err != nil {
		return nil, err
	}
	var command *proto.Command
	result, err := l.run(ctx, func(ctx context.Context, agent *agentconn.Agent) (_ *proto.Result, err error) {
		command, err = agentconn.Object(ctx, b.limits, agent, l.forAgent(0, agentconn.ResultLimit(l.req.MaxOutput)),
			func(c *proto.Command) error { return agentconn.CheckCommand(l.req.ID, c) })
		if err != nil {
			return nil, err
		}
		return command.Result, nil
	})
	if command == nil && err == nil {
		command = endedCommand(&l.req, l.began, result)
	}
	return command, err
}

// A launch is one request to start a command, by any of the three routes that do.
type launch struct {
	*call
	req    proto.ExecRequest
	began  time.Time
	digest uint64
	stdin  []byte
	// chosenID is true if the caller gave the id, and so may have given it before.
	chosenID bool
	// transcript and input are set for a command that is streamed.
	transcript *history.Transcript
	input      *inputSpool
}

// A sendFunc gives a command to an agent. It returns no result if the command goes on without its caller.
type sendFunc func(context.Context, *agentconn.Agent) (*proto.Result, error)

func (b *Sandbox) newLaunch(route proto.Route, req proto.ExecRequest) (l *launch, err error) {
	l = &launch{req: req, began: time.Now(), chosenID: req.ID != ""}
	if !l.chosenID {
		l.req.ID = ident.New("cmd")
	}
	if l.call, err = b.admit(request{route: route, body: &l.req, commandID: l.req.ID}); err != nil {
		return nil, err
	}
	if l.stdin, err = decodeData(req.Stdin, req.Encoding); err != nil {
		return nil, err
	}
	l.digest = digest.Of(&req)
	return l, ident.Check("a command's id", l.req.ID)
}

// keepsInput is false for a terminal too, since what is typed there may be a password.
func keepsInput(req *proto.ExecRequest) bool { return req.Terminal == nil && !req.NoRecord }

// run sends the command to the agent unless that could run it twice, and sees that history learns its end.
//
// One request at a time holds the claim on an id. Only that one may look the id up and find
// it unused. Any other is passed on once the agent knows the id, for the agent to answer.
func (l *launch) run(ctx context.Context, send sendFunc) (*proto.Result, error) {
	for {
		result, err := l.attempt(ctx, send)
		if !errors.Is(err, errFirstUnderWay) {
			return result, err
		}
		wait.Sleep(ctx, repeatInterval) // The next attempt fails if ctx has ended.
	}
}

func (l *launch) attempt(ctx context.Context, send sendFunc) (result *proto.Result, err error) {
	claimed := l.tracker.claim(l.id.ID, l.req.ID)
	if claimed {
		defer l.tracker.release(l.id.ID, l.req.ID)
	}
	defer l.endAfterPanic()
	var earlier *history.Command
	if claimed && l.chosenID {
		if earlier, err = l.history.FindCommand(l.id.ID, l.req.ID); err == nil && earlier != nil && !l.repeats(earlier) {
			err = proto.CodeCommandConflict.Errorf("cannot use the id %s: it was used for another command", l.req.ID).
				WithHint("give each command an id of its own, and repeat one only to retry")
		}
		if err != nil {
			return l.end(ctx, nil, err, false, false)
		}
	}
	first, sent := claimed && earlier == nil, false
	if first {
		if l.record(true); l.chosenID && l.entry.Unguarded {
			return l.end(ctx, nil, proto.CodeStoreUnavailable.Errorf("cannot store the id %s, so a retry could run the command twice", l.req.ID).
				WithHint("free space in the supervisor's state directory, or send the command without an id"), true, false)
		}
	}
	err = l.withAgent(ctx, func(ctx context.Context, agent *agentconn.Agent) (err error) {
		if !first {
			switch err := l.findAtAgent(ctx, agent); {
			case errors.Is(err, proto.CodeCommandNotFound) && !claimed:
				return errFirstUnderWay
			case errors.Is(err, proto.CodeCommandNotFound):
				result = recordedResult(earlier, l.req.Encoding)
				return nil
			case err != nil:
				return err
			}
			l.record(false)
		}
		result, err = l.inSession(ctx, agent, &l.req, func() (*proto.Result, error) {
			sent = true
			return send(ctx, agent)
		})
		return err
	})
	if errors.Is(err, errFirstUnderWay) {
		return nil, err
	}
	sent = sent && !notReached(err)
	if !sent && (notReached(err) || diedDuringCall(err)) && earlier != nil && earlier.Result != nil {
		result, err = recordedResult(earlier, l.req.Encoding), nil
	}
	return l.end(ctx, result, err, first, sent)
}

// repeats reports whether the request is the one that started a command. Release 0.1.0 stored no digest.
func (l *launch) repeats(earlier *history.Command) bool {
	if earlier.Digest == 0 {
		return earlier.Seq == 0 || earlier.Summary == human.CommandText(&l.req)
	}
	return earlier.Digest == l.digest
}

// findAtAgent returns nil if the agent knows the id, and so will not run it again.
func (l *launch) findAtAgent(ctx context.Context, agent *agentconn.Agent) error {
	req := agentconn.Request{Route: proto.RouteCommand, Param: l.req.ID, RequestID: l.requestID, Limit: agentconn.ResultLimit(max(l.req.MaxOutput, assumedOutput))}
	_, err := agentconn.Object(ctx, l.limits, agent, req, func(c *proto.Command) error { return agentconn.CheckCommand(l.req.ID, c) })
	return err
}

// record writes the call to history, unless it has already. first is false if the id has been used before.
func (l *launch) record(first bool) {
	if l.entry != nil {
		return
	}
	kept := l.req
	if kept.Stdin = ""; kept.NoRecord {
		kept = proto.ExecRequest{ID: kept.ID, Session: kept.Session, MaxOutput: kept.MaxOutput, Encoding: kept.Encoding, NoRecord: true}
	}
	recorded := *l.call
	if recorded.body = &kept; len(l.stdin) > 0 {
		recorded.upload = l.history.Upload(l.stdin, keepsInput(&l.req))
	}
	row := recorded.row()
	row.Summary = human.CommandText(&l.req)
	quota := history.CommandQuota
	if l.req.Session != "" {
		quota = history.SessionQuota
	}
	stored := l.history.AddSecrets(l.id.ID, l.req.Env, quota)
	l.entry = l.history.BeginCommand(l.id.ID, row, l.digest, first)
	// Output is not kept if the values that must be masked in it are not.
	l.entry.MaxOutput, l.entry.NoRecord = l.req.MaxOutput, l.req.NoRecord || !stored && len(row.Request) > history.MaxRequest
}

// end records the outcome of a launch. sent is true if the request may have reached an agent.
func (l *launch) end(ctx context.Context, result *proto.Result, err error, first, sent bool) (*proto.Result, error) {
	l.record(false)
	entry := l.takeEntry()
	l.input.giveTo(entry)
	if sent && diedDuringCall(err) {
		result, err = lostWithSandbox(l.req.ID, l.began, err), nil
	}
	_, refused := errors.AsType[*agentconn.RefusedError](err)
	switch {
	case result != nil:
		l.tracker.explainStop(l.id.ID, result)
		kept := result
		if l.transcript != nil && result.Stdout+result.Stderr == "" {
			kept = l.transcript.Into(result)
		}
		entry.Finish(SuccessStatus(l.route.Name), kept)
		if first && result.Outcome == proto.OutcomeLost {
			l.recorder.CommandLost(l.id, entry.Call, result)
		}
		return result, nil
	case sent && !refused:
		if l.route != proto.RouteExec {
			entry.Accept(SuccessStatus(l.route.Name))
		}
		l.tracker.follow(entry, l.agent, first)
		if err == nil {
			return nil, nil
		}
		return nil, l.stillRunning(Interrupted(ctx, err))
	}
	err = Interrupted(ctx, err)
	entry.Refuse(err)
	return nil, err
}

// stillRunning tells a caller whose call broke how to get back to its command.
func (l *launch) stillRunning(err error) error {
	wire := proto.ErrorOf(err)
	attach := proto.Step{Action: proto.ActionAttach, Sandbox: l.id.Name, ID: l.req.ID}
	switch wire.Code {
	case proto.CodeBadAgentReply:
		return err
	case proto.CodeSandboxPaused:
		return hint.With(wire, proto.Step{Action: proto.ActionStart, Sandbox: l.id.Name, Then: &attach, Note: "the command is frozen, not lost"})
	}
	attach.Note = "the command may still be running, and a retry with that id never runs it twice"
	return hint.With(wire, attach)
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
