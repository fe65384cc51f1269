package calls

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

const (
	// Up to maxLongPolls commands in one sandbox are waited for at its agent, for longPoll at a
	// time. Each of those holds a connection, so the rest are asked about every pollInterval.
	maxLongPolls = 16
	longPoll     = 5 * time.Minute
	pollInterval = 2 * time.Second
	// maxBadReplies is how many unusable replies end the following of a command.
	maxBadReplies = 3
)

// unattendedCommands are those of one sandbox. The tracker's lock guards the set.
type unattendedCommands struct {
	set       map[*unattended]struct{}
	longPolls chan struct{}
}

// An unattended is a command that may be running, with no caller to see it end.
type unattended struct {
	tracker *Tracker
	group   *unattendedCommands
	entry   *history.Entry

	mu sync.Mutex
	// reportLoss is false for a repeated request, and once the loss has been reported.
	reportLoss bool
	// agent is the last that a follower was started for.
	agent     *agentconn.Agent
	followers int
	ended     bool
	// loss is the command's result while it counts as lost.
	loss *proto.Result
}

// follow takes over the row of a command that was sent to agent. first is false if the request repeated an id.
func (t *Tracker) follow(entry *history.Entry, agent *agentconn.Agent, first bool) {
	t.add(entry, first).follow(agent)
}

func (t *Tracker) add(entry *history.Entry, first bool) *unattended {
	t.mu.Lock()
	defer t.mu.Unlock()
	group := t.unattended[entry.SandboxID]
	if group == nil {
		group = &unattendedCommands{set: map[*unattended]struct{}{}, longPolls: make(chan struct{}, maxLongPolls)}
		t.unattended[entry.SandboxID] = group
	}
	command := &unattended{tracker: t, group: group, entry: entry, reportLoss: first}
	group.set[command] = struct{}{}
	return command
}

func (t *Tracker) unattendedIn(sandboxID string) []*unattended {
	t.mu.Lock()
	defer t.mu.Unlock()
	if group := t.unattended[sandboxID]; group != nil {
		return slices.Collect(maps.Keys(group.set))
	}
	return nil
}

// noteResult records a result that a caller has fetched, so that history is never behind what that caller knows.
func (t *Tracker) noteResult(box sandbox.Identity, result *proto.Result) {
	t.explainStop(box.ID, result)
	for _, command := range t.unattendedIn(box.ID) {
		if command.entry.Call.CommandID == result.ID {
			command.finish(box, result)
		}
	}
}

func (u *unattended) lost(cause string) *proto.Result {
	return lostResult(u.entry.Call.CommandID, u.entry.Call.Time, cause)
}

// follow asks agent about the command until it has ended or the agent is gone.
func (u *unattended) follow(agent *agentconn.Agent) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.agent == agent {
		return
	}
	u.agent = agent
	started := u.tracker.background(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(agent.Context(), cancel)()
		if result := u.awaitResult(ctx, agent); result != nil {
			u.tracker.explainStop(agent.ID, result)
			u.finish(agent.Identity, result)
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		u.followers--
		u.reportIfLost(agent.Identity)
	})
	if started {
		u.followers++
	}
}

// awaitResult returns nil if the agent goes first. Then either an event says how the
// sandbox ended, or the next agent is asked.
func (u *unattended) awaitResult(ctx context.Context, agent *agentconn.Agent) *proto.Result {
	row := &u.entry.Call
	req := agentconn.Request{Route: proto.RouteCommand, Param: row.CommandID, RequestID: row.RequestID, Limit: agentconn.ResultLimit(u.entry.MaxOutput)}
	check := func(c *proto.Command) error { return agentconn.CheckCommand(row.CommandID, c) }
	for badReplies := 0; !u.hasEnded(); {
		select {
		case u.group.longPolls <- struct{}{}:
			req.Wait = longPoll
		default:
			req.Wait = 0
		}
		req.Query = query.Encode(proto.WaitQuery{Wait: proto.MillisOf(req.Wait)}).Encode()
		command, err := agentconn.Object(ctx, u.tracker.limits, agent, req, check)
		if req.Wait > 0 {
			<-u.group.longPolls
		}
		switch {
		case err == nil && command.Result != nil:
			return command.Result
		// A request whose caller left at once may still be on its way to the agent.
		case errors.Is(err, proto.CodeCommandNotFound) && time.Since(row.Time) > pollInterval:
			return u.lost(causeForgotten)
		case errors.Is(err, proto.CodeBadAgentReply):
			if badReplies++; badReplies == maxBadReplies {
				return u.lost(err.Error())
			}
		}
		if !wait.Sleep(ctx, pollInterval) {
			break
		}
	}
	return nil
}

func (u *unattended) hasEnded() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.ended
}

// finish records the command's result. A real one replaces a loss, since a sandbox that is
// stopped gives its last results at about the time that its end is reported.
func (u *unattended) finish(box sandbox.Identity, result *proto.Result) {
	u.mu.Lock()
	defer u.mu.Unlock()
	lost := result.Outcome == proto.OutcomeLost
	if u.ended && (lost || u.loss == nil) {
		return
	}
	if u.ended, u.loss = true, nil; lost {
		u.loss = new(*result)
	}
	u.entry.Finish(SuccessStatus(u.entry.Call.Route), result)
	u.reportIfLost(box)
	u.tracker.mu.Lock()
	defer u.tracker.mu.Unlock()
	delete(u.group.set, u)
}

// reportIfLost waits until no follower can bring a real result. It needs the lock.
func (u *unattended) reportIfLost(box sandbox.Identity) {
	if u.loss != nil && u.followers == 0 && u.reportLoss {
		u.reportLoss = false
		u.tracker.recorder.CommandLost(box, u.entry.Call, u.loss)
	}
}
