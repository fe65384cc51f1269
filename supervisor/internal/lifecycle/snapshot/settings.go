package snapshot

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/netrule"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
)

// Inherit returns the spec of a sandbox that is made from a snapshot: the snapshot's, with all that is set in given.
func Inherit(base, given proto.Spec) (proto.Spec, error) {
	if image := strings.TrimSpace(given.Image); image != "" && image != base.Image {
		return given, proto.CodeInvalidRequest.Errorf("cannot make a sandbox from both an image and a snapshot").WithHint("give --image or --from")
	}
	s := given
	if given.ReplayOf != "" {
		// A replay reaches the host's files only if it is asked to, and no TTL may cut it short.
		base.Mounts, base.TTL = nil, 0
	}
	if base.ReplayOf != "" {
		base.Labels = nil // They are those of the replayed run, in whose report this sandbox must not count.
	}
	if base.TTL == 0 && base.IdleTimeout == 0 {
		base.OnExpiry = "" // It was chosen for no deadline that is inherited.
	}
	s.Image, s.From = base.Image, base.From
	if len(s.Command) == 0 {
		s.Command = base.Command
	}
	// Rules belong to the network, so a new choice of either replaces both.
	if strings.TrimSpace(s.Network) == "" && s.Allow == nil {
		s.Network, s.Allow = base.Network, base.Allow
	}
	if len(s.Sessions.StartupFiles) == 0 {
		s.Sessions.StartupFiles = base.Sessions.StartupFiles
	}
	s.Sessions.NoTerminal = cmp.Or(s.Sessions.NoTerminal, base.Sessions.NoTerminal)
	s.Limits, s.Env, s.Labels = spec.Override(base.Limits, s.Limits), merged(base.Env, s.Env), merged(base.Labels, s.Labels)
	replaced := func(target string) bool { return slices.Contains(mountTargets(given), target) }
	s.Mounts = append(slices.DeleteFunc(slices.Clone(base.Mounts), func(m proto.Mount) bool { return replaced(m.Target) }), s.Mounts...)
	s.Tmpfs = append(slices.DeleteFunc(slices.Clone(base.Tmpfs), func(t proto.Tmpfs) bool { return replaced(t.Path) }), s.Tmpfs...)
	s.User, s.HealthCommand, s.Workspace = cmp.Or(s.User, base.User), cmp.Or(s.HealthCommand, base.HealthCommand), cmp.Or(s.Workspace, base.Workspace)
	s.Runtime = cmp.Or(strings.TrimSpace(s.Runtime), base.Runtime)
	s.Storage, s.Recover, s.Pull, s.OnExpiry = cmp.Or(s.Storage, base.Storage), cmp.Or(s.Recover, base.Recover), cmp.Or(s.Pull, base.Pull), cmp.Or(s.OnExpiry, base.OnExpiry)
	s.TTL, s.IdleTimeout = cmp.Or(s.TTL, base.TTL), cmp.Or(s.IdleTimeout, base.IdleTimeout)
	// The orphan timeout is not inherited. It ties a sandbox to the client that made it, and this one may have another.
	s.DeleteAfter = cmp.Or(s.DeleteAfter, base.DeleteAfter)
	s.WaitHealthy, s.ImageCommand, s.CPUEnv = s.WaitHealthy || base.WaitHealthy, s.ImageCommand || base.ImageCommand, s.CPUEnv || base.CPUEnv
	return s, nil
}

func merged(base, added map[string]string) map[string]string {
	if len(base) == 0 {
		return added
	}
	all := maps.Clone(base)
	maps.Copy(all, added)
	return all
}

func mountTargets(s proto.Spec) (targets []string) {
	for _, mount := range s.Mounts {
		targets = append(targets, path.Clean(mount.Target))
	}
	for _, tmpfs := range s.Tmpfs {
		targets = append(targets, path.Clean(tmpfs.Path))
	}
	return targets
}

// check refuses a sandbox whose work a snapshot would drop, and names what else it leaves out.
func check(s proto.Spec) (warnings []string, err error) {
	if driver.WorkspaceIsTmpfs(s) {
		return nil, proto.CodeUnsupported.Errorf("cannot take a snapshot of %s: its workspace is a tmpfs, of which a snapshot holds nothing", s.Name).
			WithHint("prepare the state in a sandbox without that tmpfs; `bulkhead backup` and `bulkhead restore` move the workspace there")
	}
	for _, tmpfs := range s.Tmpfs {
		warnings = append(warnings, "the snapshot holds nothing of the tmpfs at "+tmpfs.Path+", which starts empty")
	}
	for _, mount := range s.Mounts {
		if !mount.ReadOnly {
			warnings = append(warnings, "the snapshot holds nothing of the mount at "+mount.Target+", so all its sandboxes share the host's "+mount.Source)
		}
	}
	rules, err := netrule.Parse(s.Allow)
	for _, rule := range rules.ToSandboxes().Strings() {
		warnings = append(warnings, "the snapshot holds nothing of the service in the rule "+rule+", so all its sandboxes share that")
	}
	return warnings, err
}

// withheld names the settings that only the store has, because they may hold secrets.
func withheld(s proto.Spec) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		names = append(names, "--env "+name)
	}
	if len(s.Command) > 0 {
		names = append(names, "the main command")
	}
	if s.HealthCommand != "" {
		names = append(names, "--health-cmd")
	}
	return names
}

// adopted returns the row of a snapshot that only the engine knows.
func adopted(s driver.Snapshot) row {
	r := row{Snapshot: s, Phase: ready}
	r.Warnings, _ = check(s.Source.Spec) // It passed when the snapshot was taken.
	if len(s.Withheld) > 0 {
		r.Warnings = append(r.Warnings, "the snapshot's record was lost, and with it these settings, which must be given again: "+strings.Join(s.Withheld, ", "))
	}
	r.Source.Spec.WaitHealthy = s.Source.Spec.WaitHealthy && s.Source.Spec.ImageCommand
	return r
}
