package proto

import "time"

// A Cause is why a sandbox or a call in it failed.
type Cause string

// Causes.
const (
	CauseStoppedByUser    Cause = "stopped_by_user"
	CauseExpired          Cause = "expired"
	CauseOOM              Cause = "oom"
	CausePIDLimit         Cause = "pid_limit"
	CauseDiskFull         Cause = "disk_full"
	CauseKilledExternally Cause = "killed_externally"
	CauseHostReboot       Cause = "host_reboot"
	CauseEngineRestart    Cause = "engine_restart"
	CauseAgentCrashed     Cause = "agent_crashed"
	CausePaused           Cause = "paused"
	CauseStartFailed      Cause = "start_failed"
	CausePreempted        Cause = "preempted"
	CauseSystemDamage     Cause = "system_damage"
	// CauseTimedOut is a command that its own timeout ended.
	CauseTimedOut Cause = "timed_out"
	// CauseCPUStarved is a sandbox so throttled by its CPU limit that its agent could not answer.
	CauseCPUStarved Cause = "cpu_starved"
	// CauseHostOOM is a kill for lack of memory on the host, with the sandbox under its own limit.
	CauseHostOOM       Cause = "host_oom"
	CauseNetworkDenied Cause = "network_denied"
	// CauseSupervisorAway is a command that failed while its network was cut, because no supervisor ran.
	CauseSupervisorAway Cause = "supervisor_away"
	// CauseDegraded is trouble that lasts and has caused no incident yet: pressure, a
	// failed main command or health check, or an agent that does not answer.
	CauseDegraded Cause = "degraded"
	CauseUnknown  Cause = "unknown"
)

// A Diagnosis explains a sandbox's incidents.
type Diagnosis struct {
	Sandbox string `json:"sandbox"`
	State   State  `json:"state"`
	// Summary says how the sandbox is now.
	Summary string `json:"summary"`
	// Fault and Cause are those of the sandbox's status.
	Fault Fault `json:"fault,omitempty"`
	Cause Cause `json:"cause,omitempty"`
	// Findings are newest first, but a stop, pause or delete that is nobody's fault comes after what went wrong,
	// and for a deleted sandbox the finding that decided its fault is first. A sandbox with no incident has none.
	Findings []Finding `json:"findings"`
	// Samples are from around the first finding.
	Samples []Sample `json:"samples,omitempty"`
	// Warnings say where the record itself is incomplete.
	Warnings []string `json:"warnings,omitempty"`
}

// A Finding is one incident.
type Finding struct {
	Cause   Cause     `json:"cause"`
	Fault   Fault     `json:"fault,omitempty"`
	At      time.Time `json:"at"`
	Summary string    `json:"summary"`
	// Evidence is fact.
	Evidence []string `json:"evidence"`
	// Suspects are inference, the likeliest first.
	Suspects []Suspect `json:"suspects"`
	// Next is a command to run, which works from the sandbox's present state.
	Next string `json:"next"`
	// Step is Next as data.
	Step *Step `json:"step,omitempty"`
	// Advice says what Next does, and what else may help.
	Advice string `json:"advice,omitempty"`
}

// A Suspect is a command that may have caused an incident.
type Suspect struct {
	// ID is the command's, or the request's for an upload.
	ID      string `json:"id"`
	Command string `json:"command"`
	Why     string `json:"why"`
}

// A DiagnoseQuery narrows a diagnosis.
type DiagnoseQuery struct {
	// At asks what explains a failure at this time. A whole minute or second stands for all of it.
	At time.Time `query:"at"`
}

// A Sample is a sandbox's use at one moment. A limit of zero means none.
type Sample struct {
	Time        time.Time `json:"time"`
	Sandbox     string    `json:"sandbox,omitempty"`
	Memory      int64     `json:"memory_bytes"`
	MemoryLimit int64     `json:"memory_limit_bytes"`
	PIDs        int64     `json:"pids"`
	PIDLimit    int64     `json:"pid_limit"`
	Disk        int64     `json:"disk_bytes"`
	DiskLimit   int64     `json:"disk_limit_bytes"`
	// CPUPercent is recent use, where 100 is one core.
	CPUPercent   float64 `json:"cpu_percent"`
	OOMKills     int64   `json:"oom_kills"`
	RefusedForks int64   `json:"refused_forks"`
}
