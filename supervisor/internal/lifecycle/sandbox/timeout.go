package sandbox

import (
	"cmp"
	"context"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// CheckTimeout refuses a timeout that no sandbox of this engine can have.
func (m *Manager) CheckTimeout(t plan.Timeout) error {
	if _, ok := m.engine.(driver.Pauser); !ok && t.Then == proto.OpPause {
		return proto.CodeUnsupported.Errorf("cannot pause a sandbox at its timeout: the engine cannot pause").WithHint("ask for a pause that keeps only its files")
	}
	return spec.CheckDuration("a timeout", proto.MillisOf(t.After))
}

// SetTimeout replaces a sandbox's TTL. When it returns, every operation that was queued before it has ended.
func (m *Manager) SetTimeout(ctx context.Context, ref string, t plan.Timeout) error {
	h, err := m.find(ref)
	if err = cmp.Or(err, m.CheckTimeout(t)); err != nil {
		return err
	}
	return h.inbox.Do(ctx, inbox.Task{Verb: "set the timeout of", Run: func(_ context.Context, record *plan.Record, facts plan.Facts) error {
		if refusal := record.SetTimeout(t, facts); refusal != nil {
			return refusal
		}
		return nil
	}})
}
