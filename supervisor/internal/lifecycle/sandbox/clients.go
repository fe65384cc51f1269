package sandbox

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
)

// Creation returns the operation that made a sandbox, as it was last stored, for a client that retries its create.
func (m *Manager) Creation(ctx context.Context, name string) (proto.Operation, error) {
	h, err := m.find(strings.TrimSpace(name))
	if err != nil {
		return proto.Operation{}, err
	}
	body, err := m.db.FirstOperation(ctx, h.ID)
	if err != nil {
		return proto.Operation{}, err
	}
	var op inbox.Operation
	if json.Unmarshal(body, &op) != nil || op.Kind != proto.OpCreate {
		return proto.Operation{}, proto.CodeOperationNotFound.Errorf("the create of %s is no longer on record", h.Name)
	}
	return op.Public(), nil
}

// KeepAlive restarts a sandbox's orphan timeout. It does nothing if there is no such sandbox.
func (m *Manager) KeepAlive(ref string) {
	if h := m.sandboxes.get(ref); h != nil {
		h.probes.Activity.KeepAlive()
	}
}
