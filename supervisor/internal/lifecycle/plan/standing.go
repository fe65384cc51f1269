package plan

import (
	"cmp"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A Standing is a sandbox's state as people are told it.
type Standing struct {
	State  proto.State   `json:"state"`
	Reason *proto.Reason `json:"reason,omitempty"`
	// Hint is a command that leads from this state to a running sandbox.
	Hint string `json:"hint,omitempty"`
}

// Standing says where the sandbox stands. It changes nothing.
func (r *Record) Standing(f Facts) Standing {
	c, why := f.Current(), r.Why
	start := "bulkhead start " + r.Spec.Name
	switch {
	case r.Gone():
		return Standing{State: proto.StateDeleted, Reason: &why}
	case r.Goal == "":
		return pending(proto.ReasonQueued, "its create is in the queue")
	case f.Err != nil:
		return Standing{State: proto.StateUnknown, Reason: reason(proto.ReasonEngineUnreachable, "%v", f.Err)}
	case r.Goal == Deleted:
		return Standing{State: proto.StateDeleting, Reason: &why}
	case r.Swap != nil && r.Swap.Fetched && r.Swap.Abandoned:
		return pending(proto.ReasonRebuilding, "its rebuild is being rolled back")
	case r.Swap != nil && r.Swap.Fetched:
		return pending(proto.ReasonRebuilding, "it is being rebuilt")
	case c == nil && r.Made && !r.Carrying:
		return r.missing(f)
	case r.Goal == Stopped && live(c):
		return Standing{State: proto.StateStopping, Reason: &why}
	case r.Goal == Stopped:
		return Standing{State: proto.StateStopped, Reason: &why, Hint: start}
	}
	return r.wantedUp(f, start)
}

// wantedUp is the standing of a sandbox that should be running or paused.
func (r *Record) wantedUp(f Facts, start string) Standing {
	c, why := f.Current(), r.Why
	switch {
	case r.Hold != nil:
		return Standing{State: r.Hold.State, Reason: r.Hold.Reason, Hint: cmp.Or(r.Hold.Hint, start)}
	case is(c, driver.Paused) && r.Goal == Paused:
		return Standing{State: proto.StatePaused, Reason: &why, Hint: start}
	case is(c, driver.Paused) && !r.Owed:
		return Standing{State: proto.StatePaused, Reason: reason(proto.ReasonPausedExternally, "its container was paused from outside Bulkhead"), Hint: start}
	case is(c, driver.Pending) && c.Waiting.Code != "":
		return pending(c.Waiting.Code, c.Waiting.Message)
	case r.serving(c):
		if f.Agent >= Unresponsive {
			return Standing{State: proto.StateRunning, Reason: reason(proto.ReasonAgentUnresponsive, "its agent does not answer"), Hint: start}
		}
		return Standing{State: proto.StateRunning}
	case r.Down != nil && !r.Owed:
		return Standing{State: proto.StateCrashed, Reason: &r.Down.Reason, Hint: start}
	case !r.mayAct() && (!live(c) || f.Agent >= Unresponsive):
		return Standing{State: proto.StateCrashed, Reason: reason(proto.ReasonUnknown, "it is down, and waits to be started"), Hint: start}
	}
	return pending(proto.ReasonStarting, "it is starting")
}

// serving reports whether c may take calls. It goes on doing so through a start that finds nothing to do.
func (r *Record) serving(c *driver.Container) bool {
	waking := r.Owed && (r.Via != "" || r.Why.Code != "")
	return (is(c, driver.Running) || is(c, driver.Stopping)) && r.Run.Confirmed && !r.Carrying && !waking
}

func pending(code proto.ReasonCode, message string) Standing {
	return Standing{State: proto.StatePending, Reason: &proto.Reason{Code: code, Message: message}}
}

func (r *Record) missing(f Facts) Standing {
	const removed = "its container was removed from outside Bulkhead"
	s := Standing{State: proto.StateMissing, Hint: "bulkhead rebuild " + r.Spec.Name + " --yes"}
	switch {
	case r.workspaceLost(f):
		s.Reason = reason(proto.ReasonRemovedExternally, removed+", and its workspace is gone")
		s.Hint += " --force # the workspace is gone, so this starts with an empty one"
	case r.Volatile():
		s.Reason = reason(proto.ReasonRemovedExternally, removed+", and its workspace ended with it")
		s.Hint += " # the workspace is gone, so this starts with an empty one"
	default:
		s.Reason = reason(proto.ReasonRemovedExternally, removed+"; its workspace is kept")
	}
	return s
}

// Refusal is the error for something that cannot be done to the sandbox where it stands.
func (r *Record) Refusal(verb string, s Standing) *proto.Error { return s.Refusal(verb, r.Spec.Name) }

// Refusal is the error for something that cannot be done to a sandbox that stands so.
func (s Standing) Refusal(verb, name string) *proto.Error {
	code, hint := proto.CodeSandboxNotRunning, "run `bulkhead status "+name+"` to see how far it is"
	switch s.State {
	case proto.StatePaused:
		code = proto.CodeSandboxPaused
	case proto.StateMissing:
		code = proto.CodeSandboxMissing
	case proto.StateRunning:
		code = proto.CodeAgentUnreachable
	case proto.StateUnknown:
		code, hint = proto.CodeEngineUnreachable, "start the engine, or run `bulkhead doctor`; nothing is lost meanwhile"
	case proto.StateDeleting, proto.StateDeleted:
		code, hint = proto.CodeSandboxNotFound, "its record is kept: run `bulkhead diagnose "+name+"`"
	default:
	}
	because := ""
	if s.Reason != nil {
		because = " (" + s.Reason.Message + ")"
	}
	return code.Errorf("cannot %s %s: %s%s", verb, name, cmp.Or(phraseOf[s.State], "it is "+string(s.State)), because).WithHint("%s", cmp.Or(s.advice(), hint))
}

// advice is the hint as a sentence, or empty if there is none.
func (s Standing) advice() string {
	if s.Hint == "" {
		return ""
	}
	if command, note, noted := strings.Cut(s.Hint, " # "); noted {
		return "run `" + command + "`; " + note
	}
	return "run `" + s.Hint + "`"
}

var phraseOf = map[proto.State]string{
	proto.StateCrashed:  "it has crashed",
	proto.StateFailed:   "it has failed",
	proto.StateUnknown:  "it is in an unknown state",
	proto.StateDeleting: "it is being deleted",
}
