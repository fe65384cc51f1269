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
