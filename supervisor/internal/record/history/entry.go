package history

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

const (
	maxRequest  = 1 << 20
	maxResponse = 2 << 10
)

// An Entry is a recorded call whose end is not known yet. Its fields are guarded by History.mu.
type Entry struct {
	history   *History
	sandboxID string
	// call has no Seq if it could not be written.
	call proto.Call
	// unattended is true for a command that no caller waits for, and follower is the agent that is asked about it.
	unattended bool
	follower   *agentconn.Agent
	// inherited is true for a command that an earlier supervisor started.
	inherited bool
}

func (h *History) track(sandboxID string, call proto.Call) *Entry {
	entry := &Entry{history: h, sandboxID: sandboxID, call: call}
	if call.Kind == proto.CallExec {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.open(sandboxID).entries[entry] = struct{}{}
	}
	return entry
}

// Seq is the call's number in its history, or zero if it could not be recorded.
func (e *Entry) Seq() int64 { return e.call.Seq }

// Sent notes the data that the call has sent into the sandbox. It is written with the call's end.
func (e *Entry) Sent(upload *proto.Upload) {
	e.history.mu.Lock()
	defer e.history.mu.Unlock()
	e.call.Upload = upload
}

// Answer ends a call that succeeded. response is its JSON reply, if it had one.
func (e *Entry) Answer(status int, response []byte) {
	e.end(func(call *proto.Call) {
		call.State, call.Status = proto.CallAnswered, status
		call.Response = human.Cut(string(response[:min(len(response), maxResponse+1)]), maxResponse)
	})
	e.history.flush()
}

// Refuse ends a call that failed. If it was to start a command, that command has not run.
func (e *Entry) Refuse(err error) { e.fail(proto.CallAnswered, err) }

// Lose ends a call under which the sandbox or the supervisor ended.
func (e *Entry) Lose(err error) { e.fail(proto.CallLost, err) }

func (e *Entry) fail(state proto.CallState, err error) {
	wire := proto.ErrorOf(err)
	e.end(func(call *proto.Call) { call.State, call.Status, call.Error = state, wire.Code.Status(), wire })
	e.history.flush()
}

// Finish ends a call with the result of its command.
func (e *Entry) Finish(result *proto.Result) {
	kept := trim(result, int(e.history.config.MaxOutput))
	e.end(func(call *proto.Call) { finish(call, kept) })
}

func finish(call *proto.Call, result *proto.Result) {
	call.State, call.Result = proto.CallAnswered, result
	if result.Outcome == proto.OutcomeLost {
		call.State = proto.CallLost
	}
	if call.Status == 0 {
		call.Status = statusOf(call.Route)
	}
}

// statusOf is the status with which a route that starts a command succeeds.
func statusOf(route proto.RouteName) int {
	switch route {
	case proto.RouteDetach.Name:
		return http.StatusAccepted
	case proto.RouteExecStream.Name:
		return http.StatusSwitchingProtocols
	}
	return http.StatusOK
}

func (e *Entry) end(change func(*proto.Call)) {
	e.history.mu.Lock()
	defer e.history.mu.Unlock()
	e.endLocked(change)
}

func (e *Entry) endLocked(change func(*proto.Call)) {
	e.call.Duration = proto.MillisOf(time.Since(e.call.Time))
	change(&e.call)
	// A command may have ended long before a supervisor was there to see it.
	if result := e.call.Result; e.inherited && result != nil && result.Outcome != proto.OutcomeLost && result.Session == nil {
		e.call.Duration = min(e.call.Duration, result.Duration)
	}
	if open := e.history.commands[e.sandboxID]; open != nil {
		delete(open.entries, e)
	}
	e.queue()
}

func (e *Entry) queue() {
	if e.call.Seq == 0 {
		return
	}
	e.history.unwritten = append(e.history.unwritten, store.SandboxCall{SandboxID: e.sandboxID, Call: e.call})
	wake(e.history.dirty)
}

// Lost is the result of a command that began at started, and whose end nobody saw.
func Lost(commandID string, started time.Time, cause string) *proto.Result {
	return &proto.Result{
		ID: commandID, Outcome: proto.OutcomeLost, LimitsHit: []proto.Limit{},
		Message: "the command was lost: " + cause, Duration: proto.MillisOf(time.Since(started)),
	}
}

// RequestOf returns the request with which call started a command. It is zero if it was too large to keep.
func RequestOf(call *proto.Call) (req proto.ExecRequest) {
	_ = json.Unmarshal(call.Request, &req)
	return req
}
