package recorder

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// salvageTimeout is how long an engine that hangs may hold up a reader.
const salvageTimeout = 5 * time.Second

// A silenced is a container whose agent cannot be asked.
type silenced struct {
	box       sandbox.Identity
	container string
}

// Drain collects all that a sandbox has logged, at full speed.
func (r *Recorder) Drain(ctx context.Context, box sandbox.Identity, container string) {
	t := r.find(box.ID)
	answered := t != nil && t.agent.Context().Err() == nil && !r.cannotAnswer(box.ID) && t.pull(ctx, nil) == nil
	r.mu.Lock()
	delete(r.unsalvaged, box.ID)
	if !answered {
		r.unsalvaged[box.ID] = silenced{box, container}
	}
	r.mu.Unlock()
	// Recovery should not wait for a salvage: the next agent sends the same lines.
	if status, err := r.sandboxes.Status(box.ID); err == nil && (status.State == proto.StateDeleting || status.State == proto.StatePending) {
		r.salvageIfDue(ctx, box.ID)
	}
	if err := r.pullConsole(ctx, box, container); err != nil {
		r.log.Debug("cannot collect a container's output", "sandbox", box.Name, "error", err)
	}
}

// salvageIfDue reads a dead agent's log files through the engine, once.
func (r *Recorder) salvageIfDue(ctx context.Context, id string) {
	r.mu.Lock()
	dead, due := r.unsalvaged[id]
	delete(r.unsalvaged, id)
	r.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, salvageTimeout)
	defer cancel()
	err := r.salvage(ctx, dead)
	if err != nil && (ctx.Err() != nil || errors.Is(err, proto.CodeEngineUnreachable)) {
		r.mu.Lock()
		r.unsalvaged[id] = dead // for the next reader
		r.mu.Unlock()
	} else if err != nil {
		SandboxLogger(r.log, r.archive).Info("cannot read the agent's own log files, so its last lines may be missing",
			"sandbox", dead.box.Name, "sandbox_id", id, "run_id", dead.box.RunID, "error", err)
	}
	r.archive.CloseFiles(id)
}

func (r *Recorder) salvage(ctx context.Context, dead silenced) error {
	collector, err := r.archive.NewCollector(ctx, sourceOf(dead.box), "", r.intake(dead.box))
	if err != nil {
		return err
	}
	logDir, err := r.engine.ReadArchive(ctx, driver.Ref{Sandbox: dead.box.Name, ID: dead.container}, driver.LogDir)
	if err != nil {
		return err
	}
	defer logDir.Close()
	return collector.Salvage(logDir)
}
