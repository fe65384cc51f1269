package plan

import (
	"cmp"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A Status is a sandbox's state as users are told it.
type Status struct {
	State  proto.State   `json:"state"`
	Reason *proto.Reason `json:"reason,omitempty"`
	// Step leads from this state to a running sandbox, and Hint is the same as a line of shell.
	// A status that the first release stored has only Hint.
	Step *proto.Step `json:"step,omitempty"`
	Hint string      `json:"hint,omitempty"`
}

// WithHint returns s with next as its hint.
func (s Status) WithHint(next proto.Step) Status {
	s.Step, s.Hint = &next, hint.Line(next)
	return s
}

// Code returns the code of the reason, or "" if there is no reason.
func (s Status) Code() proto.ReasonCode { return CodeOf(s.Reason) }

// CodeOf returns the code of a reason, or "" for nil.
func CodeOf(reason *proto.Reason) proto.ReasonCode {
	if reason == nil {
		return ""
	}
	return reason.Code
}

// Status returns the sandbox's status. It changes nothing.
func (r *Record) Status(f Facts) Status {
	c, why := f.Current(), r.Why
	switch {
	case r.IsDeleted():
		return Status{State: proto.StateDeleted, Reason: &why}
	case r.Goal == "" && f.Unadmitted != "":
		return pending(proto.ReasonUnschedulable, f.Unadmitted)
	case r.Goal == "":
		return pending(proto.ReasonQueued, "its create is in the queue")
	case f.Err != nil:
		return Status{State: proto.StateUnknown, Reason: reason(proto.ReasonEngineUnreachable, "%v", f.Err)}
	case r.Goal == Deleted:
		return Status{State: proto.StateDeleting, Reason: &why}
	case r.Rebuild.pastPull() && r.Rebuild.RollingBack:
		return pending(proto.ReasonRebuilding, "its "+string(r.Rebuild.verb())+" is being rolled back")
	case r.Rebuild.pastPull() && r.Rebuild.Reset != nil:
		return pending(proto.ReasonRebuilding, "it is being reset")
	case r.Rebuild.pastPull():
		return pending(proto.ReasonRebuilding, "it is being rebuilt")
	case c == nil && r.HadContainer && !r.WorkspaceOnHost:
		return r.missing(f)
	case r.Goal == Stopped && live(c):
		return Status{State: proto.StateStopping, Reason: &why}
	case r.Goal == Stopped:
		return r.startable(proto.StateStopped, &why)
	}
	return r.statusWhenWantedUp(f)
}

// statusWhenWantedUp is the status of a sandbox that should be running or paused.
func (r *Record) statusWhenWantedUp(f Facts) Status {
	c, why := f.Current(), r.Why
	switch {
	case r.Hold != nil && r.Hold.Hint != "":
		return *r.Hold
	case r.Hold != nil:
		return r.startable(r.Hold.State, r.Hold.Reason)
	case is(c, driver.Paused) && r.Goal == Paused:
		return r.startable(proto.StatePaused, &why)
	case is(c, driver.Paused) && !r.StartRequested:
		return r.startable(proto.StatePaused, reason(proto.ReasonPausedExternally, "its container was paused from outside Bulkhead"))
	case is(c, driver.Pending) && c.Waiting.Code != "":
		return pending(c.Waiting.Code, c.Waiting.Message)
	case r.serving(c):
		if f.Agent >= Unresponsive {
			return r.startable(proto.StateRunning, reason(proto.ReasonAgentUnresponsive, "its agent does not answer"))
		}
		return Status{State: proto.StateRunning}
	case r.Outage != nil && !r.StartRequested:
		return r.startable(proto.StateCrashed, &r.Outage.Reason)
	case !r.mayStart() && (!live(c) || f.Agent >= Unresponsive):
		return r.startable(proto.StateCrashed, reason(proto.ReasonUnknown, "it is down, and waits to be started"))
	case c == nil && r.needsPull():
		return pending(proto.ReasonPulling, "its image "+r.Spec.Image+" is being pulled")
	}
	return pending(proto.ReasonStarting, "it is starting")
}

// serving reports whether c may take calls. A start of a sandbox that already runs does not interrupt that.
func (r *Record) serving(c *driver.Container) bool {
	waking := r.StartRequested && (r.Recovery != "" || r.Why.Code != "")
	return (is(c, driver.Running) || is(c, driver.Stopping)) && r.Run.AgentAnswered && !r.HasCopies() && !waking
}

// TakesCallsWithoutEngine reports whether an agent that answers may take calls while the state is unknown.
// A rollback would discard what they wrote, and so would a restore of the copies on the host.
func (r *Record) TakesCallsWithoutEngine() bool {
	return !r.Rebuild.pastPull() && !r.HasCopies()
}

func pending(code proto.ReasonCode, message string) Status {
	return Status{State: proto.StatePending, Reason: &proto.Reason{Code: code, Message: message}}
}

// startable returns a status whose hint is to start the sandbox.
func (r *Record) startable(state proto.State, why *proto.Reason) Status {
	return Status{State: state, Reason: why}.WithHint(r.hint(proto.ActionStart, ""))
}

func (r *Record) hint(action proto.Action, note string) proto.Step {
	return proto.Step{Action: action, Sandbox: r.Spec.Name, Note: note}
}

func (r *Record) missing(f Facts) Status {
	const empty = "the workspace is gone, so this starts with an empty one"
	workspace, next := "; its workspace is kept", r.hint(proto.ActionRebuild, "")
	switch {
	case r.workspaceLost(f):
		workspace, next.Note, next.Force = ", and its workspace is gone", empty, true
	case r.Volatile():
		workspace, next.Note = ", and its workspace ended with it", empty
	case len(r.rebuildHint().Keep) > 0:
		next.Note = "the changes in " + human.Escape(r.WorkDir) + " went with the container, because that is outside the workspace"
	}
	why := reason(proto.ReasonRemovedExternally, "its container was removed from outside Bulkhead%s", workspace)
	return Status{State: proto.StateMissing, Reason: why}.WithHint(next)
}

// FilesIn returns the container that holds the sandbox's files, or the refusal of verb if they cannot be reached now.
func (r *Record) FilesIn(verb string, f Facts) (*driver.Container, error) {
	if status := r.Status(f); f.Current() == nil || f.Err != nil || r.Goal == Deleted || status.Code() == proto.ReasonRebuilding {
		return nil, r.Refusal(verb, status)
	}
	return f.Current(), nil
}

// Refusal is [Status.Refusal] with the sandbox's name.
func (r *Record) Refusal(verb string, s Status) *proto.Error { return s.Refusal(verb, r.Spec.Name) }

// Refusal is the error for something that cannot be done to a sandbox with this status.
func (s Status) Refusal(verb, name string) *proto.Error {
	code, next := proto.CodeSandboxNotRunning, proto.Step{Action: proto.ActionStatus, Sandbox: name, Note: "that shows how far it is"}
	switch s.State {
	case proto.StatePaused:
		code = proto.CodeSandboxPaused
	case proto.StateMissing:
		code = proto.CodeSandboxMissing
	case proto.StateRunning:
		code = proto.CodeAgentUnreachable
	case proto.StateUnknown:
		code, next = proto.CodeEngineUnreachable, proto.Step{Action: proto.ActionDoctor, Note: "start the engine if it is down, and nothing is lost meanwhile"}
	case proto.StateDeleting, proto.StateDeleted:
		code, next = proto.CodeSandboxNotFound, proto.Step{Action: proto.ActionDiagnose, Sandbox: name, Note: "its record is kept"}
	default:
	}
	because := ""
	if s.Reason != nil {
		because = " (" + s.Reason.Message + ")"
	}
	err := code.Errorf("cannot %s %s: it %w", verb, name, conditionError{cmp.Or(phraseOf[s.State], "is "+string(s.State)) + because, s.Code()})
	if s.Step == nil && s.Hint != "" {
		return err.WithHint("run `%s`", s.Hint)
	}
	return hint.With(err, *cmp.Or(s.Step, &next))
}

// A conditionError is wrapped by each refusal, so that a caller can put the sandbox's condition in a sentence of its own.
type conditionError struct {
	words  string
	reason proto.ReasonCode
}

func (c conditionError) Error() string { return c.words }

// Condition returns words that follow "the sandbox", such as "has crashed (the host rebooted)".
func (c conditionError) Condition() string { return c.words }

// Reason is why the sandbox is in that condition.
func (c conditionError) Reason() proto.ReasonCode { return c.reason }

var phraseOf = map[proto.State]string{
	proto.StateCrashed:  "has crashed",
	proto.StateFailed:   "has failed",
	proto.StateUnknown:  "is in an unknown state",
	proto.StateDeleting: "is being deleted",
}

// RestartHint is the step that starts the sandbox afresh and loses least. purpose begins its note.
func (r *Record) RestartHint(purpose string) proto.Step {
	if r.Volatile() || !r.policy.KeepsFiles {
		return hint.Rebuild(r.Spec, r.WorkDir, purpose)
	}
	start := proto.Step{Action: proto.ActionStart, Sandbox: r.Spec.Name}
	return proto.Step{Action: proto.ActionStop, Sandbox: r.Spec.Name, Then: &start, Note: purpose + ". It keeps all files but those in a tmpfs, and no process"}
}
