package diagnose

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const rebuildCost = "The workspace is kept; files outside it and running processes are not."

// next is the command to run and what it is for. It must work from the state that the
// sandbox is in now, which may be far from that of the incident.
func (r *Record) next(in *incident, ranked []suspect) (command, advice string) {
	box := r.Sandbox
	switch box.State {
	case proto.StateDeleted, proto.StateDeleting:
		if in.cause == proto.CauseStartFailed && isGone(in.change.To) {
			return r.bulkhead("events"), "The create was undone, so the name is free. Mend what the evidence names, and create it again."
		}
		return r.bulkhead("history"), "The sandbox is gone, but its calls are kept, and `bulkhead replay` runs them again in a fresh one."
	case proto.StateUnknown:
		return "bulkhead doctor", "This checks the engine. Once that answers, the sandbox is seen to without your help."
	case proto.StatePending, proto.StateStopping:
		return r.bulkhead("status"), "The sandbox is changing state. This shows how far it has come."
	case proto.StateRunning:
		return r.nextWhileRunning(in, ranked)
	default:
	}
	command, _, _ = strings.Cut(cmp.Or(box.Hint, r.bulkhead("start")), " # ") // the advice takes the comment's place
	switch {
	case strings.HasPrefix(command, r.bulkhead("rebuild")):
		return command, "This makes a new container, with its image's files and what is left of the workspace."
	case in.cause == proto.CauseExpired:
		return command, "A start begins its time afresh, and `bulkhead extend` gives it more."
	case in.cause == proto.CauseDiskFull:
		return command, "This brings the sandbox back with its workspace. Then remove files, or it is halted again as they grow."
	case in.cause == proto.CauseStartFailed:
		return command, "Mend what the evidence names first, or it fails again."
	case command == r.bulkhead("start"):
		return command, "This brings the sandbox back with its workspace."
	}
	return command, ""
}

func (r *Record) nextWhileRunning(in *incident, ranked []suspect) (command, advice string) {
	limits := r.Sandbox.Resources.Limits
	if in.cause == proto.CauseDegraded {
		return r.nextInTrouble(in, ranked)
	}
	if r.rebuiltSince(in.at) || in.damage != nil && r.lastRefresh(r.Now).After(in.at) {
		return r.bulkhead("status"), "The sandbox has been rebuilt since."
	}
	if id, ok := r.stillHolds(in, ranked); ok {
		return r.bulkhead("kill", id), "This ends the first suspect and all that it started. It works even when nothing can be spawned."
	}
	switch {
	case len(ranked) > 0 && ranked[0].tmpfs != "" && r.pressureBefore(r.Now, proto.LimitMemory) != nil:
		return r.listFiles(ranked[0].tmpfs), "This lists the files that still hold the memory, and `bulkhead file rm` frees it."
	case in.cause == proto.CauseOOM && limits.Memory > 0:
		return r.bulkhead("rebuild", "--memory", fmt.Sprintf("%dm", 2*limits.Memory>>20), "--yes"), "If the work needs that much, this doubles the limit. " + rebuildCost
	case in.cause == proto.CausePIDLimit && limits.PIDs > 0:
		return r.bulkhead("rebuild", "--pids", count(2*limits.PIDs), "--yes"), "If the work needs that many, this doubles the limit. " + rebuildCost
	case in.cause == proto.CauseOOM, in.cause == proto.CausePIDLimit:
		return r.showProcesses()
	case in.cause == proto.CauseDiskFull:
		return r.freeDisk(in, ranked)
	case in.cause == proto.CauseSystemDamage:
		return r.bulkhead("rebuild", "--yes"), "This gives the sandbox its image's files again. " + rebuildCost
	case in.cause == proto.CauseAgentCrashed, in.cause == proto.CauseUnknown:
		return r.searchLogs("-s", stamp(in.at.Add(-10*time.Second)), "-e", stamp(in.at.Add(slack))),
			"The sandbox is back, with its workspace. This shows its last moments."
	case len(in.victims) > 0:
		return r.bulkhead("history", "--since", stamp(in.victims[0].start)), "The sandbox is back, with its workspace. This lists the calls that may have to be made again."
	}
	return r.bulkhead("events", "--since", stamp(in.at)), "The sandbox is back, with its workspace. This shows how."
}

func isGone(state proto.State) bool {
	return state == proto.StateDeleting || state == proto.StateDeleted
}

func (r *Record) showProcesses() (command, advice string) {
	return r.bulkhead("ps"), "This shows what runs now, and what each process uses."
}

// freeDisk looks where the first suspect wrote, while that is on the disk that is still short.
func (r *Record) freeDisk(in *incident, ranked []suspect) (command, advice string) {
	dir := cmp.Or(in.path(), proto.Workspace)
	if raised := r.pressureBefore(r.Now, proto.LimitDisk); raised != nil {
		disk := cmp.Or(raised.Pressure.Path, "/")
		if disk != "/" {
			dir = disk
		}
		if len(ranked) > 0 && covers(disk, outputDir(ranked[0].steps())) {
			dir = outputDir(ranked[0].steps())
		}
	}
	return r.listFiles(dir), "This lists the likeliest place, with sizes, and `bulkhead file rm` frees space. Both work on a full disk."
}

func (r *Record) searchLogs(args ...string) string {
	return "bulkhead log search " + human.Quote(append([]string{r.Sandbox.Name}, args...)...)
}

func (r *Record) listFiles(dir string) string {
	return human.Quote("bulkhead", "file", "ls", r.Sandbox.Name, dir)
}

// stillHolds names the first suspect if its processes still keep the sandbox at its limit.
func (r *Record) stillHolds(in *incident, ranked []suspect) (id string, ok bool) {
	if len(ranked) == 0 || ranked[0].amount == 0 || in.limit == "" || in.at.Before(r.lifeStart(r.Now)) {
		return "", false
	}
	first := ranked[0]
	if first.running {
		return first.id, true
	}
	raised := r.pressureBefore(r.Now, in.limit)
	leftRunning := raised != nil && in.limit != proto.LimitDisk && first.result.Outcome != proto.OutcomeOOMKilled && holds(raised.Pressure, first.id)
	return first.id, leftRunning
}

// bulkhead writes a command about the sandbox. A deleted one's name may be taken again, and its id never is.
func (r *Record) bulkhead(verb string, args ...string) string {
	name := r.Sandbox.Name
	if r.Sandbox.State == proto.StateDeleted {
		name = r.Sandbox.ID
	}
	return human.Quote(append([]string{"bulkhead", verb, name}, args...)...)
}
