package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func verdictsOf(report proto.Replay) string {
	var verdicts []string
	for _, step := range report.Steps {
		verdicts = append(verdicts, string(step.Verdict))
	}
	return strings.Join(verdicts, " ")
}

func TestReplayHasTheImageAndLimitsOfEachStep(t *testing.T) {
	t.Parallel()
	sup, tag := harness.Shared(t), harness.Name("moving")
	busybox, debian := sup.Image(t, harness.Busybox), sup.Image(t, harness.Debian)
	sup.Docker(t, "tag", busybox, tag)
	box := sup.Create(t, harness.Busybox, proto.Spec{Image: tag, Limits: proto.Limits{Memory: 64 << 20}, Labels: map[string]string{"run": tag}})
	seen := map[string]bool{}
	look := func() {
		seen[box.Sh(t, "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null; ls /bin/ | wc -l")] = true
	}
	look()
	sup.CLI(t, "update", box.Name(), "--memory", "96m").OK(t)
	look()
	sup.Docker(t, "update", "--memory", "128m", "--memory-swap", "128m", box.Container(t))
	box.Await(t, "the new limit", func(s *proto.Sandbox) bool { return s.Spec.Limits.Memory == 128<<20 })
	look()
	sup.Docker(t, "tag", debian, tag)
	sup.CLI(t, "rebuild", box.Name(), "--yes").OK(t)
	look()
	if len(seen) != 4 {
		t.Fatalf("the steps cannot be told apart: %v", seen)
	}
	box.Sh(t, "echo passed in $(cat /proc/sys/kernel/random/uuid)s")
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: "sleep 600"}))(t)
	sup.Docker(t, "tag", sup.Image(t, harness.Static), tag)

	// The other supervisor has only the export, and a default that would hide the workspace.
	other := harness.StartSupervisor(t, harness.Options{Config: "[defaults]\nworkspace = \"/elsewhere\"\n"})
	export := filepath.Join(harness.Dir(t), "box.jsonl")
	sup.CLI(t, "history", box.Name(), "--export", export).OK(t)
	report := harness.JSON[proto.Replay](t, other.CLI(t, "replay", "--file", export, "--ignore", "in [0-9a-f-]+s$", "-o", "json"))
	if verdictsOf(report) != strings.Repeat("same ", 7)+"not_compared" || len(report.Warnings) > 0 {
		t.Fatalf("got %+v", report)
	}
	if spec := other.Sandbox(t, report.Sandbox).Info(t).Spec; spec.ReplayOf != box.Name() || spec.Labels["run"] != tag || spec.Workspace != "" {
		t.Errorf("the replay's spec is %+v", spec)
	}
}

func TestReplayOfAForkStartsFromItsSnapshot(t *testing.T) {
	t.Parallel()
	sup, shared := harness.Shared(t), harness.Dir(t)
	parent := sup.Create(t, harness.Busybox, proto.Spec{Mounts: []proto.Mount{{Source: shared, Target: "/shared"}}})
	parent.Sh(t, "echo prepared > state")
	fork := sup.Sandbox(t, harness.Must(parent.Fork(harness.Context(t), proto.ForkRequest{}))(t)[0].Name)
	fork.Sh(t, "grep prepared state && echo changed > state && cat /proc/sys/kernel/random/uuid")
	fork.Sh(t, "touch /shared/mark; true")
	harness.Check(t, os.Remove(filepath.Join(shared, "mark")))

	fresh := sup.Sandbox(t, harness.Name("replay"))
	report := harness.JSON[proto.Replay](t, sup.CLI(t, "replay", fork.Name(), "--into", fresh.Name(), "--compare", "status", "-o", "json"))
	left := harness.Must(os.ReadDir(shared))(t)
	if got := fmt.Sprint(verdictsOf(report), left); got != "same same[]" {
		t.Errorf("got %s: %+v", got, report)
	}
}
