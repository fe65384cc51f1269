package docker

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// linkDir is where a container sees the directory that holds its link.
const (
	linkDir    = "/.bulkhead/link"
	linkSocket = "link.sock"
)

// containerConfig runs the agent as root, in place of the image's entrypoint. The agent
// runs commands as the sandbox's user.
func (n names) containerConfig(s driver.Settings, image imageInfo) *container.Config {
	spec := s.Spec
	args := []string{"--link", path.Join(linkDir, linkSocket), "--workdir", cmp.Or(image.WorkingDir, spec.WorkspacePath())}
	if user := cmp.Or(spec.User, image.User); user != "" {
		args = append(args, "--user", user)
	}
	envNames := slices.Sorted(maps.Keys(spec.Env))
	env := make([]string, len(envNames))
	for i, name := range envNames {
		env[i] = name + "=" + spec.Env[name]
	}
	labels := map[string]string{}
	maps.Copy(labels, spec.Labels)
	maps.Copy(labels, n.settingsLabels(s))
	labels[labelEnv], labels[labelEntrypoint] = asJSON(envNames), asJSON(image.Entrypoint)
	labels[labelDigest] = image.digest
	labels[labelCmd], labels[labelHealthcheck] = asJSON(image.Cmd), image.healthCommand()
	if spec.ImageCommand {
		s.Spec.Command = image.command(spec.Command)
	}

	// NONE turns off the image's own check. The engine ignores what follows it, which keeps
	// the sandbox's check for adoption without showing it in a label.
	check := []string{"NONE"}
	if spec.HealthCommand != "" {
		check = append(check, spec.HealthCommand)
	}
	return &container.Config{
		Image:       spec.Image,
		User:        "0:0",
		Entrypoint:  []string{driver.AgentPath},
		Cmd:         s.AgentArgs(args...),
		Env:         slices.Concat(env, s.CPUEnv()),
		Hostname:    hostname(s),
		Labels:      labels,
		Healthcheck: &container.HealthConfig{Test: check},
		StopSignal:  strconv.Itoa(driver.StopSignal),
		StopTimeout: new(int(driver.StopGrace.Seconds())),
	}
}

// memoFlag is one that the agent ignores.
const memoFlag = "--memo"

// keepHealthCommand keeps it for adoption among the agent's arguments. It is encoded, or a command
// such as `pgrep -f server` would always find the agent.
func keepHealthCommand(config *container.Config, command string) {
	if command != "" {
		config.Cmd = slices.Insert(config.Cmd, 0, memoFlag, base64.StdEncoding.EncodeToString([]byte(command)))
	}
}

// hostname is empty where the engine names the host. Without a network the engine leaves its own choice
// out of /etc/hosts, and a name must be known before the container exists to be put there.
func hostname(s driver.Settings) string {
	if s.Spec.Network != proto.NetworkNone {
		return ""
	}
	return s.ID
}

func (n names) settingsLabels(s driver.Settings) map[string]string {
	labels := n.labels(s.Spec.Name)
	labels[driver.LabelSettings] = s.Label()
	return labels
}

func asJSON(list []string) string {
	text, _ := json.Marshal(list) // Strings always encode.
	return string(text)
}

// resources allows no swap.
func resources(limits proto.Limits) container.Resources {
	return container.Resources{Memory: limits.Memory, MemorySwap: limits.Memory, NanoCPUs: int64(math.Round(limits.CPUs * 1e9)), PidsLimit: new(limits.PIDs)}
}

// hostConfig makes volumes by naming them, which saves a call for each. The engine fills an empty
// workspace volume with the image's files, owners and modes.
func (n names) hostConfig(s driver.Settings, agent, link string, quota bool) *container.HostConfig {
	spec := s.Spec
	host := &container.HostConfig{
		Init:        new(false), // An engine can be configured to make its own init PID 1.
		NetworkMode: container.NetworkMode(spec.Network),
		LogConfig:   container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "512k", "max-file": "2"}},
		ShmSize:     spec.Limits.Shm,
		Mounts: []mount.Mount{
			{Type: mount.TypeBind, Source: agent, Target: driver.AgentPath, ReadOnly: true},
			{Type: mount.TypeBind, Source: link, Target: linkDir, ReadOnly: true},
			// A nameless volume keeps the logs out of a commit and of a quota, and goes with the container.
			{Type: mount.TypeVolume, Target: driver.LogDir, VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: n.labels(spec.Name)}},
		},
		Tmpfs: map[string]string{},
	}
	if name := hostname(s); name != "" {
		host.ExtraHosts = []string{name + ":127.0.0.1"}
	}
	if spec.HasRules() {
		host.DNS, host.DNSSearch = []netip.Addr{egress.Resolver}, []string{"."}
	}
	if quota {
		host.StorageOpt = map[string]string{"size": strconv.FormatInt(spec.Limits.Disk, 10)}
	}
	if spec.Storage != proto.StorageEphemeral {
		options := &mount.VolumeOptions{Labels: n.settingsLabels(s)}
		if quota {
			options.DriverConfig = &mount.Driver{Name: "local", Options: host.StorageOpt}
		}
		host.Mounts = append(host.Mounts,
			mount.Mount{Type: mount.TypeVolume, Source: n.volume(spec.Name, s.Generation), Target: spec.WorkspacePath(), VolumeOptions: options})
	}
	for _, m := range spec.Mounts {
		host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly})
	}
	for _, t := range spec.Tmpfs {
		host.Tmpfs[t.Path] = "exec,mode=1777,size=" + strconv.FormatInt(t.Size, 10)
	}
	return host
}
