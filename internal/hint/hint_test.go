package hint

import (
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestLine(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	rebuild := proto.Step{Action: proto.ActionRebuild, Sandbox: "box", Force: true}
	for want, step := range map[string]proto.Step{
		"bulkhead doctor":                                                   {Action: proto.ActionDoctor},
		"bulkhead start box # it is kept":                                   {Action: proto.ActionStart, Sandbox: "box", Note: "it is kept"},
		"bulkhead kill box cmd-1":                                           {Action: proto.ActionKill, Sandbox: "box", ID: "cmd-1"},
		"bulkhead file ls box '/tmp/$(id)'":                                 {Action: proto.ActionListFiles, Sandbox: "box", Path: "/tmp/$(id)"},
		"bulkhead rebuild box --memory 513m --pids 64 --yes":                {Action: proto.ActionRebuild, Sandbox: "box", Limits: proto.Limits{Memory: 512<<20 + 1, PIDs: 64}},
		"bulkhead log search box -s 2026-01-02T03:04:05Z":                   {Action: proto.ActionSearchLogs, Sandbox: "box", Since: at},
		"bulkhead backup box box.tar && bulkhead rebuild box --yes --force": {Action: proto.ActionBackup, Sandbox: "box", Path: "box.tar", Then: &rebuild},
	} {
		if got := Line(step); got != want {
			t.Errorf("Line(%+v) = %q, want %q", step, got, want)
		}
	}
}

func TestAStepSurvivesWrappingButNotANewHint(t *testing.T) {
	step := proto.Step{Action: proto.ActionStart, Sandbox: "box", Note: "its files are kept"}
	err := proto.ErrorOf(fmt.Errorf("outer: %w", With(proto.CodeSandboxPaused.Errorf("inner"), step)))
	if want := "run `bulkhead start box`; its files are kept"; err.Hint != want || err.Step == nil || err.Step.Action != step.Action {
		t.Errorf("hint %q with step %+v, want %q with its step", err.Hint, err.Step, want)
	}
	if other := err.WithHint("wait"); other.Step != nil {
		t.Errorf("a new hint kept the old step %+v", other.Step)
	}
}

func TestForModel(t *testing.T) {
	all, none := func(tool string) bool { return tool != "" }, func(string) bool { return false }
	start := proto.Step{Action: proto.ActionStart, Sandbox: "box"}
	update := proto.Step{Action: proto.ActionUpdate, Sandbox: "box", Limits: proto.Limits{Memory: 512 << 20}, Then: &start, Note: "files stay"}
	for _, c := range []struct{ got, want string }{
		{ForModel(update, all), `call update_sandbox with {"sandbox":"box","memory":"512m"}, and once that has worked call start_sandbox with {"sandbox":"box"}; files stay`},
		{ForModel(update, none), "ask the user to change the sandbox's limits, and once that has worked ask the user to start the sandbox; files stay"},
		{ForModel(About(proto.Step{Action: proto.ActionKill, ID: `a"b`}, "box"), all), `call kill_command with {"sandbox":"box","id":"a\"b"}`},
		{ForModel(About(proto.Step{Action: proto.ActionList}, "box"), all), "call list_sandboxes with {}"},
		{ForModel(proto.Step{Action: "from a later release"}, all), "ask the user for help"},
	} {
		if c.got != c.want {
			t.Errorf("got %s\nwant %s", c.got, c.want)
		}
	}
}

func TestRebuildKeepsWhereCommandsStart(t *testing.T) {
	spec := proto.Spec{Name: "box", Mounts: []proto.Mount{{Target: "/src"}}}
	for workDir, kept := range map[string]bool{"/testbed": true, "/workspace2": true, "/workspace": false, "/workspace/repo": false, "/src/app": false, "/": false, "": false} {
		if step := Rebuild(spec, workDir, ""); (len(step.Keep) == 1) != kept {
			t.Errorf("from %q it keeps %v", workDir, step.Keep)
		}
	}
}
