package proto

import "time"

// A State is where a sandbox stands.
type State string

// States.
const (
	StatePending     State = "pending"
	StateRunning     State = "running"
	StatePaused      State = "paused"
	StateStopping    State = "stopping"
	StateStopped     State = "stopped"
	StateCrashed     State = "crashed"
	StateQuarantined State = "quarantined"
	StateFailed      State = "failed"
	StateMissing     State = "missing"
	StateUnknown     State = "unknown"
	StateDeleting    State = "deleting"
	StateDeleted     State = "deleted"
)

// Health is the condition of a running sandbox.
type Health string

// Health values.
const (
	Healthy      Health = "healthy"
	Degraded     Health = "degraded"
	Unresponsive Health = "unresponsive"
)

// A ReasonCode says why a sandbox is in its state, or has its health.
type ReasonCode string

// Reasons for a state.
const (
	ReasonQueued            ReasonCode = "queued"
	ReasonPulling           ReasonCode = "pulling"
	ReasonPullFailed        ReasonCode = "pull_failed"
	ReasonUnschedulable     ReasonCode = "unschedulable"
	ReasonStarting          ReasonCode = "starting"
	ReasonRebuilding        ReasonCode = "rebuilding"
	ReasonStartFailed       ReasonCode = "start_failed"
	ReasonStoppedByUser     ReasonCode = "stopped_by_user"
	ReasonPausedByUser      ReasonCode = "paused_by_user"
	ReasonDeletedByUser     ReasonCode = "deleted_by_user"
	ReasonExpired           ReasonCode = "expired"
	ReasonPausedExternally  ReasonCode = "paused_externally"
	ReasonStoppedExternally ReasonCode = "stopped_externally"
	ReasonKilledExternally  ReasonCode = "killed_externally"
	ReasonRemovedExternally ReasonCode = "removed_externally"
	ReasonOOM               ReasonCode = "oom"
	ReasonHostOOM           ReasonCode = "host_oom"
	ReasonAgentCrashed      ReasonCode = "agent_crashed"
	ReasonAgentUnresponsive ReasonCode = "agent_unresponsive"
	ReasonHostReboot        ReasonCode = "host_reboot"
	ReasonEngineRestart     ReasonCode = "engine_restart"
	ReasonEngineUnreachable ReasonCode = "engine_unreachable"
	ReasonPreempted         ReasonCode = "preempted"
	ReasonCrashLoop         ReasonCode = "crash_loop"
	ReasonAdopted           ReasonCode = "adopted"
	ReasonUnknown           ReasonCode = "unknown"
)

// Reasons for degraded health. Disk pressure can also be why a sandbox was stopped or paused.
const (
	ReasonMemoryPressure ReasonCode = "memory_pressure"
	ReasonPIDPressure    ReasonCode = "pid_pressure"
	ReasonDiskPressure   ReasonCode = "disk_pressure"
	ReasonCPUStarved     ReasonCode = "cpu_starved"
	ReasonCheckFailed    ReasonCode = "health_check_failed"
	ReasonMainFailed     ReasonCode = "main_failed"
	ReasonNetworkLost    ReasonCode = "network_lost"
)

// A Reason is a stable code and a sentence for people.
type Reason struct {
	Code    ReasonCode `json:"code"`
	Message string     `json:"message"`
}

// A Recovery is the step that brought a sandbox back.
type Recovery string

// Recovery steps. Recreated is for engines that keep no container after its end.
const (
	RecoveryAdopted        Recovery = "adopted"
	RecoveryUnpaused       Recovery = "unpaused"
	RecoveryStarted        Recovery = "started"
	RecoveryRestoredBackup Recovery = "restored-backup"
	RecoveryRecreated      Recovery = "recreated"
)

// A Sandbox is a sandbox's status. Reading it changes nothing.
type Sandbox struct {
	Name string `json:"name"`
	// ID is never reused, though a name may be. A route takes it in place of the name.
	ID string `json:"id"`
	// RunID covers the sandbox's life, in its history, logs and events.
	RunID string `json:"run_id"`
	State State  `json:"state"`
	// StateReason also says why a running sandbox is not healthy.
	StateReason *Reason `json:"state_reason,omitempty"`
	Health      Health  `json:"health,omitempty"`
	// Fault is the worst of its whole life so far, and Cause says why, unless the fault is none.
	Fault Fault `json:"fault,omitempty"`
	Cause Cause `json:"cause,omitempty"`
	// Hint is a command that works from this state.
	Hint string `json:"hint,omitempty"`
	// Step is the hint as data.
	Step         *Step    `json:"step,omitempty"`
	RecoveredVia Recovery `json:"recovered_via,omitempty"`
	Restarts     int      `json:"restarts"`
	// Container is the engine's name for it.
	Container string           `json:"container,omitempty"`
	Main      *Command         `json:"main,omitempty"`
	Image     string           `json:"image"`
	Storage   Storage          `json:"storage"`
	Resources SandboxResources `json:"resources"`
	Endpoints Endpoints        `json:"endpoints"`
	// Network is set while a sandbox with network rules runs.
	Network *Network `json:"network,omitempty"`
	// Spec has the defaults filled in and the environment's values masked.
	Spec Spec `json:"spec"`
	// Origin is set if it was made from a snapshot, or reset to one.
	Origin *Origin `json:"origin,omitempty"`
	// WorkDir is where its commands start, if the engine says.
	WorkDir string `json:"workdir,omitempty"`
	// Pool is set if it was made for a pool. CreatedAt is then when it was taken.
	Pool *Membership `json:"pool,omitempty"`
	// ImageEntrypoint is the entrypoint that the agent took the place of.
	ImageEntrypoint []string `json:"image_entrypoint,omitempty"`
	// NotRun is the image's ENTRYPOINT and CMD, if the sandbox was made without ImageCommand and the engine tells them.
	NotRun       []string  `json:"not_run,omitempty"`
	AgentVersion string    `json:"agent_version,omitempty"`
	Warnings     []string  `json:"warnings,omitempty"`
	CreatedAt    time.Time `json:"created_at"`
	// ChangedAt is when it entered its state.
	ChangedAt time.Time `json:"changed_at"`
	// ExpiresAt is when the first of its TTL and timeouts runs out.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Masked stands for an environment value that is not shown.
const Masked = "***"

// SandboxResources are a sandbox's limits and its latest use.
type SandboxResources struct {
	Limits
	// DiskEnforcement says how the disk limit is enforced, if there is one.
	DiskEnforcement DiskEnforcement `json:"disk_enforcement,omitempty"`
	// DiskUsed is the latest measure against a soft limit.
	DiskUsed int64 `json:"disk_used_bytes,omitempty"`
	// Use is from the latest probe.
	Use *Resources `json:"use,omitempty"`
}

// A DiskEnforcement is a way to hold a sandbox to its disk limit.
type DiskEnforcement string

// A quota makes writes fail. Past a soft limit, the commands still writing are canceled. Past a limit by
// eviction, a cluster replaces the sandbox's pod; the workspace is held only if its storage enforces sizes.
const (
	DiskQuota    DiskEnforcement = "quota"
	DiskSoft     DiskEnforcement = "soft"
	DiskEviction DiskEnforcement = "eviction"
)

// Endpoints say where a sandbox is reached.
type Endpoints struct {
	// API is the path, on the supervisor, of the sandbox's routes.
	API string `json:"api"`
	// IP is its address on its network, if it has one.
	IP string `json:"ip,omitempty"`
}

// A SandboxQuery filters the list of sandboxes.
type SandboxQuery struct {
	// All includes deleted sandboxes whose records are still kept.
	All bool `query:"all"`
	// Labels are KEY or KEY=VALUE, and all must match.
	Labels []string `query:"label"`
}

// A RebuildRequest replaces a sandbox's container and keeps its workspace. A zero
// field keeps its setting.
type RebuildRequest struct {
	Image  string `json:"image,omitempty"`
	Limits Limits `json:"limits,omitzero"`
	// Force goes on, with an empty workspace, when the old one cannot be had.
	Force bool `json:"force,omitempty"`
	// Keep has the absolute paths of more directories that this rebuild carries over.
	Keep []string `json:"keep,omitempty"`
}

// An UpdateRequest changes a sandbox in place. A zero limit keeps its setting.
type UpdateRequest struct {
	Limits Limits `json:"limits,omitzero"`
	// Labels are added to the sandbox's, after those with the keys in RemoveLabels have been removed.
	Labels       map[string]string `json:"labels,omitempty"`
	RemoveLabels []string          `json:"remove_labels,omitempty"`
}

// An ExtendRequest moves a sandbox's TTL and idle deadlines later.
type ExtendRequest struct {
	By Millis `json:"by_ms"`
}

// A CommitRequest makes an image of a sandbox's files outside its volumes.
type CommitRequest struct {
	Image string `json:"image"`
}

// An Image is what a commit made.
type Image struct {
	ID  string `json:"id"`
	Ref string `json:"image"`
	// Warnings name what the image lacks of the sandbox's files.
	Warnings []string `json:"warnings,omitempty"`
}
