// Package calls makes every call to a sandbox, whichever API it came through. It checks the
// caller's rights, writes the call to history, waits for a sandbox that is recovering, and
// sees that no command id runs twice. It knows nothing of HTTP servers.
//
// To add a call, write a method of [Sandbox] that passes a request and its work to do.
package calls

import (
	"context"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/evidence"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/network"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/pool"
)

// A Recorder keeps the events, logs and metrics of sandboxes.
type Recorder interface {
	sandbox.Observer
	Events(ctx context.Context, sandboxID string, q proto.TimelineQuery) ([]proto.Event, error)
	// CommandLost is told once of each command whose end no agent will log.
	CommandLost(box sandbox.Identity, call proto.Call, result *proto.Result)
	// Problems says what cannot be recorded now.
	Problems() []string
}

// A Service makes calls for the sandboxes of one supervisor.
type Service struct {
	sandboxes *sandbox.Manager
	tracker   *Tracker
	evidence  *evidence.Reader
	network   *network.Service
	pools     *pool.Service
	history   *history.History
	recorder  Recorder
	limits    agentconn.Limits
}

// New returns a service for the sandboxes that tracker observes.
func New(sandboxes *sandbox.Manager, tracker *Tracker, evidence *evidence.Reader, network *network.Service, pools *pool.Service) *Service {
	return &Service{
		sandboxes: sandboxes, tracker: tracker, evidence: evidence, network: network, pools: pools,
		history: tracker.history, recorder: tracker.recorder, limits: tracker.limits,
	}
}

// RecordingProblems says what keeps the record from being whole.
func (s *Service) RecordingProblems() []string {
	return slices.DeleteFunc(append([]string{s.history.Problem()}, s.recorder.Problems()...), func(problem string) bool { return problem == "" })
}

// Problems says all that is wrong with the supervisor.
func (s *Service) Problems() []string {
	problems := s.RecordingProblems()
	for _, err := range []error{s.sandboxes.EngineError(), s.sandboxes.Alive()} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// A Caller is who makes a call, and what they may do.
type Caller struct {
	// Name is shown in history and events.
	Name     string
	ReadOnly bool
	// RequestID marks calls in history, logs and events. If it is empty, each call gets its own.
	RequestID string
}

// May refuses a route that the caller has no right to. Every call checks this itself, so an
// API needs it only to refuse before it reads a large body.
func (c Caller) May(route proto.Route) error {
	if route.ReadOnly {
		return nil
	}
	return c.needFullAccess("call " + string(route.Name))
}

func (c Caller) needFullAccess(to string) error {
	if !c.ReadOnly {
		return nil
	}
	return proto.CodeForbidden.Errorf("cannot %s with a read-only token", to).WithHint("set BULKHEAD_TOKEN to a full token")
}

// A Client makes calls as one caller.
type Client struct {
	Caller
	service *Service
}

// For returns a client that has the name and the rights of caller.
func (s *Service) For(caller Caller) Client { return Client{caller, s} }

// A Sandbox makes calls to one sandbox, which may have been deleted.
type Sandbox struct {
	*Service
	caller Caller
	ref    string
	id     sandbox.Identity
	// err fails every call to a sandbox that was not found.
	err error
}

// Sandbox finds a sandbox by name or id. If that fails, so does every call to it.
func (c Client) Sandbox(ref string) *Sandbox {
	id, err := c.service.sandboxes.Identify(ref)
	return &Sandbox{Service: c.service, caller: c.Caller, ref: ref, id: id, err: err}
}

// Name is the name or id that b was made with.
func (b *Sandbox) Name() string { return b.ref }

// ID is the sandbox's id. It is empty if Err is set.
func (b *Sandbox) ID() string { return b.id.ID }

// Err says why the sandbox was not found, or is nil.
func (b *Sandbox) Err() error { return b.err }
