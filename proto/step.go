package proto

import "time"

// An Action is what a [Step] does. Each is a verb of the CLI. A client should show the
// hint's text for one that it does not know.
type Action string

// Actions.
const (
	ActionStart         Action = "start"
	ActionStop          Action = "stop"
	ActionUpdate        Action = "update"
	ActionRebuild       Action = "rebuild"
	ActionBackup        Action = "backup"
	ActionKill          Action = "kill"
	ActionAttach        Action = "attach"
	ActionList          Action = "list_sandboxes"
	ActionStatus        Action = "status"
	ActionDiagnose      Action = "diagnose"
	ActionEvents        Action = "events"
	ActionHistory       Action = "history"
	ActionSearchLogs    Action = "search_logs"
	ActionProcesses     Action = "list_processes"
	ActionListFiles     Action = "list_files"
	ActionRemoveFile    Action = "remove_file"
	ActionListCommands  Action = "list_commands"
	ActionListSessions  Action = "list_sessions"
	ActionOperation     Action = "operation"
	ActionTop           Action = "top"
	ActionDoctor        Action = "doctor"
	ActionSetNetwork    Action = "set_network"
	ActionNetworkLog    Action = "network_log"
	ActionListSnapshots Action = "list_snapshots"
)

// A Step is a hint as data, for a program that takes the step or words it in its own way.
// Only the fields that its action needs are set.
type Step struct {
	Action Action `json:"action"`
	// Sandbox is a name, or the id of a deleted sandbox.
	Sandbox string `json:"sandbox,omitempty"`
	// ID names the command or the operation.
	ID string `json:"id,omitempty"`
	// Path is the directory to list, the file to remove, or the file to write a backup to.
	Path string `json:"path,omitempty"`
	// Limits are those to change.
	Limits Limits `json:"limits,omitzero"`
	// Keep and Force are as in [RebuildRequest].
	Keep  []string `json:"keep,omitempty"`
	Force bool     `json:"force,omitempty"`
	// Allow is all the network rules that the sandbox is to have.
	Allow []string `json:"allow,omitempty"`
	// Since and Until bound what is listed or searched.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Logs, Keywords, Filters and Last are as in [LogQuery].
	Logs     []string `json:"logs,omitempty"`
	Keywords []string `json:"keywords,omitempty"`
	Filters  []string `json:"filters,omitempty"`
	Last     int      `json:"last,omitempty"`
	// Note says what the step does or costs, as a clause that names no command.
	Note string `json:"note,omitempty"`
	// Then is a step to take once this one has worked.
	Then *Step `json:"then,omitempty"`
}
