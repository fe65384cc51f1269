package driver

import (
	"encoding/json"
	"math"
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
	ShmDir    = "/dev/shm"
)

// StopSignal is SIGRTMIN+3. The agent exits on it, and so can ignore a stray SIGTERM.
const StopSignal = 37

// StopGrace is a grace for Stop in which the agent can end its commands and exit by itself.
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
	for _, path := range s.Spec.Sessions.StartupFiles {
		args = append(args, "--source", path)
	}
	if noTerminal := s.Spec.Sessions.NoTerminal; noTerminal != nil && *noTerminal {
		args = append(args, "--no-terminal")
	}
	// An agent of the first release lacks this flag, and still serves the default.
	if workspace := s.Spec.WorkspacePath(); workspace != proto.Workspace {
		args = append(args, "--workspace", workspace)
	}
	if s.Spec.HasRules() {
		args = append(args, "--await-network")
	}
	if len(s.Spec.Command) > 0 {
		args = append(append(args, "--"), s.Spec.Command...)
	}
	return args
}

// cpuVariables are where tools look for their number of workers. nproc, OpenBLAS, MKL and PyTorch read the first.
var cpuVariables = []string{
	"OMP_NUM_THREADS", "CARGO_BUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "GOMAXPROCS", "LOKY_MAX_CPU_COUNT",
	"MAX_JOBS", "PYTEST_XDIST_AUTO_NUM_WORKERS", "PYTHON_CPU_COUNT", "RAYON_NUM_THREADS",
}

// CPUEnv returns the NAME=VALUE entries that tell tools the CPU limit, if the spec asks for them.
// A variable that the spec sets itself is left out.
func (s Settings) CPUEnv() (env []string) {
	if !s.Spec.CPUEnv || s.Spec.Limits.CPUs == 0 {
		return nil
	}
	for _, name := range cpuVariables {
		if _, given := s.Spec.Env[name]; !given {
			env = append(env, name+"="+strconv.Itoa(int(math.Ceil(s.Spec.Limits.CPUs))))
		}
	}
	return env
}

// Label returns the settings as the value of [LabelSettings], without the parts that
// may hold a secret: the environment and the commands.
func (s Settings) Label() string {
	s.Spec.Env, s.Spec.Command, s.Spec.HealthCommand = nil, nil, ""
	text, _ := json.Marshal(s) // Plain data always encodes.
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

// CheckPaths refuses mounts that would hide the agent, its logs, a persistent workspace or each other,
// and a workspace that lies inside a mount.
func CheckPaths(spec proto.Spec) error {
	workspace, persistent := spec.WorkspacePath(), spec.Storage != proto.StorageEphemeral
	taken := map[string]string{"/": "the image", LogDir: "the agent's logs"}
	if persistent {
		taken[workspace] = "the persistent workspace"
	}
	if spec.Limits.Shm > 0 {
		taken[ShmDir] = "the memory that --shm sizes"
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
			if target == workspace && persistent {
				return refusal.WithHint("add --storage ephemeral, or mount on a path below %s", workspace)
			}
			return refusal.WithHint("choose another path")
		}
		if strings.HasPrefix(workspace, target+"/") {
			return proto.CodeInvalidRequest.Errorf("cannot use %s as the workspace: it is inside the mount at %s", workspace, target).
				WithHint("make %s itself the workspace, or mount on another path", target)
		}
		taken[target] = "another mount"
	}
	return nil
}
