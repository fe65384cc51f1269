package proto

import "time"

// Resources are a sandbox's figures at one moment. A figure that cannot be read
// is null, and Unavailable says why.
type Resources struct {
	Time   time.Time  `json:"time"`
	Memory *MemoryUse `json:"memory"`
	PIDs   *PIDUse    `json:"pids"`
	CPU    *CPUUse    `json:"cpu"`
	Disks  []DiskUse  `json:"disks,omitempty"`
	Stalls *Stalls    `json:"stalls,omitempty"`
	// Network counts bytes in and out since the container started.
	Network     int64    `json:"network_bytes,omitempty"`
	Unavailable []string `json:"unavailable,omitempty"`
}

// MemoryUse is the sandbox's memory. A limit of zero means none.
type MemoryUse struct {
	// Used leaves out the file cache that the kernel can take back.
	Used     int64 `json:"used_bytes"`
	Limit    int64 `json:"limit_bytes"`
	OOMKills int64 `json:"oom_kills"`
}

// PIDUse counts processes and threads. A limit of zero means none.
type PIDUse struct {
	Count        int64 `json:"count"`
	Limit        int64 `json:"limit"`
	RefusedForks int64 `json:"refused_forks"`
}

// CPUUse is the processor time used and withheld since the container started.
type CPUUse struct {
	Used      Millis `json:"used_ms"`
	Throttled Millis `json:"throttled_ms"`
	// Percent is recent use, where 100 is one core.
	Percent float64 `json:"percent"`
	// Limit is in cores. Zero means none.
	Limit float64 `json:"limit"`
}

// DiskUse describes the file system that holds Path.
type DiskUse struct {
	Path       string `json:"path"`
	Tmpfs      bool   `json:"tmpfs,omitempty"`
	Used       int64  `json:"used_bytes"`
	Limit      int64  `json:"limit_bytes"`
	Inodes     int64  `json:"inodes"`
	InodeLimit int64  `json:"inode_limit"`
}

// Stalls is the kernel's pressure stall information: the percentage of the last
// ten seconds in which some process waited for each resource.
type Stalls struct {
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
	IO     float64 `json:"io"`
}

// A Pressure is a resource that is near its limit or at it.
type Pressure struct {
	Resource Limit `json:"resource"`
	// Path names the file system, for a disk.
	Path    string  `json:"path,omitempty"`
	Percent float64 `json:"percent"`
	Message string  `json:"message"`
	// Host and Unsure are as in [Hit], for a limit.hit event.
	Host   bool `json:"host,omitempty"`
	Unsure bool `json:"unsure,omitempty"`
	// Top lists the processes that use most of it.
	Top []Process `json:"top,omitempty"`
	// Holders lists the commands that use most of it, counting all their processes, the heaviest first.
	Holders []Holder `json:"holders,omitempty"`
}

// A Holder is a command's share of a resource.
type Holder struct {
	CommandID string `json:"command_id"`
	Command   string `json:"command"`
	// Amount is bytes of memory, processes and threads, or bytes written.
	Amount int64 `json:"amount"`
}

// A Process is one process in a sandbox.
type Process struct {
	PID  int `json:"pid"`
	PPID int `json:"ppid"`
	UID  int `json:"uid"`
	// State is the kernel's letter, such as R, S or Z.
	State   string `json:"state"`
	Args    string `json:"args"`
	Threads int    `json:"threads"`
	Memory  int64  `json:"memory_bytes"`
	CPU     Millis `json:"cpu_ms"`
	Written int64  `json:"written_bytes"`
	// CommandID and Command name the command that it descends from.
	CommandID string `json:"command_id,omitempty"`
	Command   string `json:"command,omitempty"`
}

// AgentHealth is an agent's answer to a probe. Making it starts no process.
type AgentHealth struct {
	// Health is healthy or degraded.
	Health  Health `json:"health"`
	Version string `json:"version"`
	// Boot is new each time the agent starts, and a later one sorts after an earlier one.
	Boot      string    `json:"boot"`
	StartedAt time.Time `json:"started_at"`
	// Main is the main command, if there is one. Its result has no output.
	Main     *Command   `json:"main,omitempty"`
	Pressure []Pressure `json:"pressure,omitempty"`
	// Running counts commands that run, or whose descendants do, other than the
	// main command and idle shells.
	Running int `json:"running"`
	// Written counts bytes written by the sandbox. It only grows within a boot.
	Written   int64     `json:"written_bytes"`
	Resources Resources `json:"resources"`
	// DroppedLogs counts log records that could not be written.
	DroppedLogs int64 `json:"dropped_logs"`
	// GroupOOM is true where an OOM kill takes the whole container, agent included.
	GroupOOM bool `json:"group_oom,omitempty"`
}
