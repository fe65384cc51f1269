package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

const (
	// stepTimeout is the least that an engine gets for one call.
	stepTimeout  = 5 * time.Minute
	drainTimeout = 5 * time.Second
)

var progressOf = map[plan.Action]string{
	plan.Fetch:   "checking the image",
	plan.Create:  "creating the container",
	plan.Start:   "starting",
	plan.Stop:    "stopping",
	plan.Kill:    "ending an agent that does not answer",
	plan.Pause:   "pausing",
	plan.Unpause: "unpausing",
	plan.Park:    "parking the old container",
	plan.Unpark:  "putting the backup container back",
	plan.Remove:  "removing a container",
	plan.Purge:   "removing the workspace",
	plan.Save:    "backing up the workspace",
	plan.Fill:    "restoring the workspace",
}

// act takes a step on the engine.
func (b *box) act(ctx context.Context, step plan.Step) error {
	progress, onEngine := progressOf[step.Action]
	if !onEngine {
		return nil
	}
	defer b.stale.Store(true)
	b.log.Debug(progress)
	b.report(progress)
	// A rebuild's steps are recorded first. A roll-back's need not be: it follows from any record but a verified one.
	if swap := b.record.Swap; swap != nil && !swap.Abandoned {
		if err := b.save(ctx, nil); err != nil {
			return err
		}
	}
	switch step.Action {
	case plan.Fetch:
		return b.fetch(ctx, b.record.Swap.Spec)
	case plan.Create:
		return b.create(ctx)
	case plan.Save:
		return b.carryOut(ctx, step.Container)
	case plan.Fill:
		return b.carryIn(ctx, step.Container)
	case plan.Start:
		return b.start(ctx, step)
	default:
		return b.change(ctx, step)
	}
}

// start takes turns with other recoveries. Hundreds at once, as after a reboot, would all
// end late, and leave the engine no time for anything else.
func (b *box) start(ctx context.Context, step plan.Step) error {
	if b.slot == nil {
		b.due.lift() // those that are waited for have deadlines of their own
		select {
		case b.m.restarting <- struct{}{}:
			defer func() { <-b.m.restarting }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return b.change(ctx, step)
}

// change takes a step that is one call of the engine.
func (b *box) change(ctx context.Context, step plan.Step) error {
	if step.Action == plan.Stop || step.Action == plan.Remove {
		if step.Container.State == driver.Paused || b.facts.Agent >= plan.Unresponsive {
			b.unlink(b.cutOff()) // or the drain would wait for an agent that is frozen
		}
		b.drain(ctx, step.Container.ID)
	}
	b.due.within(stepTimeout)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	engine := b.m.engine
	if step.Action == plan.Purge {
		return engine.RemoveVolume(ctx, b.Name)
	}
	switch ref := step.Container.Ref; step.Action {
	case plan.Start:
		return engine.Start(ctx, ref)
	case plan.Stop:
		return engine.Stop(ctx, ref, driver.StopGrace)
	case plan.Kill:
		return engine.Stop(ctx, ref, 0)
	case plan.Pause, plan.Unpause:
		pauser, ok := engine.(driver.Pauser)
		if !ok {
			return proto.CodeUnsupported.Errorf("cannot pause %s: the engine cannot pause", b.Name)
		}
		if step.Action == plan.Pause {
			return pauser.Pause(ctx, ref)
		}
		return pauser.Unpause(ctx, ref)
	case plan.Park:
		return engine.Park(ctx, ref, step.At)
	case plan.Unpark:
		return engine.Unpark(ctx, ref)
	case plan.Remove:
		return engine.Remove(ctx, ref)
	default:
		return fmt.Errorf("cannot take the step %q", step.Action)
	}
}

func (b *box) drain(ctx context.Context, container string) {
	b.due.within(drainTimeout)
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	b.m.observer.Drain(ctx, b.Identity, container)
}

func (b *box) create(ctx context.Context) error {
	settings := driver.Settings{ID: b.ID, RunID: b.RunID, CreatedAt: b.record.CreatedAt, Spec: b.record.Spec}
	if swap := b.record.Swap; swap != nil {
		settings.Spec, settings.Operation = swap.Spec, swap.Operation
	}
	create := func() error {
		b.due.within(stepTimeout)
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		_, err := b.m.engine.Create(ctx, settings)
		return err
	}
	puller, ok := b.m.engine.(driver.Puller)
	if !ok {
		return create()
	}
	// An image that is here, as most are, costs no call of its own.
	if settings.Spec.Pull != proto.PullAlways || b.record.Swap != nil {
		if err := create(); !errors.Is(err, proto.CodeImageNotFound) || settings.Spec.Pull == proto.PullNever {
			return err
		}
	}
	if err := b.pull(ctx, puller, settings.Spec.Image); err != nil {
		return err
	}
	b.publish()
	return create()
}

// fetch makes sure of an image before a rebuild touches anything.
func (b *box) fetch(ctx context.Context, s proto.Spec) error {
	puller, ok := b.m.engine.(driver.Puller)
	if !ok {
		return nil
	}
	if s.Pull != proto.PullAlways {
		look, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		if found, err := puller.HasImage(look, s.Image); found || err != nil {
			return err
		}
	}
	if s.Pull == proto.PullNever {
		return proto.CodeImageNotFound.Errorf("cannot find the image %s on this host, and %s never pulls", s.Image, b.Name).
			WithHint("pull or build the image, and run the rebuild again")
	}
	return b.pull(ctx, puller, s.Image)
}

// pull may take any time, so long as it makes progress. A delete interrupts it.
func (b *box) pull(ctx context.Context, puller driver.Puller, image string) error {
	if b.record.Swap == nil {
		b.show(plan.Standing{State: proto.StatePending, Reason: &proto.Reason{Code: proto.ReasonPulling, Message: "its image " + image + " is being pulled"}})
	}
	ctx, progressed, done := b.patiently(ctx, "pull "+image)
	defer done(nil)
	b.mu.Lock()
	if b.interrupt = done; b.doomed() {
		done(errDeleted)
	}
	b.mu.Unlock()
	b.report("pulling " + image)
	err := puller.Pull(ctx, image, func(progress string) {
		progressed()
		b.report(progress)
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// patiently returns a context for a long step, which ends when progressed has not been called for the pending deadline.
func (b *box) patiently(ctx context.Context, doing string) (_ context.Context, progressed func(), done context.CancelCauseFunc) {
	patience := b.m.config.PendingDeadline
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(patience, func() {
		cancel(proto.CodeDeadline.Errorf("cannot %s: no progress in %s", doing, human.Duration(patience)).
			WithHint("check the engine and the network, then run `bulkhead status %s`", b.Name))
	})
	var mu sync.Mutex
	progressed = func() {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() == nil {
			timer.Reset(patience)
			b.due.within(patience)
		}
	}
	b.due.within(patience)
	return ctx, progressed, func(cause error) {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		cancel(cause)
	}
}
