package hint

import (
	"encoding/json"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// tools has the MCP tool for each action that one can take, or that one comes close to.
var tools = map[proto.Action]string{
	proto.ActionStart:        "start_sandbox",
	proto.ActionUpdate:       "update_sandbox",
	proto.ActionRebuild:      "rebuild_sandbox",
	proto.ActionKill:         "kill_command",
	proto.ActionAttach:       "read_output",
	proto.ActionList:         "list_sandboxes",
	proto.ActionStatus:       "status",
	proto.ActionTop:          "status",
	proto.ActionOperation:    "status",
	proto.ActionDiagnose:     "diagnose",
	proto.ActionEvents:       "search_logs",
	proto.ActionHistory:      "history",
	proto.ActionListCommands: "history",
	proto.ActionSearchLogs:   "search_logs",
	proto.ActionProcesses:    "list_processes",
	proto.ActionListSessions: "list_sessions",
	proto.ActionListFiles:    "list_files",
	proto.ActionRemoveFile:   "remove_file",
}

// requests say what to ask of a person when the model has no tool for an action.
var requests = map[proto.Action]string{
	proto.ActionStart:      "start the sandbox",
	proto.ActionStop:       "stop the sandbox",
	proto.ActionUpdate:     "change the sandbox's limits",
	proto.ActionRebuild:    "rebuild the sandbox",
	proto.ActionBackup:     "back up the workspace",
	proto.ActionKill:       "end the command",
	proto.ActionRemoveFile: "remove files",
	proto.ActionList:       "check that the sandbox exists",
	proto.ActionDoctor:     "check the host",
	proto.ActionSetNetwork: "change the sandbox's network rules",
	proto.ActionNetworkLog: "read the sandbox's network log",
}

// toolArguments are the inputs of the tools that a step can fill in.
type toolArguments struct {
	Sandbox  string    `json:"sandbox,omitempty"`
	ID       string    `json:"id,omitempty"`
	Path     string    `json:"path,omitempty"`
	Memory   string    `json:"memory,omitempty"`
	CPUs     float64   `json:"cpus,omitempty"`
	PIDs     int64     `json:"pids,omitempty"`
	Disk     string    `json:"disk,omitempty"`
	Shm      string    `json:"shm,omitempty"`
	Keep     []string  `json:"keep,omitempty"`
	Force    bool      `json:"force,omitempty"`
	Logs     []string  `json:"logs,omitempty"`
	Keywords []string  `json:"keywords,omitempty"`
	Filters  []string  `json:"filters,omitempty"`
	Last     int       `json:"last,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	Until    time.Time `json:"until,omitzero"`
}

// ForModel is the step as a call of an MCP tool, with its note. offered reports whether the model has a tool.
func ForModel(step proto.Step, offered func(tool string) bool) string {
	if step.Note == "" {
		return toolCall(step, offered)
	}
	return toolCall(step, offered) + "; " + step.Note
}

func toolCall(step proto.Step, offered func(tool string) bool) string {
	tool := tools[step.Action]
	text := "ask the user for help"
	if offered(tool) {
		arguments, _ := json.Marshal(argumentsOf(step)) // strings, numbers and the clock's times always encode
		text = "call " + tool + " with " + string(arguments)
	} else if request, known := requests[step.Action]; known {
		text = "ask the user to " + request
	}
	if step.Then != nil {
		text += ", and once that has worked " + toolCall(*step.Then, offered)
	}
	return text
}

func argumentsOf(step proto.Step) toolArguments {
	sizeIfSet := func(bytes int64) string {
		if bytes == 0 {
			return ""
		}
		return size(bytes)
	}
	limits := step.Limits
	arguments := toolArguments{
		Sandbox: step.Sandbox, ID: step.ID, Path: step.Path, Keep: step.Keep, Force: step.Force,
		Memory: sizeIfSet(limits.Memory), CPUs: limits.CPUs, PIDs: limits.PIDs, Disk: sizeIfSet(limits.Disk), Shm: sizeIfSet(limits.Shm),
		Logs: step.Logs, Keywords: step.Keywords, Filters: step.Filters, Last: step.Last,
		Since: step.Since.UTC().Truncate(time.Second), Until: step.Until.UTC().Truncate(time.Second),
	}
	switch step.Action {
	case proto.ActionEvents:
		arguments.Filters = []string{"event!="}
	case proto.ActionOperation:
		arguments.ID = "" // the sandbox's status shows how far its operation is
	default:
	}
	return arguments
}
