package driver

import (
	"encoding/json"
	"strconv"
	"time"
)

// Labels on all that a driver makes. They hold no secret.
const (
	LabelNamespace = "bulkhead.namespace"
	LabelSandbox   = "bulkhead.sandbox"
	LabelSettings  = "bulkhead.settings"
)

// Paths in every sandbox.
const (
	Workspace = "/workspace"
	LogDir    = "/var/log/bulkhead"
	AgentPath = "/.bulkhead/bulkhead-agent"
)

// StopSignal is SIGRTMIN+3. The agent leaves on it, and so can ignore a stray SIGTERM.
const StopSignal = 37

// StopGrace is a grace for Stop in which the agent can end its commands and leave by itself.
const StopGrace = 10 * time.Second

// commandGrace is the part of StopGrace that commands get.
const commandGrace = StopGrace - 3*time.Second

// AgentArgs returns the agent's arguments: those that every engine gives it, the
// engine's own, and the main command.
func (s Settings) AgentArgs(own ...string) []string {
	args := append([]string{
		"--sandbox", s.Spec.Name,
		"--run-id", s.RunID,
		"--log-dir", LogDir,
		"--stop-signal", strconv.Itoa(StopSignal),
		"--stop-grace", commandGrace.String(),
	}, own...)
	if len(s.Spec.Command) > 0 {
		args = append(append(args, "--"), s.Spec.Command...)
	}
	return args
}

// Label returns the settings as the value of [LabelSettings], without the parts that
// may hold a secret: the environment and the commands.
func (s Settings) Label() string {
	s.Spec.Env, s.Spec.Command, s.Spec.HealthCommand = nil, nil, ""
	text, _ := json.Marshal(s) // plain data always encodes
	return string(text)
}

// ParseLabel undoes [Settings.Label]. A damaged label gives settings with only a name,
// so that its container is still seen.
func ParseLabel(sandbox, label string) Settings {
	var s Settings
	if json.Unmarshal([]byte(label), &s) != nil {
		s = Settings{}
	}
	s.Spec.Name = sandbox
	return s
}

// BackupName is the name of a container once it is parked.
func BackupName(primary string, at time.Time) string {
	return primary + "-backup-" + strconv.FormatInt(at.Unix(), 10)
}
