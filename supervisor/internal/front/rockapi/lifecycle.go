package rockapi

import (
	"errors"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// lookUp returns the status of the request's sandbox, or nil if it is unknown or deleted.
func lookUp(r request) (*proto.Sandbox, error) {
	box, err := r.box.Status(r.Context())
	if errors.Is(err, proto.CodeSandboxNotFound) || err == nil && box.State == proto.StateDeleted {
		return nil, nil
	}
	if err != nil {
		return nil, typed(err)
	}
	return box, nil
}

// stop does what the sandbox's expiry would: as in ROCK, that deletes it unless it was started to be kept.
func stop(r request) (any, error) {
	box, err := lookUp(r)
	if err != nil {
		return nil, err
	}
	if box != nil {
		end := Sandbox.Stop
		if box.Spec.OnExpiry == proto.ExpiryDelete {
			end = Sandbox.Delete
		}
		if _, err := end(r.native.Sandbox(box.ID), r.Context(), proto.OperationQuery{}); err != nil {
			return nil, typed(err)
		}
	}
	return r.box.Name() + " stopped", nil
}

func remove(r request) (any, error) {
	box, err := lookUp(r)
	if err != nil {
		return nil, err
	}
	if box != nil {
		if inUse(box) {
			return nil, badRequest("sandbox %s cannot be deleted while it is %s: stop it first", box.Name, box.State)
		}
		if _, err := r.native.Sandbox(box.ID).Delete(r.Context(), proto.OperationQuery{}); err != nil {
			return nil, typed(err)
		}
	}
	return r.box.Name() + " deleted", nil
}

func (s *server) restart(r request) (any, error) {
	box, err := lookUp(r)
	switch {
	case err != nil:
		return nil, err
	case box == nil:
		return nil, badRequest("sandbox %s not found: set auto_delete_seconds at start to keep a sandbox that is stopped", r.box.Name())
	case inUse(box):
		return nil, badRequest("sandbox %s cannot be restarted while it is %s: stop it first", box.Name, box.State)
	}
	op, err := r.box.Start(r.Context(), proto.OperationQuery{NoWait: true})
	if err != nil {
		return nil, typed(err)
	}
	return s.underWay(r, op, box.Spec)
}

// inUse is true of a sandbox that runs or is about to. One whose start failed is pending to ROCK, and yet is neither.
func inUse(box *proto.Sandbox) bool {
	return stateOf(box.State).active() && box.State != proto.StateFailed
}
