package history

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

// MaxRequest is the largest JSON request that is kept, and MaxResponse how much is kept of a JSON reply.
const (
	MaxRequest  = 1 << 20
	MaxResponse = 2 << 10
)

// An Entry is the row of a call that has yet to end. It is safe for concurrent use.
type Entry struct {
	// Call is the call as it began, without its request or data. It has no Seq if it could not be written.
	Call      proto.Call
	SandboxID string
	// MaxOutput and NoRecord are those of the request, for a call that starts a command. Whoever begins it sets them.
	MaxOutput int64
	NoRecord  bool
	// Unguarded is true for a command whose id is not in the id log, so that a retry could run it again if its row is lost.
	Unguarded bool

	history *History
	// first is true if this call put its command's id into the id log.
	first bool
	// inherited is true for a command that an earlier supervisor started.
	inherited bool

	mu    sync.Mutex
	row   proto.Call
	spool *Spool
}

func (h *History) newEntry(sandboxID string, call proto.Call) *Entry {
	call.Request, call.Upload = nil, withoutData(call.Upload)
	return &Entry{Call: call, SandboxID: sandboxID, history: h, row: call}
}

func withoutData(upload *proto.Upload) *proto.Upload {
	if upload == nil {
		return nil
	}
	return &proto.Upload{Size: upload.Size, Kept: upload.Kept}
}

// Sent gives the entry the data that the call has sent into the sandbox. It is written, and the
// spool closed, with the entry's next change.
func (e *Entry) Sent(spool *Spool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spool = spool
}

// Accept records the status that the caller was given for a command that goes on.
func (e *Entry) Accept(status int) {
	e.update(func(row *proto.Call) { row.Status = status })
}

// Answer ends a call that succeeded. response is its JSON reply, if it had one.
func (e *Entry) Answer(status int, response []byte) {
	e.end(func(row *proto.Call) {
		row.State, row.Status = proto.CallAnswered, status
		row.Response = human.Cut(string(response[:min(len(response), MaxResponse+1)]), MaxResponse)
	})
	e.history.flush()
}

// Refuse ends a call that failed. If it was to start a command, that command has not run.
func (e *Entry) Refuse(err error) { e.fail(proto.CallAnswered, err) }

// Lose ends a call during which the sandbox or the supervisor ended.
func (e *Entry) Lose(err error) { e.fail(proto.CallLost, err) }

func (e *Entry) fail(state proto.CallState, err error) {
	wire := proto.ErrorOf(err)
	if e.NoRecord {
		wire = &proto.Error{Code: wire.Code, Message: proto.NotRecorded}
	}
	e.end(func(row *proto.Call) { row.State, row.Status, row.Error = state, wire.Code.Status(), wire })
	e.history.flush()
}

// Finish ends a call with the result of its command.
func (e *Entry) Finish(status int, result *proto.Result) {
	if e.NoRecord {
		result = new(secret.Withheld(*result))
	}
	result = Trim(result, int(e.history.config.MaxOutput))
	e.end(func(row *proto.Call) {
		row.State, row.Status, row.Result = proto.CallAnswered, status, result
		switch {
		case result.Outcome == proto.OutcomeLost:
			row.State = proto.CallLost
		case e.inherited && result.Session == nil:
			// The command may have ended long before a supervisor was there to see it.
			row.Duration = min(row.Duration, result.Duration)
		}
	})
}

func (e *Entry) end(change func(*proto.Call)) {
	e.update(func(row *proto.Call) {
		row.Duration = proto.MillisOf(time.Since(row.Time))
		if change(row); (e.first || e.inherited) && !store.MayHaveRun(row) {
			e.history.noteFailure(e.history.ids.free(e.SandboxID, row.CommandID))
		}
	})
}

func (e *Entry) update(change func(*proto.Call)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.row)
	row := e.row
	if e.spool != nil {
		if e.spool.onDisk() {
			e.history.loading.Lock()
			defer e.history.loading.Unlock()
			defer e.history.flush()
		}
		row.Upload = e.spool.take()
		e.row.Upload, e.spool = withoutData(row.Upload), nil
	}
	if row.Seq != 0 {
		e.history.queue(store.SandboxCall{SandboxID: e.SandboxID, Call: row})
	}
}

// RequestOf returns the request with which call started a command. It is zero if it was not kept.
func RequestOf(call *proto.Call) (req proto.ExecRequest) {
	_ = json.Unmarshal(call.Request, &req)
	return req
}
