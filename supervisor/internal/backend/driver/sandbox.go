package driver

import (
	"encoding/json"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Labels on all that a driver makes. They hold no secret.
const (
	LabelNamespace = "bulkhead.namespace"
	LabelSandbox   = "bulkhead.sandbox"
	LabelSettings  = "bulkhead.settings"
)

// Paths in every sandbox.
const (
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

// CheckPaths refuses mounts that would hide the agent, its logs, a persistent workspace or each other.
func CheckPaths(spec proto.Spec) error {
	taken := map[string]string{"/": "the image", LogDir: "the agent's logs"}
	if spec.Storage != proto.StorageEphemeral {
		taken[proto.Workspace] = "the persistent workspace"
	}
	var targets []string
	for _, m := range spec.Mounts {
		targets = append(targets, path.Clean(m.Target))
	}
	for _, t := range spec.Tmpfs {
		targets = append(targets, path.Clean(t.Path))
	}
	for _, target := range targets {
		if strings.HasPrefix(target+"/", path.Dir(AgentPath)+"/") {
			taken[target] = "the agent"
		}
		if owner, ok := taken[target]; ok {
			refusal := proto.CodeInvalidRequest.Errorf("cannot mount on %s: that is the place of %s", target, owner)
			if target == proto.Workspace && spec.Storage != proto.StorageEphemeral {
				return refusal.WithHint("add --storage ephemeral, or mount on a path below %s", proto.Workspace)
			}
			return refusal.WithHint("choose another path")
		}
		taken[target] = "another mount"
	}
	return nil
}
