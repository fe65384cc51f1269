package proto

// A Spec is what a sandbox is made from. A zero limit takes the supervisor's default.
type Spec struct {
	Name  string `json:"name"`
	Image string `json:"image"`
	// From is the name or id of a snapshot to start from, in place of an image. Each other field that is
	// set overrides the snapshot's setting, and Env and Labels are added to its own. A status shows the id.
	From string `json:"from,omitempty"`
	// Command is the main command, run each time the sandbox starts.
	Command []string          `json:"command,omitempty"`
	Limits  Limits            `json:"limits,omitzero"`
	Tmpfs   []Tmpfs           `json:"tmpfs,omitempty"`
	Mounts  []Mount           `json:"mounts,omitempty"`
	Network string            `json:"network,omitempty"`
	User    string            `json:"user,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Storage Storage           `json:"storage,omitempty"`
	Recover Recover           `json:"recover,omitempty"`
	Pull    Pull              `json:"pull,omitempty"`
	// TTL ends the sandbox this long after it was created or last started by request.
	TTL Millis `json:"ttl_ms,omitempty"`
	// IdleTimeout ends it after this long with no call and no running command.
	IdleTimeout Millis   `json:"idle_timeout_ms,omitempty"`
	OnExpiry    OnExpiry `json:"on_expiry,omitempty"`
	// DeleteAfter deletes the sandbox once it has been stopped for this long.
	DeleteAfter Millis `json:"delete_after_ms,omitempty"`
	// OrphanTimeout ends it after this long with no call, even if commands run. A client that waits
	// for a command keeps a call open, so this ends a sandbox whose client has died.
	OrphanTimeout Millis `json:"orphan_timeout_ms,omitempty"`
	// WaitHealthy makes a create, start or rebuild succeed only once the health command has.
	WaitHealthy bool `json:"wait_healthy,omitempty"`
	// HealthCommand is shell text that must succeed for the sandbox to be healthy.
	HealthCommand string `json:"health_command,omitempty"`
	// Sessions holds for every session of the sandbox.
	Sessions SessionDefaults `json:"sessions,omitzero"`
	// Workspace is the directory that is kept: an absolute path, or "workdir" for the image's WORKDIR,
	// which is replaced by its path once the image is known. It starts with the image's files.
	// The default is /workspace.
	Workspace string `json:"workspace,omitempty"`
	// ImageCommand makes the image's ENTRYPOINT and CMD the main command; Command then replaces the CMD.
	// The image's HEALTHCHECK is the health command, unless one is given.
	ImageCommand bool `json:"image_command,omitempty"`
	// CPUEnv sets the variables from which nproc, build tools and numeric libraries take their number
	// of workers to the CPU limit, rounded up.
	CPUEnv bool `json:"cpu_env,omitempty"`
	// ReplayOf names the sandbox whose history this one repeats. Such a sandbox is in no report.
	ReplayOf string `json:"replay_of,omitempty"`
	// Allow holds the network rules, and implies the network "none". An empty list allows nothing, and
	// names each refusal. A rule is HOST or *.DOMAIN, for ports 80 and 443; a CIDR, or * for every public
	// address, for all ports; any of those with :PORT; HOST:PORT=ADDR:PORT; or HOST:PORT=sandbox/NAME:PORT.
	Allow []string `json:"allow,omitzero"`
	// Runtime names the engine's container runtime to run it with, such as gVisor's "runsc". On Kubernetes
	// it is a RuntimeClass. The default is the engine's own.
	Runtime string `json:"runtime,omitempty"`
}

// WorkspaceWorkDir is the Workspace of a sandbox that keeps its image's WORKDIR.
const WorkspaceWorkDir = "workdir"

// WorkspacePath returns the directory that is kept. It is [WorkspaceWorkDir] only until the sandbox's first container is made.
func (s Spec) WorkspacePath() string {
	if s.Workspace == "" {
		return Workspace
	}
	return s.Workspace
}

// HasRules reports whether the sandbox reaches the network through its supervisor.
func (s Spec) HasRules() bool { return s.Allow != nil }

// NetworkNone is the Network of a sandbox that has only loopback.
const NetworkNone = "none"

// Limits bound what a sandbox may use. It never gets swap.
type Limits struct {
	Memory int64   `json:"memory_bytes,omitempty"`
	CPUs   float64 `json:"cpus,omitempty"`
	PIDs   int64   `json:"pids,omitempty"`
	Disk   int64   `json:"disk_bytes,omitempty"`
	// Shm is the size of /dev/shm, whose files count against the memory limit. The engines' default is 64 MiB.
	// Only a create or a rebuild can set it.
	Shm int64 `json:"shm_bytes,omitempty"`
}

// A Tmpfs is a file system in memory. What it holds counts against the memory limit.
type Tmpfs struct {
	Path string `json:"path"`
	Size int64  `json:"size_bytes"`
}

// A Mount shows a path of the host inside a sandbox.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// Storage says where the workspace lives.
type Storage string

// A persistent workspace, the default, is a volume. An ephemeral one is part of the container.
const (
	StoragePersistent Storage = "persistent"
	StorageEphemeral  Storage = "ephemeral"
)

// Recover says whether a sandbox that ended unasked comes back by itself.
type Recover string

// Recovery modes. Auto is the default.
const (
	RecoverAuto   Recover = "auto"
	RecoverManual Recover = "manual"
)

// Pull says when the image is pulled.
type Pull string

// Pull policies. Missing is the default.
const (
	PullMissing Pull = "missing"
	PullAlways  Pull = "always"
	PullNever   Pull = "never"
)

// OnExpiry says what happens when a sandbox's time is up.
type OnExpiry string

// Expiry actions. Stop is the default.
const (
	ExpiryStop   OnExpiry = "stop"
	ExpiryDelete OnExpiry = "delete"
)
