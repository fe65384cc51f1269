package calls

import (
	"context"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/internal/fault"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/sessions"
)

// A Tracker knows the commands that have not ended: which ids a caller is waiting for, and which
// commands go on without one. It follows those until it can record their end.
//
// It is the [sandbox.Observer], and passes everything on to the recorder.
type Tracker struct {
	sandbox.Observer
	history  *history.History
	recorder Recorder
	limits   agentconn.Limits
	sessions *sessions.Registry

	// ctx ends with Close, which waits for the goroutines in running.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	claims map[commandKey]bool
	// unattended holds the commands that no caller waits for, by sandbox id.
	unattended map[string]*unattendedCommands
	// downReasons says why each sandbox that is not running is not, by sandbox id.
	downReasons map[string]proto.ReasonCode
}

type commandKey struct{ sandboxID, commandID string }

// NewTracker returns a tracker, which must be closed. inherited are the commands that were running when the last supervisor ended.
func NewTracker(h *history.History, inherited []*history.Entry, recorder Recorder, named *sessions.Registry, limits agentconn.Limits) *Tracker {
	t := &Tracker{
		Observer: recorder, history: h, recorder: recorder, limits: limits, sessions: named,
		claims: map[commandKey]bool{}, unattended: map[string]*unattendedCommands{}, downReasons: map[string]proto.ReasonCode{},
	}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	seen := map[commandKey]bool{}
	for _, entry := range inherited {
		key := commandKey{entry.SandboxID, entry.Call.CommandID}
		t.add(entry, !seen[key])
		seen[key] = true
	}
	return t
}

// Close stops following commands. Their rows stay pending, for the next supervisor.
func (t *Tracker) Close() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// background runs work that outlasts its call, until Close. It reports whether it started it.
func (t *Tracker) background(work func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(func() { work(t.ctx) })
	return true
}

// claim reports whether the caller is the only one with a request under way for the id. If so, it must release the claim.
func (t *Tracker) claim(sandboxID, commandID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := commandKey{sandboxID, commandID}
	taken := t.claims[key]
	t.claims[key] = true
	return !taken
}

func (t *Tracker) release(sandboxID, commandID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.claims, commandKey{sandboxID, commandID})
}

func (t *Tracker) claimed(sandboxID, commandID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.claims[commandKey{sandboxID, commandID}]
}

// AgentUp asks a new agent about the commands that have no end on record.
func (t *Tracker) AgentUp(agent *agentconn.Agent) {
	t.Observer.AgentUp(agent)
	t.history.Prepare(agent.ID)
	for _, command := range t.unattendedIn(agent.ID) {
		command.follow(agent)
	}
}

// Event ends the unattended commands of a sandbox that has ended, as lost.
func (t *Tracker) Event(event proto.Event) {
	t.Observer.Event(event)
	t.noteReason(event)
	switch event.To {
	case proto.StateStopped, proto.StateCrashed, proto.StateQuarantined, proto.StateFailed, proto.StateMissing, proto.StateDeleted:
	default:
		return
	}
	cause := "the sandbox is " + string(event.To)
	if event.Reason != nil {
		cause += " (" + event.Reason.Message + ")"
	}
	box := sandbox.Identity{Name: event.Sandbox, ID: event.SandboxID, RunID: event.RunID}
	for _, command := range t.unattendedIn(box.ID) {
		result := command.lost(cause)
		if event.Reason != nil {
			fault.AddReason(result, event.Reason.Code)
		}
		command.finish(box, result)
	}
}

func (t *Tracker) noteReason(event proto.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case event.To == proto.StateRunning:
		delete(t.downReasons, event.SandboxID)
	case event.To != "" && event.Reason != nil:
		t.downReasons[event.SandboxID] = event.Reason.Code
	}
}

// explainStop corrects the fault of a command that its agent canceled on the way down. The agent does not know why it is stopped.
func (t *Tracker) explainStop(sandboxID string, result *proto.Result) {
	if result != nil && result.SandboxStopped {
		t.mu.Lock()
		defer t.mu.Unlock()
		if reason, known := t.downReasons[sandboxID]; known {
			fault.AddReason(result, reason)
		}
	}
}

// Forget drops all that is kept about a deleted sandbox.
func (t *Tracker) Forget(box sandbox.Identity) {
	t.Observer.Forget(box)
	t.history.Forget(box.ID)
	t.sessions.Forget(box.ID)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.unattended, box.ID)
	delete(t.downReasons, box.ID)
}
