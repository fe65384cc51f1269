package sandbox

import (
	"context"
	"iter"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// All yields, a page at a time, the status of each sandbox that has the labels and was not deleted
// before since. Unlike [Manager.List] it has no bound, and holds the store only while it reads a page.
func (m *Manager) All(ctx context.Context, labels []string, since time.Time) iter.Seq2[[]proto.Sandbox, error] {
	const pageSize = 500
	return func(yield func([]proto.Sandbox, error) bool) {
		// The live ones come first, so one that is deleted meanwhile is met twice rather than never.
		var page []proto.Sandbox
		live := map[string]bool{}
		for _, h := range m.sandboxes.all() {
			live[h.ID] = true
			if status := h.status(); spec.Matches(status.Spec, labels) {
				page = append(page, status)
			}
		}
		for after := (store.SandboxRow{DeletedAt: since}); yield(page, nil); {
			rows, err := m.db.DeletedSandboxesAfter(ctx, after, pageSize)
			if err != nil {
				yield(nil, err)
			}
			if err != nil || len(rows) == 0 {
				return
			}
			page, after = nil, rows[len(rows)-1]
			for _, row := range rows {
				h, err := m.decode(row.Body)
				if err != nil {
					yield(nil, err)
					return
				}
				if !live[h.ID] && spec.Matches(h.view.Get().record.Spec, labels) {
					page = append(page, h.status())
				}
			}
		}
	}
}
