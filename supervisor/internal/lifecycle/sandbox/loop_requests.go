package sandbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// advanceOperation begins or finishes the operation whose turn it is, and reports whether it did.
func (l *loop) advanceOperation(ctx context.Context) bool {
	r, in := l.request, l.sandbox.inbox
	if r == nil || r.Task != nil {
		return false
	}
	op := r.Operation()
	if op.State == proto.OpRunning {
		if ended, failure := l.record.Outcome(op.Kind, l.facts); ended {
			l.finish(ctx, r, failure)
			return true
		}
	}
	switch {
	case in.Deletion() != nil && op.Kind != proto.OpDelete:
		l.finish(ctx, r, proto.CodeSuperseded.Errorf("cannot finish the %s of %s: the sandbox was deleted first", op.Kind, op.Sandbox))
	case op.State == proto.OpRunning && l.record.AwaitsHealth(op.Kind, l.facts):
		if !in.Holds(proto.OpStop) {
			in.Report("waiting for the health command")
			return false
		}
		l.finish(ctx, r, proto.CodeSuperseded.Errorf("cannot wait for the health of %s: it was stopped first", op.Sandbox))
	case op.State == proto.OpRunning || l.record.IsDeleted():
		return false
	case l.awaitsAdmission():
		op.Progress = "waiting: " + l.facts.Unadmitted
		r.Show(op)
		return false
	case l.facts.Err == nil || op.Kind == proto.OpCreate:
		if !in.TakeWorker() {
			return false
		}
		l.begin(ctx, r)
	case time.Since(r.ResumedAt) < l.steps.ProgressTimeout:
		return false // After a reboot the supervisor may be up before the engine.
	default:
		l.finish(ctx, r, l.record.Refusal(string(op.Kind), l.record.Status(l.facts)))
	}
	return true
}

// awaitsAdmission reports whether the request whose turn it is, is a create that the host has yet to admit.
func (l *loop) awaitsAdmission() bool {
	return l.request != nil && l.request.Operation().Kind == proto.OpCreate && l.record.AwaitsAdmission(l.facts)
}

func (l *loop) begin(ctx context.Context, r *inbox.Request) {
	l.publish()
	op := r.Operation()
	op.State, op.Progress, op.StartedAt = proto.OpRunning, "", time.Now()
	refusal := l.record.Begin(op.Request, l.facts)
	r.Show(op)
	l.timeline.operation(op)
	if refusal != nil {
		l.finish(ctx, r, refusal)
		return
	}
	if op.Kind == proto.OpStart && l.facts.Agent == plan.Answering {
		l.monitor.Stop() // The start must end on an answer that is newer than itself.
	}
	l.sandbox.inbox.Stage(r, op)
	_ = l.saveAndPublish(ctx) // If this fails, the store has the operation as queued, and a restart begins it again.
}

func (l *loop) finish(ctx context.Context, r *inbox.Request, failure *proto.Error) {
	op := r.Operation()
	op.State, op.Progress, op.Error, op.EndedAt = proto.OpSucceeded, "", failure, time.Now()
	switch {
	case failure != nil:
		op.State = proto.OpFailed
	case op.Kind == proto.OpCreate || op.Kind == proto.OpStart || op.Kind == proto.OpRebuild || op.Kind == proto.OpReset:
		op.Warnings = slices.Concat(op.Warnings, l.startWarnings(), l.engineWarnings())
	case op.Kind == proto.OpUpdate:
		op.Warnings = slices.Concat(op.Warnings, l.engineWarnings())
	}
	if op.Kind == proto.OpRebuild || op.Kind == proto.OpUpdate {
		l.record.Warnings, _ = validate(l.engine, l.record.Spec)
	}
	op.Operation = op.Public()
	l.sandbox.inbox.Stage(r, op)
	if err := l.saveAndPublish(ctx); err != nil && failure == nil {
		op = op.Unsaved(err)
	}
	l.timeline.operation(op)
	r.Show(op)
	l.collectSnapshot(ctx)
	l.sandbox.inbox.Finish(nil)
}

// startWarnings warns of a sandbox that came up without its workspace, unchecked or degraded.
func (l *loop) startWarnings() (warnings []string) {
	if l.record.DataLoss != "" {
		warnings = append(warnings, l.record.DataLoss)
	}
	if l.record.Spec.WaitHealthy && l.facts.Readiness.State == plan.NoCheck {
		warnings = append(warnings, "its image has no HEALTHCHECK, so there was no health command to wait for")
	}
	if degraded := l.sandbox.probes.Latest.Get().Degraded; degraded != nil {
		warnings = append(warnings, degraded.Message)
	}
	return warnings
}

// engineWarnings names the settings that the engine took and does not apply.
func (l *loop) engineWarnings() []string {
	if c := l.facts.Current(); c != nil {
		return c.Warnings
	}
	return nil
}

// runTask runs the task whose turn it is, and reports whether there was one.
func (l *loop) runTask(ctx context.Context) bool {
	if l.request == nil || l.request.Task == nil {
		return false
	}
	task, in := l.request.Task, l.sandbox.inbox
	var err error
	if l.request.Claim() {
		if task.PausesContainer {
			l.monitor.Stop()
			l.markStale()
		}
		interruptible, cancel := in.Interruptible(ctx, task.InterruptedBy...)
		defer cancel()
		err = task.Run(interruptible, &l.record.Record, l.facts)
		err = cmp.Or(err, l.saveAndPublish(ctx))
	}
	in.Finish(err)
	return true
}

// retire ends the remaining requests of a deleted sandbox, and returns once its deletion is stored.
func (l *loop) retire(ctx context.Context) {
	in, status, name := l.sandbox.inbox, l.record.Status(l.facts), l.sandbox.Name
	in.Close(func(verb string) *proto.Error { return status.Refusal(verb, name) })
	for r := in.First(); r != nil; r = in.First() {
		switch kind := r.Operation().Kind; {
		case r.Task != nil:
			in.Finish(status.Refusal(r.Task.Verb, name))
		case kind == proto.OpDelete:
			l.finish(ctx, r, nil)
		default:
			l.finish(ctx, r, status.Refusal(string(kind), name))
		}
	}
	l.sandbox.watchdog.Idle()
	for l.saveAndPublish(ctx) != nil && wait.Sleep(ctx, retryInterval) {
	}
}

// expire stops, pauses or deletes a sandbox past a deadline or its disk limit, and returns when to check again.
func (l *loop) expire(ctx context.Context) time.Time {
	h, now := l.sandbox, time.Now()
	activity, overrun := h.activity(), l.monitor.TakeOverrun()
	if h.inbox.First() != nil || l.facts.Err != nil {
		return time.Time{}
	}
	req, due := l.record.Expired(activity, now)
	if !due && overrun != nil {
		req, due = l.record.HaltForDisk(*overrun)
	}
	if due {
		if _, err := h.submit(ctx, Caller{Who: bySupervisor}, req, nil); err != nil {
			l.log.Error("cannot end the sandbox", "reason", req.Why.Code, "error", err)
		}
		return now.Add(retryInterval)
	}
	deadlines := l.record.Deadlines(activity)
	if plan.Passed(deadlines.Idle, now) {
		l.monitor.ProbeAndWake() // Only a new probe can confirm that it is idle.
		deadlines.Idle = time.Time{}
	}
	return deadlines.First()
}
