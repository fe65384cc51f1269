package driver

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An Observation is what exists of one sandbox. Its parts are shared, and must not be changed.
type Observation struct {
	// Primary is nil if no container has the sandbox's own name.
	Primary *Container
	// Backups are the parked containers, newest first.
	Backups []*Container
	// Volume is nil if there is no workspace volume. During a reset there are two, and it is the newest container's.
	Volume *Volume
	// Boot differs after the engine's host has rebooted. It is empty where there is no one host.
	Boot string
}

// Empty reports whether nothing exists.
func (o Observation) Empty() bool { return o.Primary == nil && len(o.Backups) == 0 && o.Volume == nil }

// Current returns the primary container, or else the newest backup, or else nil.
func (o Observation) Current() *Container {
	if o.Primary == nil && len(o.Backups) > 0 {
		return o.Backups[0]
	}
	return o.Primary
}

// A State is a container's state.
type State string

// States. A Created container has never run. A Pending one was started and does not run
// yet. A Stopping one is on its way to Exited, or is being removed: wait for the next change.
const (
	Created  State = "created"
	Pending  State = "pending"
	Running  State = "running"
	Paused   State = "paused"
	Stopping State = "stopping"
	Exited   State = "exited"
)

// A Container is one that has both our labels and our name.
type Container struct {
	Ref
	// Name is the engine's name for it.
	Name  string
	State State
	// Waiting says why it is Pending: starting, with a message for each stage, or pull_failed, unschedulable or start_failed.
	Waiting proto.Reason
	// StartedAt differs for each run.
	StartedAt time.Time
	// End is set when it has Exited.
	End *End
	// ParkedAt is set on a backup.
	ParkedAt time.Time
	// Settings include the environment's values.
	Settings Settings
	// Limits are those that the engine applies now. They differ from the settings' after a change from outside.
	// They are zero while the engine does not say.
	Limits proto.Limits
	// ImageEntrypoint and ImageCmd are what the image would have run in the agent's place, and
	// ImageHealthCommand is its HEALTHCHECK as shell text. They are empty where the engine does not say.
	ImageEntrypoint, ImageCmd []string
	ImageHealthCommand        string
	// ImageID is the engine's id of its image, which Create takes as a name. ImageDigest is
	// the name by which a registry serves exactly that image. Each is empty where the engine does not say.
	ImageID, ImageDigest string
	// WorkDir is where its commands start. It is empty where the engine does not say.
	WorkDir string
	// DiskEnforcement says how its disk limit is enforced, if it has one. A soft limit is the caller's to enforce.
	DiskEnforcement proto.DiskEnforcement
	IP              string
	// NetworkOwner is set if it has lost the network that it shared with another container.
	NetworkOwner OwnerChange
	// Warnings name the settings that the engine took and does not apply.
	Warnings []string
	// Token is what its agent asks of callers, if anything.
	Token string
	// Cgroup is its path below a cgroup mount, if it runs and this host can see it.
	Cgroup string
	// GuestKernel is true if that cgroup also holds a kernel, so that its memory, PIDs and their limits are not the sandbox's.
	GuestKernel bool
	// PID is its first process on this host. It is valid only if Cgroup is set.
	PID int
}

// HealthCommand returns the shell text that must succeed for the sandbox to be healthy, if there is any.
func (c *Container) HealthCommand() string {
	if spec := c.Settings.Spec; spec.HealthCommand != "" || !spec.ImageCommand {
		return spec.HealthCommand
	}
	return c.ImageHealthCommand
}

// NotRun returns the command that the image would have run, unless the sandbox runs it too.
func (c *Container) NotRun() []string {
	if c.Settings.Spec.ImageCommand {
		return nil
	}
	return slices.Concat(c.ImageEntrypoint, c.ImageCmd)
}

// An End is the evidence of how a container's last run ended. Several facts can hold at
// once; the earlier a field is listed, the more it counts.
type End struct {
	// At is the time of the engine's return, if the engine or its host was lost.
	At time.Time
	// ExitCode is the agent's, or -1 if it is not known.
	ExitCode int
	// HostRebooted is true if the run began before the host last booted.
	HostRebooted bool
	// EngineRestarted is true if the run ended with the engine.
	EngineRestarted bool
	// Preempted is true if a cluster deleted or evicted it.
	Preempted bool
	// Stopped is true if the engine was asked, by anyone, to stop it gracefully, and says so.
	Stopped bool
	// Unasked is true if the engine saw the end, and had sent no signal just before it.
	Unasked bool
	// KillableInside is true if a process in the container can kill its PID 1, which Linux forbids and gVisor allows.
	KillableInside bool
	// Signal is the last that the engine was asked to send it, just before the end.
	Signal int
	// OOM is true if the kernel killed for memory just before the end. An earlier kill does not count.
	OOM bool
	// OOMSource says who ran out of memory then.
	OOMSource OOMSource
	// Message is the engine's own account, if it has one.
	Message string
}

// An OOMSource says whose memory ran out.
type OOMSource int

// Sources. The host includes any cgroup above the sandbox's.
const (
	OOMOfUnknown OOMSource = iota
	OOMOfSandbox
	OOMOfHost
)

// A Volume holds a persistent workspace.
type Volume struct {
	Name string
	// Settings are those that it was first made with, less the environment and the commands.
	Settings Settings
}

// Gather groups containers and volumes by sandbox.
func Gather(containers []*Container, volumes []*Volume, boot string) map[string]Observation {
	all := map[string]Observation{}
	slices.SortFunc(containers, func(a, b *Container) int { return b.ParkedAt.Compare(a.ParkedAt) })
	for _, c := range containers {
		seen := all[c.Sandbox]
		if seen.Boot = boot; c.ParkedAt.IsZero() {
			seen.Primary = c
		} else {
			seen.Backups = append(seen.Backups, c)
		}
		all[c.Sandbox] = seen
	}
	for _, v := range volumes {
		seen := all[v.Settings.Spec.Name]
		if c := seen.Current(); seen.Volume == nil || c != nil && c.Settings.Generation == v.Settings.Generation {
			seen.Boot, seen.Volume = boot, v
		}
		all[v.Settings.Spec.Name] = seen
	}
	return all
}
