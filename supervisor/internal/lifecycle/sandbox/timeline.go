package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// These stand for the caller in an event that no request caused.
const (
	bySupervisor = "supervisor"
	byOutside    = "outside"
)

// A timeline turns the changes of one sandbox into events, for the log and the observer.
// Only emit may be called from outside the loop.
type timeline struct {
	sandbox  *handle
	observer Observer
	log      *slog.Logger
	// unhealthy is the reason in the latest event about health.
	unhealthy proto.ReasonCode
}

// status emits whatever is new in a status that is about to be published.
func (t *timeline) status(record *stored, status plan.Status, facts plan.Facts) {
	t.emit(t.noteStatus(record, status, facts))
	if record.Adopted && facts.Err == nil {
		record.Adopted = false
		t.recovered(proto.RecoveryAdopted)
	}
	if status.State != proto.StateRunning {
		return
	}
	if health, reason := healthOf(status, t.sandbox.probes.Latest.Get()); health != "" && plan.CodeOf(reason) != t.unhealthy {
		t.unhealthy = plan.CodeOf(reason)
		t.emit(&proto.Event{Type: proto.EventHealthChanged, Who: bySupervisor, Health: health, Reason: reason, Message: withReason(string(health), reason)})
	}
}

// noteStatus puts a status in the record. If it differs from the last, it returns the event for the caller to emit.
func (t *timeline) noteStatus(record *stored, status plan.Status, facts plan.Facts) *proto.Event {
	if c := facts.Current(); c != nil {
		record.Container, record.Entrypoint = c.Name, c.ImageEntrypoint
	}
	if status.State == proto.StateRunning {
		status = plan.Status{State: status.State} // Its reason is about health, which has events of its own.
	}
	was, now := record.Shown, time.Now()
	if was.State == status.State && was.Code() == status.Code() {
		return nil
	}
	if record.Shown = status; was.State != status.State {
		record.ChangedAt = now
	}
	event := &proto.Event{
		Type: proto.EventStateChanged, Time: now, From: was.State, To: status.State,
		Reason: status.Reason, Message: withReason(string(status.State), status.Reason),
	}
	if record.Outage != nil && (status.State == proto.StateCrashed || status.State == proto.StateQuarantined) {
		event.Exit = record.Outage.Exit
	}
	if event.Who = whoCauses(status.Code()); event.Who == "" {
		event.Who, event.RequestID = t.caller()
	}
	return event
}

func withReason(text string, reason *proto.Reason) string {
	if reason == nil {
		return text
	}
	return text + ": " + reason.Message
}

// whoCauses is empty for a reason that a request can cause.
func whoCauses(code proto.ReasonCode) string {
	switch code {
	case proto.ReasonPausedExternally, proto.ReasonStoppedExternally, proto.ReasonKilledExternally, proto.ReasonRemovedExternally,
		proto.ReasonOOM, proto.ReasonHostOOM, proto.ReasonAgentCrashed, proto.ReasonHostReboot, proto.ReasonEngineRestart, proto.ReasonEngineUnreachable,
		proto.ReasonPreempted, proto.ReasonUnknown:
		return byOutside
	case proto.ReasonAgentUnresponsive, proto.ReasonCrashLoop:
		return bySupervisor
	default:
		return ""
	}
}

// caller names whoever asked for the operation that is under way, or else the supervisor.
func (t *timeline) caller() (who, requestID string) {
	if r := t.sandbox.inbox.First(); r != nil {
		if op := r.Operation(); op.State == proto.OpRunning || op.Kind == proto.OpCreate {
			return op.Who, op.RequestID
		}
	}
	return bySupervisor, ""
}

// outage reports a crash, even one after which the sandbox already runs again or goes straight to quarantine.
func (t *timeline) outage(record *stored, outage *plan.Outage, facts plan.Facts) {
	if whoCauses(outage.Reason.Code) == byOutside {
		t.emit(&proto.Event{Type: proto.EventPreempted, Who: byOutside, Reason: &outage.Reason, Exit: outage.Exit, Message: outage.Reason.Message})
	}
	if facts.Current() != nil || outage.Reason.Code != proto.ReasonRemovedExternally {
		t.emit(t.noteStatus(record, plan.Status{State: proto.StateCrashed, Reason: &outage.Reason}, facts))
	}
}

func (t *timeline) recovered(via proto.Recovery) {
	who, requestID := t.caller()
	t.emit(&proto.Event{Type: proto.EventRecovered, Who: who, RequestID: requestID, RecoveredVia: via, Message: fmt.Sprintf("recovered (%s)", via)})
}

// operation reports the start or the end of an operation.
func (t *timeline) operation(op inbox.Operation) {
	kind, outcome := proto.EventOperationStarted, "started"
	if op.Error != nil {
		kind, outcome = proto.EventOperationFailed, "failed: "+op.Error.Message
	} else if op.State.Ended() {
		kind, outcome = proto.EventOperationSucceeded, "succeeded"
	}
	t.emit(&proto.Event{Type: kind, Who: op.Who, RequestID: op.RequestID, Operation: &op.Operation, Message: string(op.Kind) + " " + outcome})
}

// emit does nothing for nil.
func (t *timeline) emit(event *proto.Event) {
	if event == nil {
		return
	}
	event.Time = cmp.Or(event.Time, time.Now())
	event.Sandbox, event.SandboxID, event.RunID = t.sandbox.Name, t.sandbox.ID, t.sandbox.RunID
	level := slog.LevelInfo
	if event.Who == byOutside || event.Type == proto.EventOperationFailed {
		level = slog.LevelWarn
	}
	attrs := slices.DeleteFunc([]slog.Attr{
		slog.String("event", string(event.Type)), slog.String("who", event.Who), slog.String("request_id", event.RequestID),
		slog.String("from", string(event.From)), slog.String("to", string(event.To)),
		slog.String("health", string(event.Health)), slog.String("reason", string(plan.CodeOf(event.Reason))),
	}, func(attr slog.Attr) bool { return attr.Value.String() == "" })
	t.log.LogAttrs(context.Background(), level, event.Message, attrs...)
	t.observer.Event(*event)
}

// A probeListener passes what a monitor finds to the loop, the timeline and the observer.
type probeListener struct {
	Observer
	timeline *timeline
}

func (p probeListener) Wake()      { p.timeline.sandbox.inbox.Wake() }
func (p probeListener) Reobserve() { p.timeline.sandbox.reobserve() }

func (p probeListener) Event(event proto.Event) {
	event.Who = bySupervisor
	p.timeline.emit(&event)
}
