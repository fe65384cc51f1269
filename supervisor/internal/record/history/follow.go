package history

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

const (
	// Up to maxWaiting followers in one sandbox wait at its agent, for longWait at a
	// time. Each holds a connection there, so the rest ask every pollInterval.
	maxWaiting   = 16
	longWait     = 5 * time.Minute
	pollInterval = 2 * time.Second
	// maxBadReplies is how many unusable replies end the following of a command.
	maxBadReplies = 3
)

// Forgotten is why a command that its sandbox's agent does not know is lost.
const Forgotten = "the sandbox's agent has no record of it, as after a restart"

type openCommands struct {
	entries map[*Entry]struct{}
	waiting chan struct{}
}

func (h *History) open(sandboxID string) *openCommands {
	open := h.commands[sandboxID]
	if open == nil {
		open = &openCommands{entries: map[*Entry]struct{}{}, waiting: make(chan struct{}, maxWaiting)}
		h.commands[sandboxID] = open
	}
	return open
}

// Follow hands over a command that may still be running in agent, with no caller to see it end.
func (e *Entry) Follow(agent *agentconn.Agent) {
	e.history.mu.Lock()
	defer e.history.mu.Unlock()
	e.unattended = true
	if e.call.Route != proto.RouteExec.Name {
		e.call.Status = statusOf(e.call.Route)
		e.queue()
	}
	e.startFollower(agent)
}

func (e *Entry) startFollower(agent *agentconn.Agent) {
	h := e.history
	if h.life.Err() != nil || e.follower == agent {
		return
	}
	e.follower = agent
	call, waiting := e.call, h.open(e.sandboxID).waiting
	h.followers.Go(func() {
		ctx, cancel := context.WithCancel(agent.Context())
		defer cancel()
		defer context.AfterFunc(h.life, cancel)()
		if result := e.awaitResult(ctx, agent, &call, waiting); result != nil {
			e.settle(trim(result, int(h.config.MaxOutput)))
		}
	})
}

// awaitResult returns nil if the agent goes first. Then either an event says how the
// sandbox ended, or the next agent is asked.
func (e *Entry) awaitResult(ctx context.Context, agent *agentconn.Agent, call *proto.Call, waiting chan struct{}) *proto.Result {
	req := agentconn.Request{Route: proto.RouteCommand, Param: call.CommandID, RequestID: call.RequestID, Limit: agentconn.ResultLimit(RequestOf(call).MaxOutput)}
	check := func(c *proto.Command) error { return agentconn.CheckCommand(call.CommandID, c) }
	for doubts := 0; e.pending(); {
		select {
		case waiting <- struct{}{}:
			req.Wait = longWait
		default:
			req.Wait = 0
		}
		req.Query = query.Encode(proto.WaitQuery{Wait: proto.MillisOf(req.Wait)}).Encode()
		command, err := agentconn.Object(ctx, e.history.guard, agent, req, check)
		if req.Wait > 0 {
			<-waiting
		}
		switch {
		case err == nil && command.Result != nil:
			return command.Result
		// A request whose caller left at once may still be on its way to the agent.
		case errors.Is(err, proto.CodeCommandNotFound) && time.Since(call.Time) > pollInterval:
			return Lost(call.CommandID, call.Time, Forgotten)
		case errors.Is(err, proto.CodeBadAgentReply):
			if doubts++; doubts == maxBadReplies {
				return Lost(call.CommandID, call.Time, err.Error())
			}
		}
		if !sleep(ctx, pollInterval) {
			break
		}
	}
	return nil
}

func (e *Entry) pending() bool {
	e.history.mu.Lock()
	defer e.history.mu.Unlock()
	return e.call.State == proto.CallPending
}

func (e *Entry) settle(result *proto.Result) {
	e.history.mu.Lock()
	defer e.history.mu.Unlock()
	e.settleLocked(result)
}

// settleLocked lets a real result replace a loss, since a sandbox that is stopped
// gives its last results about when its end is reported.
func (e *Entry) settleLocked(result *proto.Result) {
	if e.call.State == proto.CallPending || e.call.State == proto.CallLost && result.Outcome != proto.OutcomeLost {
		e.endLocked(func(call *proto.Call) { finish(call, result) })
	}
}

// Settle records a result that a caller has fetched, so that history is never behind what that caller knows.
func (h *History) Settle(sandboxID string, result *proto.Result) {
	h.eachUnattended(sandboxID, func(e *Entry) {
		if e.call.CommandID == result.ID {
			e.settleLocked(trim(result, int(h.config.MaxOutput)))
		}
	})
}

// Attended reports whether a caller of this supervisor is still waiting for the command that a call started.
func (h *History) Attended(sandboxID string, seq int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for e := range h.open(sandboxID).entries {
		if e.call.Seq == seq && !e.unattended {
			return true
		}
	}
	return false
}

func (h *History) eachUnattended(sandboxID string, visit func(*Entry)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if open := h.commands[sandboxID]; open != nil {
		for e := range open.entries {
			if e.unattended {
				visit(e)
			}
		}
	}
}

// Observing returns an observer that tells h what it must know, and next everything.
func (h *History) Observing(next sandbox.Observer) sandbox.Observer { return observer{next, h} }

type observer struct {
	sandbox.Observer
	history *History
}

// AgentUp asks a new agent about the commands that have no end on record.
func (o observer) AgentUp(agent *agentconn.Agent) {
	o.Observer.AgentUp(agent)
	o.history.eachUnattended(agent.ID, func(e *Entry) { e.startFollower(agent) })
}

// Event marks commands as lost when their sandbox has ended.
func (o observer) Event(event proto.Event) {
	o.Observer.Event(event)
	switch event.To {
	case proto.StateStopped, proto.StateCrashed, proto.StateQuarantined, proto.StateFailed, proto.StateMissing, proto.StateDeleted:
	default:
		return
	}
	cause := "the sandbox is " + string(event.To)
	if event.Reason != nil {
		cause += " (" + event.Reason.Message + ")"
	}
	o.history.eachUnattended(event.SandboxID, func(e *Entry) { e.settleLocked(Lost(e.call.CommandID, e.call.Time, cause)) })
}

// Forget drops a sandbox's history, in the background.
func (o observer) Forget(box sandbox.Identity) {
	o.Observer.Forget(box)
	h := o.history
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.commands, box.ID)
	h.forgotten = append(h.forgotten, box.ID)
	wake(h.crowded)
}
