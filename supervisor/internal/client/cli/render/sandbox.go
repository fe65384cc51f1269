package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// ShowSandboxes adds the ids where deleted ones are listed, since those may share a name.
func (o *Output) ShowSandboxes(boxes []proto.Sandbox, quiet, withIDs bool) error {
	if quiet {
		t := o.table()
		for _, box := range boxes {
			t.row(box.Name)
		}
		return t.flush()
	}
	heading := []string{"NAME", "STATE", "HEALTH", "REASON", "RESTARTS", "AGE", "IMAGE"}
	if withIDs {
		heading = append(heading, "ID")
	}
	t := o.table(heading...)
	for _, box := range boxes {
		var reason proto.ReasonCode
		if box.StateReason != nil {
			reason = box.StateReason.Code
		}
		cells := []any{box.Name, stateText(box.State), healthText(box.Health), reason, box.Restarts, shortDuration(time.Since(box.CreatedAt)), box.Image, box.ID}
		t.row(cells[:len(heading)]...)
	}
	return t.flush()
}

func stateText(state proto.State) styled {
	switch state {
	case proto.StateRunning:
		return green.of(string(state))
	case proto.StateCrashed, proto.StateQuarantined, proto.StateFailed, proto.StateMissing:
		return red.of(string(state))
	case proto.StateStopped, proto.StateDeleted:
		return faint.of(string(state))
	default:
		return yellow.of(string(state))
	}
}

func healthText(health proto.Health) styled {
	switch health {
	case proto.Healthy:
		return green.of(string(health))
	case proto.Unresponsive:
		return red.of(string(health))
	default:
		return yellow.of(string(health))
	}
}

func (o *Output) ShowOperation(op *proto.Operation) error {
	t := o.table()
	t.field("Operation", op.ID)
	t.field("Kind", op.Kind)
	t.field("Sandbox", op.Sandbox)
	t.field("State", op.State)
	t.field("Progress", op.Progress)
	t.field("Asked at", localTime(op.CreatedAt))
	t.field("Queued for", human.Duration(op.QueueWait.Duration()))
	t.field("Ran for", human.Duration(op.Duration.Duration()))
	for _, warning := range op.Warnings {
		t.field("Warning", yellow.of(warning))
	}
	if op.Error != nil {
		t.field("Error", red.of(fmt.Sprintf("%s (%s)", op.Error.Message, op.Error.Code)))
		t.field("Hint", op.Error.Hint)
	}
	return t.flush()
}

func (o *Output) ShowStatus(box *proto.Sandbox) error {
	t := o.table()
	t.field("Name", box.Name)
	t.field("State", stateText(box.State))
	t.field("Health", healthText(box.Health))
	if reason := box.StateReason; reason != nil {
		t.field("Reason", fmt.Sprintf("%s (%s)", reason.Message, reason.Code))
	}
	if box.Cause != "" {
		t.field("Fault", fmt.Sprintf("%s (%s)", box.Fault, box.Cause))
	}
	t.field("Hint", box.Hint)
	t.field("Since", TimeAndAge(box.ChangedAt))
	if box.RecoveredVia != "" {
		t.field("Recovered", "via "+box.RecoveredVia)
	}
	t.field("Restarts", box.Restarts)
	if box.Main != nil {
		t.field("Main", fmt.Sprintf("%s (%s)", box.Main.Text, commandState(box.Main).text))
	}
	if len(box.NotRun) > 0 {
		t.field("Not run", human.Quote(box.NotRun...)+" (the image's command, which --image-command runs)")
	}
	showResources(t, box.Resources)
	showSettings(t, box)
	if box.Pool != nil {
		t.field("Pool", box.Pool.Name)
	}
	t.field("Replay of", box.Spec.ReplayOf)
	t.field("Created", TimeAndAge(box.CreatedAt))
	t.field("Expires", TimeAndAge(box.ExpiresAt))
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
	if r.Shm > 0 {
		t.field("/dev/shm", "at most "+human.Size(r.Shm))
	}
	if r.Disk > 0 {
		disk := gauge{format: human.Size, limit: r.Disk}
		if r.DiskUsed > 0 {
			disk.used = &r.DiskUsed
		}
		kind := map[proto.DiskEnforcement]string{proto.DiskQuota: " (quota)", proto.DiskSoft: " (soft limit)", proto.DiskEviction: " (by eviction)"}
		t.field("Disk", disk.String()+kind[r.DiskEnforcement])
	}
}

func showSettings(t *table, box *proto.Sandbox) {
	t.field("Image", box.Image)
	t.field("Origin", originText(box.Origin))
	t.field("Workspace", box.Spec.WorkspacePath())
	t.field("Storage", box.Storage)
	if box.Spec.Recover == proto.RecoverManual {
		t.field("Recover", box.Spec.Recover)
	}
	t.field("User", box.Spec.User)
	t.field("Source", strings.Join(box.Spec.Sessions.StartupFiles, ", "))
	if noTerminal := box.Spec.Sessions.NoTerminal; noTerminal != nil && *noTerminal {
		t.field("Sessions", "no terminal")
	}
	t.field("Runtime", box.Spec.Runtime)
	showNetwork(t, box)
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

func (o *Output) ShowUse(samples []proto.Sample, rows int) error {
	t := o.table("NAME", "CPU", "MEMORY", "PIDS", "DISK", "OOM KILLS", "REFUSED FORKS")
	for _, s := range samples[:min(rows, len(samples))] {
		t.row(s.Sandbox, fmt.Sprintf("%.1f%%", s.CPUPercent), useText(s.Memory, s.MemoryLimit, human.Size),
			useText(s.PIDs, s.PIDLimit, count), useText(s.Disk, s.DiskLimit, human.Size), s.OOMKills, s.RefusedForks)
	}
	if err := t.flush(); err != nil || rows >= len(samples) {
		return err
	}
	return o.Say("and %d more", len(samples)-rows)
}

// useText writes a figure beside its limit, and stands out near it.
func useText(used, limit int64, write func(int64) string) styled {
	switch {
	case limit == 0 && used == 0:
		return plain.of("")
	case limit == 0:
		return plain.of(write(used))
	case float64(used) >= 0.9*float64(limit):
		return red.of(write(used) + " / " + write(limit))
	}
	return plain.of(write(used) + " / " + write(limit))
}
