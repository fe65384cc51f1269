// Package config reads a supervisor's settings: flags over the environment over a TOML file over defaults.
package config

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bulkhead-sandbox/bulkhead/internal/local"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/recorder"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

// SystemFile is read, if it exists, when no other is named.
const SystemFile = "/etc/bulkhead/config.toml"

// DefaultGroup may use the socket, on a host that has such a group.
const DefaultGroup = "bulkhead"

// Drivers.
const (
	Docker     = "docker"
	Kubernetes = "kubernetes"
)

// Config is all that can be set. Each field has a row in the table of settings.
type Config struct {
	// File is the file that was read, if any.
	File string

	Listen      []Address
	SocketGroup string
	StateDir    string
	RunDir      string
	Driver      string
	AgentBinary string
	LogLevel    slog.Level
	LogJSON     bool

	Access     Access
	Sandbox    sandbox.Config
	History    history.Config
	Recorder   recorder.Config
	Agent      agentconn.Limits
	E2B        E2BConfig
	Docker     DockerConfig
	Kubernetes KubernetesConfig
}

// E2BConfig is for E2B's API.
type E2BConfig struct {
	// BaseImage is the template "base".
	BaseImage string
	// Domain ends the host names of sandboxes' ports. If it is empty, each request tells it.
	Domain string
}

// DockerConfig is for the Docker driver.
type DockerConfig struct {
	// SELinuxLabels leaves it to the engine whether SELinux confines sandboxes.
	SELinuxLabels bool
}

// KubernetesConfig is for the Kubernetes driver, which has the defaults.
type KubernetesConfig struct {
	Kubeconfig, Namespace, AgentImage, StorageClass string
	ClaimSize, PodPIDsLimit                         int64
}

// An Environment is where the process runs.
type Environment struct {
	Getenv func(string) string
	Root   bool
	// Executable is the supervisor's own path.
	Executable string
	// File is read, if it exists, when no other is named.
	File string
}

// ThisProcess describes the running process.
func ThisProcess() Environment {
	executable, _ := os.Executable() // Without it, the agent is looked for in the working directory.
	return Environment{Getenv: os.Getenv, Root: os.Geteuid() == 0, Executable: executable, File: SystemFile}
}

// runtimeDir holds the default socket, and each namespace's run directory.
func (e Environment) runtimeDir() string {
	if dir := e.fromSystemd("RUNTIME_DIRECTORY"); dir != "" {
		return dir
	}
	if e.Root {
		return filepath.Dir(local.SystemSocket)
	}
	return filepath.Dir(local.UserSocket())
}

func (e Environment) stateDir() string {
	if dir := e.fromSystemd("STATE_DIRECTORY"); dir != "" {
		return dir
	}
	if e.Root {
		return "/var/lib/bulkhead"
	}
	return filepath.Join(cmp.Or(e.Getenv("XDG_STATE_HOME"), filepath.Join(e.Getenv("HOME"), ".local", "state")), "bulkhead")
}

// fromSystemd returns a directory that systemd made for this service. Any program that
// another service starts, such as a CI runner's, inherits that service's instead.
func (e Environment) fromSystemd(variable string) string {
	dir, _, _ := strings.Cut(e.Getenv(variable), ":")
	if !strings.Contains(dir, "bulkhead") {
		return ""
	}
	return dir
}

func defaults(env Environment) *Config {
	return &Config{
		Listen:      []Address{{Network: "unix", Address: filepath.Join(env.runtimeDir(), filepath.Base(local.SystemSocket))}},
		SocketGroup: DefaultGroup,
		StateDir:    env.stateDir(),
		Driver:      Docker,
		Docker:      DockerConfig{SELinuxLabels: true},
		AgentBinary: filepath.Join(filepath.Dir(env.Executable), "bulkhead-agent"),
		Sandbox:     sandbox.DefaultConfig(),
		History:     history.DefaultConfig(),
		Recorder:    recorder.DefaultConfig(),
		E2B:         E2BConfig{BaseImage: templates.BaseImage},
		Agent:       agentconn.Limits{Timeout: 30 * time.Second, MaxTransfer: 256 << 30},
	}
}

// AddFlags declares the flags that [Load] reads.
func AddFlags(flags *pflag.FlagSet) {
	flags.String("config", "", "read settings from this TOML `file` (default: "+SystemFile+", if it exists)")
	for _, s := range new(Config).settings() {
		if s.usage != "" {
			flags.StringArray(s.flag(), nil, s.usage)
		}
	}
}

// Load returns the settings, or says which one is wrong and where it was given.
func Load(flags *pflag.FlagSet, env Environment) (*Config, error) {
	c := defaults(env)
	settings := c.settings()
	named, _ := flags.GetString("config") // AddFlags declared it.
	named = cmp.Or(named, env.Getenv("BULKHEAD_CONFIG"))
	text, err := readText(cmp.Or(named, env.File))
	switch {
	case err == nil:
		c.File = cmp.Or(named, env.File)
		if err := applyFile(settings, c.File, text, env); err != nil {
			return nil, err
		}
	case named != "" || !errors.Is(err, fs.ErrNotExist):
		return nil, proto.CodeInvalidRequest.Errorf("cannot read the config file: %w", err).WithHint("pass --config with a file that this user may read")
	}
	here := pathBase{home: env.Getenv("HOME")}
	for _, s := range settings {
		if text := env.Getenv(s.variable()); strings.TrimSpace(text) != "" {
			values := []string{text}
			if s.list {
				values = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
			}
			if err := s.apply(s.variable(), here, values); err != nil {
				return nil, err
			}
		}
		if flag := flags.Lookup(s.flag()); flag != nil && flag.Changed {
			values := flag.Value.(pflag.SliceValue).GetSlice() //nolint:errcheck // AddFlags made it one
			if !s.list {
				values = values[len(values)-1:]
			}
			if err := s.apply("--"+s.flag(), here, values); err != nil {
				return nil, err
			}
		}
	}
	c.RunDir = cmp.Or(c.RunDir, filepath.Join(env.runtimeDir(), c.Sandbox.Namespace))
	if c.Driver == Kubernetes && c.Kubernetes.AgentImage == "" {
		return nil, proto.CodeInvalidRequest.Errorf("cannot run pods with no image to copy the agent from").
			WithHint("set agent_image under [kubernetes] in the config file")
	}
	return c, c.Access.load(c.Listen, env)
}
