package proto

import "time"

// An Action is what a [Step] does. Each is a verb of the CLI. A client should show the
// hint's text for one that it does not know.
type Action string

// Actions.
const (
	ActionStart      Action = "start"
	ActionStop       Action = "stop"
	ActionRebuild    Action = "rebuild"
	ActionBackup     Action = "backup"
	ActionKill       Action = "kill"
	ActionAttach     Action = "attach"
	ActionList       Action = "list_sandboxes"
	ActionStatus     Action = "status"
	ActionDiagnose   Action = "diagnose"
	ActionEvents     Action = "events"
	ActionHistory    Action = "history"
	ActionSearchLogs Action = "search_logs"
	ActionProcesses  Action = "list_processes"
	ActionListFiles  Action = "list_files"
	ActionOperation  Action = "operation"
	ActionTop        Action = "top"
	ActionDoctor     Action = "doctor"
)

// A Step is a hint as data, for a program that takes the step or words it in its own way.
// Only the fields that its action needs are set.
type Step struct {
	Action Action `json:"action"`
	// Sandbox is a name, or the id of a deleted sandbox.
	Sandbox string `json:"sandbox,omitempty"`
	// ID names the command or the operation.
	ID string `json:"id,omitempty"`
	// Path is the directory to list, or the file to write a backup to.
	Path string `json:"path,omitempty"`
	// Limits are those to change.
	Limits Limits `json:"limits,omitzero"`
	// Force is as in [RebuildRequest].
	Force bool `json:"force,omitempty"`
	// Since and Until bound what is listed or searched.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Note says what the step does or costs, as a clause that names no command.
	Note string `json:"note,omitempty"`
	// Then is a step to take once this one has worked.
	Then *Step `json:"then,omitempty"`
}
