package sandbox

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// Who, in an event that no caller asked for.
const (
	bySupervisor = "supervisor"
	byOutside    = "outside"
)

// publish shows where the sandbox stands.
func (b *box) publish() { b.show(b.record.Standing(b.facts)) }

// show records the events before the view changes, so that whoever sees a state can find its cause.
func (b *box) show(standing plan.Standing) {
	b.emit(b.restate(standing))
	if b.record.Adopted && b.facts.Err == nil {
		b.record.Adopted = false
		b.announceRecovery(proto.RecoveryAdopted)
	}
	b.announceHealth(standing)
	v := &view{stored: b.record, standing: standing, facts: b.facts, lookedAt: b.lookedAt, probed: b.prober != nil, rising: b.rising(standing)}
	b.update(func() {
		if standing.State == proto.StateRunning && b.view.standing.State != proto.StateRunning {
			b.activeAt = time.Now()
		}
		b.view = v
	})
}

// restate notes a standing in the record, and returns its event if it is new.
func (b *box) restate(standing plan.Standing) *proto.Event {
	if c := b.facts.Current(); c != nil {
		b.record.Container, b.record.Entrypoint = c.Name, c.ImageEntrypoint
	}
	if standing.State == proto.StateRunning {
		standing = plan.Standing{State: standing.State} // the rest is health
	}
	was := b.record.Shown
	if was.State == standing.State && codeOf(was.Reason) == codeOf(standing.Reason) {
		return nil
	}
	now := time.Now()
	b.record.Shown = standing
	if was.State != standing.State {
		b.record.ChangedAt = now
	}
	event := &proto.Event{Type: proto.EventStateChanged, Time: now, From: was.State, To: standing.State, Reason: standing.Reason, Message: string(standing.State)}
	if standing.Reason != nil {
		event.Message += ": " + standing.Reason.Message
	}
	if down := b.record.Down; down != nil && (standing.State == proto.StateCrashed || standing.State == proto.StateQuarantined) {
		event.Exit = down.Exit
	}
	if event.Who = whoCauses(codeOf(standing.Reason)); event.Who == "" {
		b.credit(event)
	}
	return event
}

func codeOf(reason *proto.Reason) proto.ReasonCode {
	if reason == nil {
		return ""
	}
	return reason.Code
}

// whoCauses is empty for a reason that a request can cause.
func whoCauses(code proto.ReasonCode) string {
	switch code {
	case proto.ReasonPausedExternally, proto.ReasonStoppedExternally, proto.ReasonKilledExternally, proto.ReasonRemovedExternally,
		proto.ReasonOOM, proto.ReasonAgentCrashed, proto.ReasonHostReboot, proto.ReasonEngineRestart, proto.ReasonEngineUnreachable,
		proto.ReasonPreempted, proto.ReasonUnknown:
		return byOutside
	case proto.ReasonAgentUnresponsive, proto.ReasonCrashLoop:
		return bySupervisor
	default:
		return ""
	}
}

// credit names the caller whose operation is under way, or else the supervisor.
func (b *box) credit(event *proto.Event) {
	event.Who = bySupervisor
	if op := b.head(); op != nil {
		if j := op.read(); j.State == proto.OpRunning || j.Kind == proto.OpCreate {
			event.Who, event.RequestID = j.Who, j.RequestID
		}
	}
}

// rising reports whether a call would do better to wait than to be refused.
func (b *box) rising(standing plan.Standing) bool {
	switch standing.State {
	case proto.StateRunning:
		return standing.Reason == nil
	case proto.StatePending:
		code := codeOf(standing.Reason)
		return code == proto.ReasonStarting || code == proto.ReasonQueued
	case proto.StateCrashed:
		up := b.facts.Primary != nil && b.facts.Primary.State == driver.Running
		return up || b.record.Spec.Recover != proto.RecoverManual && time.Until(b.record.RetryAt) < connectWait/2
	default:
		return false
	}
}

// announceOutage tells of an end, even one that is already over or that leads straight to quarantine.
func (b *box) announceOutage(outage *plan.Outage) {
	if who := whoCauses(outage.Reason.Code); who == byOutside {
		b.emit(&proto.Event{Type: proto.EventPreempted, Who: who, Reason: &outage.Reason, Exit: outage.Exit, Message: outage.Reason.Message})
	}
	if b.facts.Current() != nil || outage.Reason.Code != proto.ReasonRemovedExternally {
		b.emit(b.restate(plan.Standing{State: proto.StateCrashed, Reason: &outage.Reason}))
	}
}

func (b *box) announceRecovery(via proto.Recovery) {
	event := &proto.Event{Type: proto.EventRecovered, RecoveredVia: via, Message: fmt.Sprintf("recovered (%s)", via)}
	b.credit(event)
	b.emit(event)
}

func (b *box) announceHealth(standing plan.Standing) {
	if standing.State != proto.StateRunning {
		return
	}
	b.mu.Lock()
	health, reason := healthOf(standing, b.pulse)
	b.mu.Unlock()
	why := *cmp.Or(reason, &proto.Reason{})
	if health == "" || why.Code == b.health.Code {
		return
	}
	b.health = why
	event := &proto.Event{Type: proto.EventHealthChanged, Who: bySupervisor, Health: health, Reason: reason, Message: string(health)}
	if reason != nil {
		event.Message += ": " + reason.Message
	}
	b.emit(event)
}

func (b *box) announceOperation(kind proto.EventType, j job) {
	event := &proto.Event{Type: kind, Who: j.Who, RequestID: j.RequestID, Operation: &j.Operation}
	switch {
	case j.Error != nil:
		event.Message = fmt.Sprintf("%s failed: %s", j.Kind, j.Error.Message)
	case j.State.Ended():
		event.Message = fmt.Sprintf("%s succeeded", j.Kind)
	default:
		event.Message = fmt.Sprintf("%s started", j.Kind)
	}
	b.emit(event)
}

// emit does nothing for nil.
func (b *box) emit(event *proto.Event) {
	if event == nil {
		return
	}
	event.Time = cmp.Or(event.Time, time.Now())
	event.Sandbox, event.SandboxID, event.RunID = b.Name, b.ID, b.RunID
	level := slog.LevelInfo
	if event.Who == byOutside || event.Type == proto.EventOperationFailed {
		level = slog.LevelWarn
	}
	attrs := []any{"event", event.Type, "who", event.Who}
	if event.RequestID != "" {
		attrs = append(attrs, "request_id", event.RequestID)
	}
	b.log.Log(b.m.life, level, event.Message, attrs...)
	b.m.observer.Event(*event)
}
