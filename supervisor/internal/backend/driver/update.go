package driver

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Updated returns s with the parts of update that an [Updater] changes.
func (s Settings) Updated(update Settings) Settings {
	s.Spec.Limits, s.Spec.Labels, s.Spec.Allow = update.Spec.Limits, update.Spec.Labels, update.Spec.Allow
	if update.Pool != nil {
		s.Pool, s.CreatedAt = update.Pool, update.CreatedAt
	}
	return s
}

// NeedsRebuild is an [Updater]'s refusal of limits that only a new container can have.
func NeedsRebuild(sandbox, what, why string, limits proto.Limits) error {
	return hint.With(proto.CodeUnsupported.Errorf("cannot change %s of %s in place: %s", what, sandbox, why),
		proto.Step{Action: proto.ActionRebuild, Sandbox: sandbox, Limits: limits})
}

// WorkspaceIsTmpfs reports whether each stop empties the workspace, on any engine.
func WorkspaceIsTmpfs(s proto.Spec) bool {
	return slices.ContainsFunc(s.Tmpfs, func(t proto.Tmpfs) bool { return t.Path == s.WorkspacePath() })
}
