package sandbox

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

var errDeleted = proto.CodeSuperseded.Errorf("the sandbox was deleted first")

// head is the operation whose turn it is. A sandbox's operations run one at a time, in order.
func (b *box) head() *operation {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		return nil
	}
	return b.queue[0]
}

// doomed reports whether a delete is in the queue, where it is always last. It needs the lock.
func (b *box) doomed() bool {
	return len(b.queue) > 0 && b.queue[len(b.queue)-1].Kind == proto.OpDelete
}

// poolWanted is the pool that the operation at the head waits for, if it does.
func (b *box) poolWanted() chan struct{} {
	op := b.head()
	switch {
	case op == nil || b.slot != nil:
		return nil
	case op.Kind == proto.OpStop || op.Kind == proto.OpPause || op.Kind == proto.OpDelete:
		return b.m.lowering
	}
	return b.m.raising
}

// advanceQueue begins or ends an operation, and reports whether it did.
func (b *box) advanceQueue(ctx context.Context) bool {
	op := b.head()
	if op == nil {
		return false
	}
	b.mu.Lock()
	superseded := b.doomed() && op.Kind != proto.OpDelete
	b.mu.Unlock()
	j := op.read()
	if j.State == proto.OpRunning {
		if ended, failure := b.record.Verdict(j.Kind, b.facts); ended {
			return b.finish(ctx, op, failure)
		}
	}
	switch {
	case superseded:
		return b.finish(ctx, op, proto.CodeSuperseded.Errorf("cannot finish the %s of %s: %w", j.Kind, b.Name, errDeleted))
	case j.State == proto.OpRunning || b.record.Gone():
		return false
	case b.lookedAt.Before(j.CreatedAt) && op.resumedAt.IsZero():
		b.stale.Store(true) // a request is judged on facts that are newer than itself
		return true
	case b.facts.Err == nil || j.Kind == proto.OpCreate:
		return b.takeSlot() && b.begin(ctx, op)
	case time.Since(op.resumedAt) < b.m.config.PendingDeadline:
		return false // after a reboot the supervisor may be up before the engine
	}
	return b.finish(ctx, op, b.record.Standing(b.facts).Refusal(string(j.Kind), b.Name))
}

func (b *box) takeSlot() bool {
	pool := b.poolWanted()
	select {
	case pool <- struct{}{}:
		b.slot = pool
	default:
	}
	return b.slot != nil
}

func (b *box) begin(ctx context.Context, op *operation) bool {
	b.publish()
	j := op.read()
	j.State, j.StartedAt = proto.OpRunning, time.Now()
	refusal := b.record.Begin(j.Request, b.facts)
	op.write(j)
	b.announceOperation(proto.EventOperationStarted, j)
	if refusal != nil {
		return b.finish(ctx, op, refusal)
	}
	if j.Kind == proto.OpStart && b.facts.Agent == plan.Answering {
		b.stopProber(nil) // so that the start ends on an answer that is newer than itself
	}
	_ = b.settle(ctx, &j) // unsaved, it is still queued in the store, and would begin again
	return true
}

// finish ends the operation at the head, and reports whether it could.
func (b *box) finish(ctx context.Context, op *operation, failure *proto.Error) bool {
	j := op.read()
	j.State, j.Progress, j.Error, j.EndedAt = proto.OpSucceeded, "", failure, time.Now()
	kind := proto.EventOperationSucceeded
	if failure != nil {
		j.State, kind = proto.OpFailed, proto.EventOperationFailed
	} else if j.Kind == proto.OpCreate || j.Kind == proto.OpStart || j.Kind == proto.OpRebuild {
		j.Warnings = slices.Concat(j.Warnings, b.afterthoughts())
		b.record.Warnings, _ = b.m.vet(b.record.Spec) // a rebuild may have changed it
	}
	j.Operation = j.timed(j.EndedAt)
	if err := b.settle(ctx, &j); err != nil && b.record.Gone() {
		return false
	}
	if b.record.Gone() {
		b.m.dismiss(b) // the name is free by the time that the caller hears
	}
	b.announceOperation(kind, j)
	if b.slot != nil {
		<-b.slot
		b.slot = nil
	}
	b.mu.Lock()
	b.queue = b.queue[1:]
	b.mu.Unlock()
	op.write(j)
	b.m.unregister(op)
	close(op.done)
	return true
}

// afterthoughts warns of a sandbox that came up without its workspace, or degraded.
func (b *box) afterthoughts() (warnings []string) {
	if b.record.Loss != "" {
		warnings = append(warnings, b.record.Loss)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pulse.trouble != nil {
		warnings = append(warnings, b.pulse.trouble.Message)
	}
	return warnings
}

// report says what the operation under way is doing.
func (b *box) report(progress string) {
	if op := b.head(); op != nil {
		op.mu.Lock()
		defer op.mu.Unlock()
		if op.State == proto.OpRunning {
			op.Progress = progress
		}
	}
}

// retire ends what is still asked of a deleted sandbox.
func (b *box) retire(ctx context.Context) {
	b.admitting.Lock()
	defer b.admitting.Unlock()
	b.m.dismiss(b)
	select {
	case <-b.retired:
	default:
		close(b.retired)
	}
	for op := b.head(); op != nil; op = b.head() {
		var failure *proto.Error
		if op.Kind != proto.OpDelete {
			failure = b.record.Standing(b.facts).Refusal(string(op.Kind), b.Name)
		}
		if !b.finish(ctx, op, failure) && !sleep(ctx, saveRetry) {
			return
		}
	}
}
