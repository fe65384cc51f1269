package calls

import (
	"cmp"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/fault"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// This file makes the results that the supervisor gives in place of an agent.

// Causes for which a command is lost.
const (
	causeForgotten  = "the sandbox's agent has no record of it, as after a restart"
	causeUnrecorded = "its id was used before, but history no longer has its result"
)

// lostResult is the result of a command that began at started, and whose end nobody saw.
func lostResult(commandID string, started time.Time, cause string) *proto.Result {
	return &proto.Result{
		ID: commandID, Outcome: proto.OutcomeLost, Fault: proto.FaultInfrastructure, LimitsHit: []proto.Limit{},
		Message: "the command was lost: " + cause, Duration: proto.MillisOf(time.Since(started)),
	}
}

// lostWithSandbox is the result of a command whose call failed with err because its sandbox ended.
func lostWithSandbox(commandID string, started time.Time, err error) *proto.Result {
	type described interface {
		error
		Condition() string
		Reason() proto.ReasonCode
	}
	end, ok := errors.AsType[described](err)
	if !ok {
		return lostResult(commandID, started, err.Error())
	}
	result := lostResult(commandID, started, "the sandbox "+end.Condition())
	fault.AddReason(result, end.Reason())
	return result
}

// recordedResult is what history knows of a command that its sandbox no longer does.
func recordedResult(command *history.Command, encoding proto.Encoding) *proto.Result {
	switch {
	case command.Result == nil && command.Seq == 0:
		return lostResult(command.CommandID, command.Time, causeUnrecorded)
	case command.Result == nil:
		return lostResult(command.CommandID, command.Time, causeForgotten)
	}
	stdout, stderr := history.OutputsOf(command.Result)
	result := history.WithOutputs(command.Result, stdout, stderr, encoding)
	result.Fault = cmp.Or(result.Fault, fault.OfResult(result)) // release 0.1.0 stored none
	if result.Truncated && result.Message == "" {
		result.Message = "the sandbox no longer has this result, and history kept only the start and end of its output"
		if history.RequestOf(&command.Call).NoRecord {
			result.Message = "the sandbox no longer has this result, and its output was not recorded"
		}
	}
	return result
}

// endedCommand describes a command that has ended, and that no agent can describe.
func endedCommand(req *proto.ExecRequest, started time.Time, result *proto.Result) *proto.Command {
	return &proto.Command{
		ID: result.ID, State: proto.CommandEnded, Text: human.CommandText(req), Session: req.Session,
		Terminal: req.Terminal != nil, StartedAt: started, Result: result,
	}
}

// recall answers from history if err shows that the sandbox can no longer tell of the call's
// command. Otherwise it returns err. The encoding is that of the command's request unless one is given.
func (c *call) recall(err error, encoding proto.Encoding) (*proto.Command, error) {
	forgotten := errors.Is(err, proto.CodeCommandNotFound)
	if !diedDuringCall(err) && !forgotten && !notReached(err) {
		return nil, err
	}
	// The claim is read first, so that a command that ends meanwhile is found with its result.
	awaited := c.tracker.claimed(c.id.ID, c.commandID)
	first, findErr := c.history.FindCommand(c.id.ID, c.commandID)
	switch {
	case first == nil:
		return nil, cmp.Or(findErr, err)
	case first.Result != nil:
	case diedDuringCall(err):
		first.Result = lostWithSandbox(c.commandID, first.Time, err)
	case forgotten && !awaited:
		first.Result = recordedResult(first, "")
	default:
		return nil, err
	}
	c.tracker.noteResult(c.id, first.Result)
	req := history.RequestOf(&first.Call)
	return endedCommand(&req, first.Time, recordedResult(first, cmp.Or(encoding, req.Encoding))), nil
}
