// Package steps runs the planner's steps on the engine. It decides nothing, and changes no record.
package steps

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/transfer"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// callTimeout is the time limit for one call of the engine.
const callTimeout = 5 * time.Minute

var descriptions = map[plan.Action]string{
	plan.FetchImage:       "checking the image",
	plan.Pull:             "pulling the image",
	plan.Create:           "creating the container",
	plan.Start:            "starting",
	plan.Stop:             "stopping",
	plan.Kill:             "ending an agent that does not answer",
	plan.Pause:            "pausing",
	plan.Unpause:          "unpausing",
	plan.Park:             "parking the old container",
	plan.Unpark:           "putting the backup container back",
	plan.Update:           "updating",
	plan.RaiseCPU:         "raising the CPU limit for a moment",
	plan.RestoreCPU:       "putting the CPU limit back",
	plan.Remove:           "removing a container",
	plan.RemoveVolume:     "removing the workspace",
	plan.RemoveUnused:     "removing the unused workspace",
	plan.SaveWorkspace:    "backing up the workspace",
	plan.RestoreWorkspace: "restoring the workspace",
	plan.SaveDir:          "backing up a kept directory",
	plan.RestoreDir:       "restoring a kept directory",
}

// Describe returns an operation's progress during a step, or "" for a step that changes only the record.
func Describe(action plan.Action) string { return descriptions[action] }

// An Inbox is what a Runner needs of the sandbox's inbox.
type Inbox interface {
	Report(progress string)
	Interruptible(ctx context.Context, by ...proto.OperationKind) (context.Context, context.CancelFunc)
}

// A Runner runs the steps of one sandbox.
type Runner struct {
	Engine    driver.Engine
	Transfers *transfer.Service
	Inbox     Inbox
	Watchdog  *wait.Watchdog
	// ProgressTimeout ends a pull that makes no progress.
	ProgressTimeout time.Duration
}

// Run runs a step that has a description. agent is nil unless the current container's agent takes calls.
func (r *Runner) Run(ctx context.Context, step plan.Step, record *plan.Record, agent *agentconn.Agent) error {
	switch step.Action {
	case plan.FetchImage:
		return r.fetchImage(ctx, step.Settings.Spec)
	case plan.Pull:
		return r.pull(ctx, step.Settings.Spec.Image)
	case plan.SaveWorkspace, plan.RestoreWorkspace, plan.SaveDir, plan.RestoreDir:
		// A delete drops the workspace, so it need not wait for the copy.
		ctx, cancel := r.Inbox.Interruptible(ctx, proto.OpDelete)
		defer cancel()
		target := transfer.Target{Record: record, Container: step.Container, Agent: agent}
		dir := cmp.Or(step.Dir, record.Spec.WorkspacePath())
		if step.Action == plan.RestoreWorkspace || step.Action == plan.RestoreDir {
			return r.Transfers.RestoreFromHost(ctx, target, dir, r.Watchdog)
		}
		warnings, err := r.Transfers.SaveToHost(ctx, target, dir, r.Watchdog)
		for _, warning := range warnings {
			record.NoteLoss(warning)
		}
		return err
	default:
		return r.callEngine(ctx, step, record)
	}
}

func (r *Runner) callEngine(ctx context.Context, step plan.Step, record *plan.Record) error {
	ctx, cancel := r.Watchdog.WithTimeout(ctx, callTimeout)
	defer cancel()
	pauser, canPause := r.Engine.(driver.Pauser)
	updater, canUpdate := r.Engine.(driver.Updater)
	snapshotter, canReset := r.Engine.(driver.Snapshotter)
	switch action, c := step.Action, step.Container; {
	case action == plan.Create:
		_, err := r.Engine.Create(ctx, step.Settings)
		return err
	case action == plan.Start:
		return r.Engine.Start(ctx, c.Ref)
	case action == plan.Stop:
		return r.Engine.Stop(ctx, c.Ref, driver.StopGrace)
	case action == plan.Kill:
		return r.Engine.Stop(ctx, c.Ref, 0)
	case action == plan.Pause && canPause:
		return pauser.Pause(ctx, c.Ref)
	case action == plan.Unpause && canPause:
		return pauser.Unpause(ctx, c.Ref)
	case action == plan.Update && c == nil:
		return nil // A missing sandbox has only its record, from which a rebuild takes the limits.
	case (action == plan.Update || action == plan.RaiseCPU || action == plan.RestoreCPU) && canUpdate:
		return updater.Update(ctx, c.Ref, step.Settings)
	case action == plan.Park:
		return r.Engine.Park(ctx, c.Ref, step.At)
	case action == plan.Unpark:
		return r.Engine.Unpark(ctx, c.Ref)
	case action == plan.Remove:
		return r.Engine.Remove(ctx, c.Ref)
	case action == plan.RemoveVolume:
		return r.Engine.RemoveVolume(ctx, record.Spec.Name)
	case action == plan.RemoveUnused && canReset:
		return snapshotter.RemoveGeneration(ctx, record.Spec.Name, step.Settings.Generation)
	}
	return fmt.Errorf("the engine cannot take the step %q", step.Action)
}

// fetchImage makes sure that the image is on the host before a rebuild changes anything.
func (r *Runner) fetchImage(ctx context.Context, s proto.Spec) error {
	puller, ok := r.Engine.(driver.Puller)
	if !ok {
		return nil
	}
	if s.Pull != proto.PullAlways {
		ctx, cancel := r.Watchdog.WithTimeout(ctx, callTimeout)
		defer cancel()
		if found, err := puller.HasImage(ctx, s.Image); found || err != nil {
			return err
		}
	}
	if s.Pull == proto.PullNever {
		return proto.CodeImageNotFound.Errorf("cannot find the image %s on this host, and %s never pulls", s.Image, s.Name).
			WithHint("pull or build the image, and run the rebuild again")
	}
	return r.pull(ctx, s.Image)
}

// pull may take any time while it makes progress. A delete interrupts it.
func (r *Runner) pull(ctx context.Context, image string) error {
	puller, ok := r.Engine.(driver.Puller)
	if !ok {
		return nil
	}
	ctx, cancel := r.Inbox.Interruptible(ctx, proto.OpDelete)
	defer cancel()
	ctx, progressed, done := r.Watchdog.WhileProgressing(ctx, r.ProgressTimeout, "pull "+image)
	defer done()
	r.Inbox.Report("pulling " + image)
	err := puller.Pull(ctx, image, func(progress string) {
		progressed()
		r.Inbox.Report(progress)
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
