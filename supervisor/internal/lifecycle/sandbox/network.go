package sandbox

import (
	"cmp"
	"context"
	"fmt"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// SetNetwork begins an update that stores new network rules. Whoever carries the sandbox's connections applies them.
func (m *Manager) SetNetwork(ctx context.Context, by Caller, ref string, req proto.NetworkRequest) (proto.Operation, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Operation{}, err
	}
	allow, err := spec.ParseRules(req.Allow)
	if err != nil {
		return proto.Operation{}, err
	}
	if network := h.view.Get().record.Spec.Network; network != proto.NetworkNone {
		return proto.Operation{}, proto.CodeInvalidRequest.Errorf("cannot give %s network rules: it is on the network %s, where it could go round them", h.Name, cmp.Or(network, "of the engine")).
			WithHint("create it with --allow or --network none")
	}
	if _, ok := m.engine.(driver.Updater); !ok {
		return proto.Operation{}, proto.CodeUnsupported.Errorf("cannot change the network rules of %s: the engine cannot keep them", h.Name)
	}
	return h.submit(ctx, by, plan.Request{Kind: proto.OpUpdate, Allow: allow}, nil)
}

// lostNetwork says why a running sandbox has lost the network that it shared with another container, and how it gets it back.
func lostNetwork(record *plan.Record, change driver.OwnerChange) (*proto.Reason, proto.Step) {
	reason := &proto.Reason{Code: proto.ReasonNetworkLost, Message: fmt.Sprintf("it has no network, because the container whose network it joined has %s", change)}
	step := record.RestartHint("that joins the network again")
	if change == driver.OwnerRemoved {
		step = hint.Rebuild(record.Spec, record.WorkDir, "that joins the container that has the name now")
	}
	if change == driver.OwnerStopped {
		step.Note = "start that container first; " + step.Note
	}
	return reason, step
}
