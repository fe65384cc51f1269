package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	sharedMemoryPath = "/dev/shm"
	// defaultShm is the size of /dev/shm on every engine, unless the spec gives one.
	defaultShm = 64 << 20

	keptByUpdate = "Processes, sessions and files stay"
)

// next is the least destructive step that helps. It must work from the state that the
// sandbox is in now, which may be far from that of the incident.
func (r *Record) next(in *incident, ranked []suspect) proto.Step {
	switch r.Sandbox.State {
	case proto.StateDeleted, proto.StateDeleting:
		if in.cause == proto.CauseStartFailed && isGone(in.change.To) {
			return r.step(proto.ActionEvents, "the create was undone, so the name is free. Mend what the evidence names, and create it again")
		}
		return r.step(proto.ActionHistory, "the sandbox is gone, but its calls are kept, and they can be replayed in a fresh one")
	case proto.StateUnknown:
		return proto.Step{Action: proto.ActionDoctor, Note: "this checks the engine. Once that answers, the sandbox is recovered without your help"}
	case proto.StatePending, proto.StateStopping:
		return r.step(proto.ActionStatus, "the sandbox is changing state. This shows how far it has come")
	case proto.StateRunning:
		return r.nextWhileRunning(in, ranked)
	default:
		return r.nextWhileDown(in, ranked)
	}
}

// nextWhileDown follows the status, which knows whether a start is enough.
func (r *Record) nextWhileDown(in *incident, ranked []suspect) proto.Step {
	if step := r.Sandbox.Step; step != nil && step.Action != proto.ActionStart {
		other := *step
		other.Note = cmp.Or(other.Note, "this makes a new container, with its image's files and what is left of the workspace")
		return other
	}
	start := r.step(proto.ActionStart, "")
	if update, ok := r.raiseLimit(in, ranked); ok && in.change != nil && !r.limitsChangedSince(in.at) {
		update.Then, update.Note = &start, "this raises the limit that took the sandbox down, and brings it back with its files"
		return update
	}
	switch in.cause {
	case proto.CauseExpired:
		start.Note = "a start begins its time afresh, and it can then be extended"
	case proto.CauseStartFailed:
		start.Note = "mend what the evidence names first, or it fails again"
	default:
		start.Note = "this brings the sandbox back with its workspace"
	}
	return start
}

func (r *Record) nextWhileRunning(in *incident, ranked []suspect) proto.Step {
	switch {
	case in.cause == proto.CauseDegraded:
		return r.nextWhileDegraded(in, ranked)
	case in.cause == proto.CauseNetworkDenied:
		return r.allowDenied(in)
	case r.succeededSince(in.at, proto.OpReset):
		return r.step(proto.ActionStatus, "the sandbox has been reset since")
	case r.succeededSince(in.at, proto.OpRebuild) || in.damage != nil && r.lastReset(r.Now).After(in.at):
		return r.step(proto.ActionStatus, "the sandbox has been rebuilt since")
	case in.limit != "" && r.limitsChangedSince(in.at) && r.limitAt(r.Now, in.limit) > r.limitAt(in.at, in.limit):
		return r.step(proto.ActionStatus, "the limit has been raised since")
	case in.limit != "" || in.cause == proto.CauseCPUStarved:
		return r.nextAfterLimit(in, ranked)
	case in.cause == proto.CauseSystemDamage:
		return r.rebuild("this gives the sandbox its image's files again")
	case in.cause == proto.CauseTimedOut:
		return r.historySince(in.victims[0].start, "the sandbox was not harmed. This lists the call; if it was only slow, make it again with a longer timeout")
	case in.change != nil && (in.cause == proto.CauseAgentCrashed || in.cause == proto.CauseUnknown):
		step := r.step(proto.ActionSearchLogs, "the sandbox is back, with its workspace. This shows its last log lines")
		step.Since, step.Until = in.at.Add(-10*time.Second), in.at.Add(slack)
		return step
	case len(in.victims) > 0:
		return r.historySince(in.victims[0].start, "the sandbox is running, with its workspace. This lists the calls that may have to be made again")
	}
	step := r.step(proto.ActionEvents, "the sandbox is back, with its workspace. This shows how")
	step.Since = in.at
	return step
}

func (r *Record) nextAfterLimit(in *incident, ranked []suspect) proto.Step {
	holder, holds := r.stillHolds(in, ranked)
	switch {
	case in.cause == proto.CauseHostOOM:
		return proto.Step{Action: proto.ActionTop, Note: "this shows what each sandbox uses. A higher limit would not help: give the host more memory, or run fewer sandboxes at once"}
	case in.host:
		return proto.Step{Action: proto.ActionDoctor, Note: "this checks the host's free disk. Free space there, and make the calls again"}
	case in.path == sharedMemoryPath:
		return r.growSharedMemory()
	case holds && (in.limit == proto.LimitDisk || r.updatedDuring(holder, in)):
		// It has already outgrown a higher limit, or goes on filling the disk.
		kill := r.step(proto.ActionKill, "this ends the first suspect and all that it started. It works even when nothing can be spawned")
		kill.ID = holder.id
		return kill
	case len(ranked) > 0 && ranked[0].tmpfs != "" && r.pressureBefore(r.Now, proto.LimitMemory) != nil:
		return r.listFiles(ranked[0].tmpfs, "this lists the files that still hold the memory")
	}
	if update, ok := r.raiseLimit(in, ranked); ok {
		if holds {
			update.Note += ". The first suspect still holds its share, which killing it would free"
		}
		return update
	}
	if in.limit == proto.LimitDisk {
		return r.freeDisk(in, ranked)
	}
	return r.showProcesses()
}

// raiseLimit returns an update of the limit that the incident ran into, if the sandbox has one that can change in place.
func (r *Record) raiseLimit(in *incident, ranked []suspect) (step proto.Step, ok bool) {
	now := r.Sandbox.Resources
	step = r.step(proto.ActionUpdate, "if the work needs that much, this doubles the limit in place. "+keptByUpdate)
	switch {
	case in.host:
	case in.cause == proto.CauseOOM:
		step.Limits.Memory = 2 * now.Memory
		if r.manyWorkers(in, ranked) && !r.Sandbox.Spec.CPUEnv {
			step.Note += ". Many workers shared the memory, and tools start one for each core of the host: " +
				"a sandbox made with --cpus and --cpu-env tells them its own limit"
		}
	case in.cause == proto.CausePIDLimit:
		step.Limits.PIDs = 2 * now.PIDs
	case in.cause == proto.CauseDiskFull && now.DiskEnforcement == proto.DiskSoft && in.path == "":
		step.Limits.Disk = max(2*now.Disk, now.DiskUsed+now.Disk)
	case in.cause == proto.CauseCPUStarved && now.CPUs > 0:
		// An engine refuses more cores than the host has. The host has this many, or nothing would have been throttled.
		step.Limits.CPUs = math.Floor(now.CPUs) + 1
		step.Note = "this raises the limit in place. " + keptByUpdate
	}
	return step, step.Limits != proto.Limits{}
}

// manyWorkers reports whether the first suspect's memory was spread over more processes than the sandbox has cores.
func (r *Record) manyWorkers(in *incident, ranked []suspect) bool {
	if len(ranked) == 0 || ranked[0].amount == 0 || ranked[0].tmpfs != "" {
		return false
	}
	first, cores := ranked[0], max(int(math.Ceil(r.Sandbox.Resources.CPUs)), 1)
	for _, hit := range in.hits {
		own := filter(hit.Top, func(p proto.Process) bool { return p.CommandID == first.id })
		if len(own) == 0 {
			continue
		}
		largest := slices.MaxFunc(own, func(a, b proto.Process) int { return cmp.Compare(a.Memory, b.Memory) }).Memory
		workers := len(filter(own, func(p proto.Process) bool { return p.Memory > largest/3 }))
		if workers == len(hit.Top) { // the report lists only the largest few
			workers = max(workers, int(first.amount/max(largest, 1)))
		}
		if workers > cores && largest < r.limitAt(in.at, proto.LimitMemory)*2/3 {
			return true
		}
	}
	return false
}

// growSharedMemory needs a rebuild, because no engine resizes /dev/shm in place.
func (r *Record) growSharedMemory() proto.Step {
	limits := r.Sandbox.Spec.Limits
	old := cmp.Or(limits.Shm, defaultShm)
	step := r.rebuild("this makes /dev/shm four times as large")
	if memory := r.Sandbox.Resources.Memory; memory > 0 && memory < 5*old {
		step = r.rebuild("this makes /dev/shm four times as large, and raises the memory limit that its files count against")
		step.Limits.Memory = memory + 4*old
	}
	step.Limits.Shm = 4 * old
	return step
}

func (r *Record) rebuild(purpose string) proto.Step {
	return hint.Rebuild(r.Sandbox.Spec, r.Sandbox.WorkDir, purpose)
}

func (r *Record) showProcesses() proto.Step {
	return r.step(proto.ActionProcesses, "this shows what runs now, and what each process uses")
}

// freeDisk lists where the first suspect wrote, if that is on the disk that is still short of space.
func (r *Record) freeDisk(in *incident, ranked []suspect) proto.Step {
	dir := cmp.Or(in.path, r.Sandbox.WorkDir, r.Sandbox.Spec.WorkspacePath())
	if raised := r.pressureBefore(r.Now, proto.LimitDisk); raised != nil {
		disk := cmp.Or(raised.Pressure.Path, "/")
		if disk != "/" {
			dir = disk
		}
		if len(ranked) > 0 && covers(disk, outputDir(ranked[0].simpleCommands())) {
			dir = outputDir(ranked[0].simpleCommands())
		}
	}
	return r.listFiles(dir, "this lists the likeliest place, with sizes")
}

func (r *Record) listFiles(dir, note string) proto.Step {
	step := r.step(proto.ActionListFiles, note)
	step.Path = dir
	return step
}

func (r *Record) historySince(t time.Time, note string) proto.Step {
	step := r.step(proto.ActionHistory, note)
	step.Since = t
	return step
}

// stillHolds returns the first suspect if its processes still keep the sandbox at its limit.
func (r *Record) stillHolds(in *incident, ranked []suspect) (*command, bool) {
	if len(ranked) == 0 || ranked[0].amount == 0 || in.limit == "" || in.at.Before(r.runStart(r.Now)) {
		return nil, false
	}
	first := ranked[0].command
	if first.running {
		return first, true
	}
	raised := r.pressureBefore(r.Now, in.limit)
	return first, raised != nil && in.limit != proto.LimitDisk && first.result.Outcome != proto.OutcomeOOMKilled && holds(raised.Pressure, first.id)
}

// updatedDuring reports whether the limits were changed between the start of c and the incident.
func (r *Record) updatedDuring(c *command, in *incident) bool {
	return !c.start.IsZero() && slices.ContainsFunc(r.Events, func(event proto.Event) bool {
		return succeeded(&event, proto.OpUpdate) && event.Time.After(c.start) && event.Time.Before(in.at)
	})
}

// step names a deleted sandbox by its id, because its name may be taken again.
func (r *Record) step(action proto.Action, note string) proto.Step {
	step := proto.Step{Action: action, Sandbox: r.Sandbox.Name, Note: note}
	if r.Sandbox.State == proto.StateDeleted {
		step.Sandbox = r.Sandbox.ID
	}
	return step
}
