package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/admission"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/probe"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/snapshot"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/steps"
)

const (
	observeTimeout = 30 * time.Second
	drainTimeout   = 5 * time.Second
	// retryInterval is the time between tries at an engine that does not answer, or a store that takes no writes.
	retryInterval = 2 * time.Second
)

// A loop keeps one sandbox at its goal. It is the only writer of the record, and runs on one goroutine.
type loop struct {
	sandbox *handle
	record  stored
	facts   plan.Facts
	// observed is what the handle's observationsWanted was when the facts were asked for.
	observed uint64
	// request was first in the inbox before the facts were asked for.
	request *inbox.Request

	engine    driver.Driver
	monitor   *probe.Monitor
	steps     steps.Runner
	saver     saver
	timeline  *timeline
	admission *admission.Queue
	snapshots *snapshot.Catalog
	// snapshot is the id of the one that the sandbox used at the end of its last operation.
	snapshot string
	// recoveries holds a token for each start, of any sandbox, that no operation asked for.
	recoveries chan struct{}
	// releaseName is called once the sandbox's deletion has been stored.
	releaseName func()
	log         *slog.Logger
}

// run ends with ctx, or once the sandbox is deleted. With nothing to do, it has no timer.
func (l *loop) run(ctx context.Context) {
	defer l.shutDown()
	for l.markStale(); ; {
		if l.observe(ctx); ctx.Err() != nil {
			return
		}
		if l.advanceOperation(ctx) {
			continue
		}
		step := l.record.Next(l.facts)
		if step.Action != plan.Wait {
			l.publish()
			l.take(ctx, step)
			continue
		}
		if l.record.IsDeleted() {
			l.retire(ctx)
			return
		}
		wakeAt := step.At
		if err := l.saveAndPublish(ctx); err != nil || l.facts.Err != nil {
			wakeAt = plan.Earliest(wakeAt, time.Now().Add(retryInterval))
		}
		if l.runTask(ctx) {
			continue
		}
		wakeAt = plan.Earliest(wakeAt, l.expire(ctx))
		l.sandbox.watchdog.Idle()
		if l.sandbox.inbox.Wait(ctx, wakeAt, !l.awaitsAdmission()) {
			l.markStale()
		}
	}
}

// markStale makes the next pass ask the engine.
func (l *loop) markStale() { l.sandbox.observationsWanted.Add(1) }

// observe brings the facts up to date, and lets the record notice what has happened.
func (l *loop) observe(ctx context.Context) {
	h := l.sandbox
	if first := h.inbox.First(); first != l.request {
		if l.request = first; first != nil {
			l.markStale() // A request is judged on facts that are newer than itself.
		}
	}
	limited, cancel := h.watchdog.WithTimeout(ctx, observeTimeout)
	defer cancel()
	if wanted := h.observationsWanted.Load(); wanted != l.observed && !l.record.IsDeleted() {
		l.facts.Observation, l.facts.Err = l.engine.Observe(limited, h.Name)
		l.observed = wanted
	}
	if ctx.Err() != nil {
		return
	}
	l.facts.Now, l.facts.AgentOutput = time.Now(), l.agentOutput(ctx)
	if l.facts.Unadmitted = ""; l.record.Goal == "" {
		l.facts.Unadmitted = l.admission.Admit(h.ID)
	}
	l.monitor.Describe(&l.facts)
	run := l.record.Run
	outage := l.record.Notice(l.facts)
	if outage != nil {
		l.timeline.outage(&l.record, outage, l.facts)
	}
	l.followContainer(ctx)
	if run.Container != "" && (outage != nil || run.RequestWaiting && l.record.Run.Container == "") {
		l.drain(ctx, run.Container)
	}
}

// agentOutput returns what an agent printed, if it has ended while a request waited for it.
func (l *loop) agentOutput(ctx context.Context) (lines []string) {
	c := l.facts.Current()
	if !l.record.Run.RequestWaiting || c == nil || c.State != driver.Exited {
		return nil
	}
	ctx, cancel := l.sandbox.watchdog.WithTimeout(ctx, drainTimeout)
	defer cancel()
	console, _ := l.engine.Console(ctx, c.Ref, c.StartedAt.Add(-time.Second)) // Without it, the exit status is reported.
	for _, line := range console {
		lines = append(lines, line.Text)
	}
	return lines
}

// followContainer starts and stops the monitor with the container. While the engine cannot
// be asked the monitor continues, because the agent may still be reachable.
func (l *loop) followContainer(ctx context.Context) {
	if l.facts.Err != nil {
		return
	}
	// The view is published before calls are ended, so that their callers find the state that explains it.
	c := l.facts.Current()
	if l.monitor.RunEnded(c) {
		cause := l.interruption()
		l.publish()
		l.monitor.Disconnect(cause)
	} else if l.monitor.CallsOpen() && c.State == driver.Paused {
		l.publish()
		l.monitor.EndCalls(l.interruption())
	}
	if c != nil && c.State == driver.Running {
		l.monitor.Start(ctx, c, l.record.Spec.Limits)
	}
	l.monitor.Describe(&l.facts)
}

// interruption is the error of a call during which the sandbox ended or was paused.
func (l *loop) interruption() error {
	status := l.record.Status(l.facts)
	if shown := l.record.Shown; shown.State == proto.StateCrashed && status.State != proto.StateMissing {
		status.State, status.Reason = shown.State, shown.Reason
	}
	cause := l.record.Refusal("finish the call to", status)
	if cause.Code != proto.CodeSandboxPaused && cause.Code != proto.CodeSandboxMissing {
		cause.Code = proto.CodeSandboxNotRunning
	}
	if status.State == proto.StateCrashed {
		return hint.With(cause, proto.Step{Action: proto.ActionDiagnose, Sandbox: l.sandbox.Name})
	}
	return cause
}

// take runs one step and records its result.
func (l *loop) take(ctx context.Context, step plan.Step) {
	var err error
	if progress := steps.Describe(step.Action); progress != "" {
		l.log.Debug(progress)
		l.sandbox.inbox.Report(progress)
		err = l.runOnEngine(ctx, step)
		l.markStale()
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil && !errors.Is(err, proto.CodeImageNotFound) { // That one only leads to a pull, or fails the operation.
		l.log.Warn("a step failed", "step", step.Action, "error", err)
	}
	l.facts.Now = time.Now()
	replacing := l.record.Replacing()
	if via := l.record.After(step, err, l.facts); via != "" {
		l.timeline.recovered(via)
	}
	if replacing {
		_ = l.saver.save(ctx, &l.record) // A rebuild's next step saves again, and fails if that does.
	}
}

func (l *loop) runOnEngine(ctx context.Context, step plan.Step) error {
	// A rebuild is saved before each step. A roll-back need not be, because a restart rolls back any unverified rebuild.
	if rebuild := l.record.Rebuild; rebuild != nil && !rebuild.RollingBack || step.Action == plan.RemoveUnused {
		if err := l.saver.save(ctx, &l.record); err != nil {
			return err
		}
	}
	switch {
	case step.Action == plan.Stop || step.Action == plan.Remove:
		if l.record.Goal == plan.Deleted {
			// No request has stored the undoing of a failed create, and a restart would blame someone else. A delete goes on if this fails.
			_ = l.saver.save(ctx, &l.record)
		}
		if step.Container.State == driver.Paused || l.facts.Agent >= plan.Unresponsive {
			l.monitor.Disconnect(l.interruption()) // Otherwise the drain would wait for an agent that cannot answer.
		}
		l.drain(ctx, step.Container.ID)
	case step.Action == plan.Start && !l.sandbox.inbox.HasWorker():
		// Recoveries take turns. Hundreds at once, as after a reboot, would all be slow and leave the engine no time for requests.
		l.sandbox.watchdog.Idle()
		select {
		case l.recoveries <- struct{}{}:
			defer func() { <-l.recoveries }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return l.steps.Run(ctx, step, &l.record.Record, l.sandbox.probes.Latest.Get().Agent)
}

func (l *loop) drain(ctx context.Context, container string) {
	ctx, cancel := l.sandbox.watchdog.WithTimeout(ctx, drainTimeout)
	defer cancel()
	l.timeline.observer.Drain(ctx, l.sandbox.Identity, container)
}

// saveAndPublish saves before it publishes, so that callers do not act on a state that a crash
// could undo. If the store fails it publishes all the same, since recovery and deletes must not wait for it.
func (l *loop) saveAndPublish(ctx context.Context) error {
	event := l.timeline.noteStatus(&l.record, l.record.Status(l.facts), l.facts)
	err := l.saver.save(ctx, &l.record)
	if err != nil {
		l.log.Error("cannot save the sandbox's record", "error", err)
	}
	l.timeline.emit(event)
	l.publish()
	if err == nil && l.record.IsDeleted() {
		l.releaseName()
	}
	return err
}

// publish emits the events before it replaces the view, so that whoever sees a state can find its cause.
func (l *loop) publish() {
	h, status := l.sandbox, l.record.Status(l.facts)
	l.timeline.status(&l.record, status, l.facts)
	if status.State == proto.StateRunning && h.view.Get().status.State != proto.StateRunning {
		h.probes.Activity.Reset()
	}
	if l.record.Goal != "" {
		l.admission.Hold(h.ID, admission.ShareOf(l.record.Demand(l.facts)))
	}
	next := &view{record: l.record.clone(), status: status, facts: l.facts, observed: l.observed}
	h.view.Update(func(v **view) { *v = next })
}

// shutDown releases those who wait for the loop. Operations stay in the store for the next supervisor.
func (l *loop) shutDown() {
	h := l.sandbox
	h.watchdog.Idle()
	cause := proto.CodeUnreachable.Errorf("the supervisor is shutting down; %s runs on", h.Name).WithHint("ask again once it is back")
	l.monitor.Disconnect(cause)
	if !l.record.IsDeleted() {
		h.inbox.Close(func(string) *proto.Error { return cause })
	}
	for h.inbox.First() != nil {
		h.inbox.Finish(cause)
	}
}
