package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status NAME",
		Aliases: []string{"inspect"},
		Short:   "Show where a sandbox stands, why, and what to do next",
		Example: `  bulkhead status box
  bulkhead status box -o json | jq -r .state`,
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			status, err := box.Status(ctx)
			if err != nil {
				return err
			}
			return a.print(status, func() error { return a.showStatus(status) })
		}),
	}
}

func (a *app) showStatus(box *proto.Sandbox) error {
	t := a.table()
	t.field("Name", box.Name)
	t.field("State", stateText(box.State))
	t.field("Health", healthText(box.Health))
	if reason := box.StateReason; reason != nil {
		t.field("Reason", fmt.Sprintf("%s (%s)", reason.Message, reason.Code))
	}
	t.field("Hint", box.Hint)
	t.field("Since", moment(box.ChangedAt))
	if box.RecoveredVia != "" {
		t.field("Recovered", "via "+box.RecoveredVia)
	}
	t.field("Restarts", box.Restarts)
	if box.Main != nil {
		t.field("Main", fmt.Sprintf("%s (%s)", box.Main.Text, standing(box.Main).text))
	}
	showResources(t, box.Resources)
	showSettings(t, box)
	t.field("Created", moment(box.CreatedAt))
	t.field("Expires", moment(box.ExpiresAt))
	t.field("Container", box.Container)
	t.field("Agent", box.AgentVersion)
	t.field("ID", box.ID)
	t.field("Run ID", box.RunID)
	for _, warning := range box.Warnings {
		t.field("Warning", yellow.of(warning))
	}
	return t.flush()
}

func showResources(t *table, r proto.SandboxResources) {
	memory, pids := gauge{format: human.Size, limit: r.Memory}, gauge{format: count, limit: r.PIDs}
	var cpu []string
	if use := r.Use; use != nil {
		if use.Memory != nil {
			memory.used, memory.hits, memory.hit = &use.Memory.Used, use.Memory.OOMKills, "OOM kills"
		}
		if use.PIDs != nil {
			pids.used, pids.hits, pids.hit = &use.PIDs.Count, use.PIDs.RefusedForks, "refused forks"
		}
		if use.CPU != nil {
			cpu = append(cpu, fmt.Sprintf("%.0f%%", use.CPU.Percent))
		}
		if use.Memory == nil || use.PIDs == nil || use.CPU == nil {
			t.field("Unavailable", strings.Join(use.Unavailable, "; "))
		}
	}
	if r.CPUs > 0 {
		cpu = append(cpu, fmt.Sprintf("limit %.0f%%", r.CPUs*100))
	}
	t.field("Memory", memory.String())
	t.field("PIDs", pids.String())
	t.field("CPU", strings.Join(cpu, ", "))
	if r.Disk > 0 {
		disk := gauge{format: human.Size, limit: r.Disk}
		if r.DiskUsed > 0 {
			disk.used = &r.DiskUsed
		}
		kind := map[proto.DiskEnforcement]string{proto.DiskQuota: " (quota)", proto.DiskSoft: " (soft limit)"}
		t.field("Disk", disk.String()+kind[r.DiskEnforcement])
	}
}

func showSettings(t *table, box *proto.Sandbox) {
	t.field("Image", box.Image)
	t.field("Storage", box.Storage)
	if box.Spec.Recover == proto.RecoverManual {
		t.field("Recover", box.Spec.Recover)
	}
	t.field("User", box.Spec.User)
	t.field("Network", strings.TrimSpace(box.Spec.Network+" "+box.Endpoints.IP))
	for _, mount := range box.Spec.Mounts {
		text := mount.Source + ":" + mount.Target
		if mount.ReadOnly {
			text += ":ro"
		}
		t.field("Mount", text)
	}
	for _, tmpfs := range box.Spec.Tmpfs {
		t.field("Tmpfs", fmt.Sprintf("%s (%s)", tmpfs.Path, human.Size(tmpfs.Size)))
	}
	for _, key := range slices.Sorted(maps.Keys(box.Spec.Labels)) {
		t.field("Label", key+"="+box.Spec.Labels[key])
	}
}

// A gauge is use against a limit, either of which may be unknown.
type gauge struct {
	format func(int64) string
	used   *int64
	limit  int64
	// hits counts the times that it ran out, which hit names.
	hits int64
	hit  string
}

func (g gauge) String() string {
	var text string
	switch {
	case g.used != nil && g.limit > 0:
		text = g.format(*g.used) + " of " + g.format(g.limit)
	case g.used != nil:
		text = g.format(*g.used)
	case g.limit > 0:
		text = "at most " + g.format(g.limit)
	}
	if g.hits > 0 {
		text += fmt.Sprintf(", %s: %d", g.hit, g.hits)
	}
	return text
}

func count(n int64) string { return strconv.FormatInt(n, 10) }
