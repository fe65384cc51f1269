package sandbox

import (
	"cmp"
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// Update begins a change of a sandbox's limits or labels that leaves its processes running.
func (m *Manager) Update(ctx context.Context, by Caller, ref string, req proto.UpdateRequest) (proto.Operation, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Operation{}, err
	}
	if req.Limits == (proto.Limits{}) && len(req.Labels)+len(req.RemoveLabels) == 0 {
		return proto.Operation{}, proto.CodeInvalidRequest.Errorf("cannot update %s: the request changes nothing", h.Name).
			WithHint("give a limit above zero, or a label")
	}
	if _, ok := m.engine.(driver.Updater); !ok {
		return proto.Operation{}, h.view.Get().record.KeepingWorkDir(proto.ErrorOf(driver.NeedsRebuild(h.Name, "the limits", "the engine cannot", req.Limits)))
	}
	req.Limits = spec.RaiseToSafe(req.Limits)
	present := h.view.Get().record.Spec
	updated := plan.Updated(present, req)
	_, unsupported := m.engine.Validate(updated)
	if err := cmp.Or(spec.CheckLimits(req.Limits), spec.CheckLabels(updated.Labels), unsupported); err != nil {
		return proto.Operation{}, err
	}
	if err := h.refuseBelowUse(ctx, present.Limits, req.Limits); err != nil {
		return proto.Operation{}, err
	}
	host := m.capacity(ctx, req.Limits)
	warnings := spec.BeyondHost(req.Limits, host)
	if host.CPUs > 0 {
		req.Limits.CPUs = min(req.Limits.CPUs, host.CPUs) // Docker refuses a higher limit.
	}
	if req.Limits.CPUs != 0 && present.CPUEnv {
		warnings = append(warnings, "the variables that --cpu-env set keep the old number of CPUs until a rebuild")
	}
	if req.Limits.Memory != 0 {
		warnings = append(warnings, spec.Warnings(updated)...)
	}
	return h.submit(ctx, by, plan.Request{Kind: proto.OpUpdate, Update: req}, warnings)
}

// capacity returns what the host has, to hold new limits against. It is zero if there are none, or if the engine does not say.
func (m *Manager) capacity(ctx context.Context, limits proto.Limits) proto.Limits {
	reporter, ok := m.engine.(driver.CapacityReporter)
	if !ok || limits == (proto.Limits{}) {
		return proto.Limits{}
	}
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	capacity, _ := reporter.Capacity(ctx) // If the engine is down, the operation says so.
	return capacity
}

// refuseBelowUse refuses a lower limit that the sandbox already exceeds. The kernel would
// kill its processes to meet a memory limit, and could start none under a PID limit.
func (h *handle) refuseBelowUse(ctx context.Context, present, wanted proto.Limits) error {
	lowers := func(from, to int64) bool { return to != 0 && (from == 0 || to < from) }
	lowersMemory, lowersPIDs := lowers(present.Memory, wanted.Memory), lowers(present.PIDs, wanted.PIDs)
	if !lowersMemory && !lowersPIDs {
		return nil
	}
	var err *proto.Error
	switch use := h.presentUse(ctx); {
	case lowersMemory && use.Memory != nil && wanted.Memory < use.Memory.Used:
		err = proto.CodeInvalidRequest.Errorf("cannot limit the memory of %s to %s: it uses %s", h.Name, human.Size(wanted.Memory), human.Size(use.Memory.Used))
	case lowersPIDs && use.PIDs != nil && wanted.PIDs < use.PIDs.Count:
		err = proto.CodeInvalidRequest.Errorf("cannot limit %s to %d processes and threads: it has %d", h.Name, wanted.PIDs, use.PIDs.Count)
	default:
		return nil
	}
	return hint.With(err, proto.Step{Action: proto.ActionProcesses, Sandbox: h.Name, Note: "end some of those first, or give a higher limit"})
}

// presentUse waits briefly for a new probe. For a paused sandbox it returns the last one, and for a stopped one nothing.
func (h *handle) presentUse(ctx context.Context) proto.Resources {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	asked := time.Now()
	h.probes.Now.Raise()
	h.changes.Until(ctx, func() bool {
		probed := h.probes.Latest.Get()
		return probed.State != plan.Answering || !probed.ProbedAt.Before(asked)
	})
	if answer := h.probes.Latest.Get().Answer; answer != nil {
		return answer.Resources
	}
	return proto.Resources{}
}
