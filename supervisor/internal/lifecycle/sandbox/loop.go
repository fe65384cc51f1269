package sandbox

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// saveRetry is the time between tries at a store that takes no writes.
const saveRetry = 2 * time.Second

// run is the sandbox's loop. With nothing to do, it has no timer and costs nothing.
func (b *box) run(ctx context.Context) {
	defer b.due.lift()
	defer b.unlink(proto.CodeUnreachable.Errorf("the supervisor is shutting down; %s runs on", b.Name).WithHint("ask again once it is back"))
	for ctx.Err() == nil {
		b.observe(ctx)
		if ctx.Err() != nil {
			return
		}
		if b.advanceQueue(ctx) {
			continue
		}
		step := b.record.Next(b.facts)
		if step.Action != plan.Wait {
			b.publish()
			b.take(ctx, step)
			continue
		}
		wakeAt := step.At
		if err := b.settle(ctx, nil); err != nil {
			wakeAt = plan.Earliest(wakeAt, time.Now().Add(saveRetry))
		} else if b.record.Gone() {
			b.retire(ctx)
			return
		}
		if b.facts.Err != nil {
			wakeAt = plan.Earliest(wakeAt, time.Now().Add(blindRetry))
		}
		b.rest(ctx, plan.Earliest(wakeAt, b.expire(ctx)))
	}
}

// observe brings the facts up to date, and takes in what has happened.
func (b *box) observe(ctx context.Context) {
	if b.stale.Load() {
		b.awaitLoans(ctx)
	}
	b.due.within(lookTimeout + 2*drainTimeout)
	if b.stale.Swap(false) && !b.record.Gone() {
		b.lookedAt = time.Now()
		look, cancel := context.WithTimeout(ctx, lookTimeout)
		seen, err := b.m.engine.Observe(look, b.Name)
		cancel()
		if ctx.Err() != nil {
			return
		}
		b.facts.Observation, b.facts.Err = seen, err
	}
	b.facts.Now, b.facts.Agent = time.Now(), b.agentState()
	run := b.record.Run
	b.facts.LastWords = b.lastWords(ctx)
	outage := b.record.Notice(b.facts)
	if outage != nil {
		b.announceOutage(outage)
	}
	b.track(ctx)
	if run.Container != "" && (outage != nil || run.Trial && b.record.Run.Container == "") {
		b.drain(ctx, run.Container)
	}
}

// lastWords is what an agent printed, if it has ended while a request waited for it.
func (b *box) lastWords(ctx context.Context) (lines []string) {
	c := b.facts.Current()
	if !b.record.Run.Trial || c == nil || c.State != driver.Exited {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	console, _ := b.m.engine.Console(ctx, c.Ref, c.StartedAt.Add(-time.Second)) // without them, the exit status has to do
	for _, line := range console {
		lines = append(lines, line.Text)
	}
	return lines
}

// take runs one step, and takes in how it went.
func (b *box) take(ctx context.Context, step plan.Step) {
	err := b.act(ctx, step)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		b.log.Warn("a step failed", "step", step.Action, "error", err)
	}
	b.facts.Now = time.Now()
	moving := b.record.Moving()
	if via := b.record.After(step, err, b.facts); via != "" {
		b.announceRecovery(via)
	}
	if moving {
		_ = b.save(ctx, nil) // a rebuild goes no further until this works
	}
}

// settle saves the record and then publishes it, so that nobody acts on what a crash could undo.
// A store that fails holds up no recovery, but no sandbox is shown as deleted without it.
func (b *box) settle(ctx context.Context, j *job) error {
	event := b.restate(b.record.Standing(b.facts))
	err := b.save(ctx, j)
	if err != nil {
		b.log.Error("cannot save the sandbox's record", "error", err)
	}
	b.emit(event)
	if err == nil || !b.record.Gone() {
		b.publish()
	}
	return err
}

// rest waits for a reason to make another pass.
func (b *box) rest(ctx context.Context, until time.Time) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		alarm = timer.C
	}
	pool := b.poolWanted()
	b.due.lift()
	select {
	case <-ctx.Done():
	case <-b.wake:
	case <-alarm:
		b.stale.Store(true)
	case pool <- struct{}{}:
		b.slot = pool
		b.stale.Store(true)
	case task := <-b.tasks:
		task()
	}
}

// do runs a task on the loop, between two of its steps.
func (b *box) do(ctx context.Context, verb string, task func() error) error {
	result := make(chan error, 1)
	select {
	case b.tasks <- func() { result <- task() }:
		return <-result
	case <-b.retired:
		return b.snapshot().standing.Refusal(verb, b.Name)
	case <-b.m.life.Done():
		return proto.CodeUnreachable.Errorf("cannot %s %s: the supervisor is shutting down", verb, b.Name)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// expire ends a sandbox whose time or room is up, or says when to check again.
func (b *box) expire(ctx context.Context) time.Time {
	now := time.Now()
	b.mu.Lock()
	activity, busy, overrun := b.activity(b.view.standing.State), len(b.queue) > 0, b.overrun
	due := b.record.Deadlines(activity)
	seemsIdle := plan.Passed(due.Idle, now)
	b.pulse.awaited, b.overrun = seemsIdle, nil // the next measure tells again, if need be
	b.mu.Unlock()
	if busy || b.facts.Err != nil {
		return time.Time{}
	}
	req, ends := b.record.Expired(activity, now)
	if !ends && overrun != nil {
		req, ends = b.record.Curb(*overrun)
	}
	if ends {
		if _, err := b.submit(ctx, Caller{Who: bySupervisor}, req, nil); err != nil {
			b.log.Error("cannot end the sandbox", "reason", req.Why.Message, "error", err)
		}
		return now.Add(saveRetry)
	}
	if seemsIdle {
		signal(b.probeNow)
		due.Idle = time.Time{} // the answer wakes the loop
	}
	return due.First()
}
