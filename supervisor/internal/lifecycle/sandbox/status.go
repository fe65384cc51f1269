package sandbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/probe"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// maxListedDeleted bounds the deleted sandboxes in a list. Older ones are still found by name or id.
const maxListedDeleted = 10_000

// Status returns the status of a sandbox, which may be deleted.
func (m *Manager) Status(ref string) (proto.Sandbox, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Sandbox{}, err
	}
	return h.status(), nil
}

// List returns the sandboxes that match, sorted by name. It leaves out those that were never taken from their pool.
func (m *Manager) List(q proto.SandboxQuery) []proto.Sandbox {
	handles := m.sandboxes.all()
	if q.All {
		deleted, err := m.deleted(context.Background(), time.Now().Add(time.Nanosecond), maxListedDeleted)
		if err != nil {
			m.log.Error("cannot list deleted sandboxes", "error", err)
		}
		handles = append(handles, deleted...)
	}
	list := make([]proto.Sandbox, 0, len(handles))
	for _, h := range handles {
		if status := h.status(); (q.All || status.State != proto.StateDeleted) && !status.Pool.Waiting() && spec.Matches(status.Spec, q.Labels) {
			list = append(list, status)
		}
	}
	slices.SortFunc(list, func(a, b proto.Sandbox) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	// A sandbox that was deleted just now is in both lists.
	return slices.CompactFunc(list, func(a, b proto.Sandbox) bool { return a.ID == b.ID })
}

// Spec returns a sandbox's settings with nothing masked.
func (m *Manager) Spec(ref string) (proto.Spec, error) {
	h, err := m.find(ref)
	if err != nil {
		return proto.Spec{}, err
	}
	return h.view.Get().record.Spec, nil
}

// Revisions returns the settings that a sandbox has had, oldest first.
func (m *Manager) Revisions(ref string) ([]proto.Revision, error) {
	h, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	return h.view.Get().record.Revisions, nil
}

// HasImage reports whether the engine is known to have an image without pulling it.
func (m *Manager) HasImage(ctx context.Context, image string) bool {
	puller, ok := m.engine.(driver.Puller)
	if !ok {
		return false
	}
	has, _ := puller.HasImage(ctx, image) // If the engine is down, the create says so.
	return has
}

// UpgradeHint is the step that gives a sandbox the current agent.
func (m *Manager) UpgradeHint(id string) proto.Step {
	h, err := m.find(id)
	if err != nil {
		return proto.Step{Action: proto.ActionList}
	}
	return h.view.Get().record.RestartHint("that brings the current agent")
}

func (h *handle) status() proto.Sandbox {
	probed, v := h.probes.Latest.Get(), h.view.Get()
	record, status := &v.record, v.status
	s := proto.Sandbox{
		Name: h.Name, ID: h.ID, RunID: h.RunID, State: status.State, StateReason: status.Reason,
		RecoveredVia: record.RecoveredVia, Restarts: record.Restarts, Container: record.Container, WorkDir: record.WorkDir, Pool: record.Pool,
		Image: record.Spec.Image, Storage: record.Spec.Storage, Spec: spec.Masked(record.Spec), ImageEntrypoint: record.Entrypoint,
		Resources: proto.SandboxResources{Limits: record.Spec.Limits, DiskUsed: probed.Disk.Used},
		Endpoints: proto.Endpoints{API: "/v1/sandboxes/" + h.Name}, Origin: record.Origin,
		Warnings: record.Warnings, CreatedAt: record.CreatedAt, ChangedAt: cmp.Or(record.ChangedAt, record.CreatedAt),
		ExpiresAt: record.Deadlines(h.activity()).First(),
	}
	if record.IsDeleted() {
		s.Endpoints.API = "/v1/sandboxes/" + h.ID
	}
	if c := v.facts.Current(); c != nil {
		s.Resources.DiskEnforcement, s.NotRun = c.DiskEnforcement, c.NotRun()
		s.Warnings = slices.Concat(s.Warnings, c.Warnings)
		if c.State == driver.Running || c.State == driver.Paused {
			s.Endpoints.IP = c.IP
		}
	}
	if answer := probed.Answer; answer != nil {
		s.Main, s.AgentVersion, s.Resources.Use = answer.Main, answer.Version, &answer.Resources
		if answer.GroupOOM {
			s.Warnings = append([]string{"an OOM kill here takes the whole sandbox, agent included; on Kubernetes, set the kubelet's singleProcessOOMKill"}, s.Warnings...)
		}
	}
	if s.State == proto.StateRunning {
		s.Health, s.StateReason = healthOf(status, probed)
	}
	if s.Health == proto.Degraded {
		status = status.WithHint(proto.Step{Action: proto.ActionDiagnose, Sandbox: h.Name})
	}
	if c := v.facts.Current(); c != nil && c.NetworkOwner != "" && s.Health == proto.Healthy {
		reason, step := lostNetwork(&record.Record, c.NetworkOwner)
		s.Health, s.StateReason, status = proto.Degraded, reason, status.WithHint(step)
	}
	s.Hint, s.Step = status.Hint, status.Step
	return s
}

// healthOf returns the health of a running sandbox, which is empty until its agent has answered.
func healthOf(status plan.Status, probed probe.Result) (proto.Health, *proto.Reason) {
	switch {
	case status.Reason != nil:
		return proto.Unresponsive, status.Reason
	case probed.Degraded != nil:
		return proto.Degraded, probed.Degraded
	case probed.Answer == nil:
		return "", nil
	}
	return proto.Healthy, nil
}
