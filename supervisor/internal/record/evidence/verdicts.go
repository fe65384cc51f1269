package evidence

import (
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/diagnose"
)

// judgeInterval is how often outdated verdicts are renewed in the background.
const judgeInterval = 10 * time.Second

// Verdicts returns the verdict on each of boxes, in their order. It makes one query, and
// reads the record of only those sandboxes that have had an event or a failed call since they were last judged.
func (r *Reader) Verdicts(ctx context.Context, boxes []proto.Sandbox) ([]diagnose.Verdict, error) {
	ids := idsOf(boxes)
	r.History.Flush()
	stored, err := r.Store.Verdicts(ctx, ids)
	if err != nil {
		return nil, err
	}
	verdicts := make([]diagnose.Verdict, len(boxes))
	for i, id := range ids {
		if v := stored[id]; v.Current && len(r.Recorder.UnstoredEvents(id)) == 0 {
			verdicts[i] = diagnose.Verdict{Fault: v.Fault, Cause: v.Cause, At: v.At, Summary: v.Summary, Command: v.Command}
		} else if verdicts[i], err = r.judge(ctx, boxes[i], v.Changes); err != nil {
			return nil, err
		}
	}
	return verdicts, nil
}

func idsOf(boxes []proto.Sandbox) []string {
	ids := make([]string, len(boxes))
	for i := range boxes {
		ids[i] = boxes[i].ID
	}
	return ids
}

// judge needs changes to have been read before the record is. A later change then outdates what it saves.
func (r *Reader) judge(ctx context.Context, box proto.Sandbox, changes int64) (diagnose.Verdict, error) {
	g := r.gatherForVerdict(ctx, box)
	if g.err != nil {
		return diagnose.Verdict{}, g.err
	}
	v := diagnose.Judge(&g.record)
	stored := store.Verdict{SandboxID: box.ID, Fault: v.Fault, Cause: v.Cause, At: v.At, Summary: v.Summary, Command: v.Command, Changes: changes}
	if err := r.Store.SaveVerdict(ctx, stored); err != nil {
		r.Log.Debug("cannot store a verdict, so the next reader reaches it again", "sandbox", box.Name, "error", err)
	}
	return v, nil
}

// AddFaults sets the fault and cause of each status. If the record cannot be read they stay
// empty, since a status must not depend on it.
func (r *Reader) AddFaults(ctx context.Context, boxes []proto.Sandbox) {
	verdicts, err := r.Verdicts(ctx, boxes)
	for i := range boxes {
		if err != nil {
			boxes[i].Warnings = append(slices.Clip(boxes[i].Warnings), "its fault is not known: "+err.Error())
		} else {
			boxes[i].Fault, boxes[i].Cause = verdicts[i].Fault, verdicts[i].Cause
		}
	}
}

// Run renews outdated verdicts until ctx ends. So a report finds them ready, and a deleted
// sandbox has been judged before retention drops any of its calls.
func (r *Reader) Run(ctx context.Context) error {
	ticker := time.NewTicker(judgeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := r.renewOutdated(ctx); err != nil && ctx.Err() == nil {
			r.Log.Debug("cannot renew verdicts", "error", err)
		}
	}
}

func (r *Reader) renewOutdated(ctx context.Context) error {
	ids, err := r.Store.OutdatedVerdicts(ctx)
	for i := 0; i < len(ids) && err == nil; i++ {
		// A sandbox that the manager does not know has nobody to ask for its verdict.
		if box, unknown := r.Sandboxes.Status(ids[i]); unknown == nil {
			_, err = r.Verdicts(ctx, []proto.Sandbox{box})
		}
	}
	return err
}
