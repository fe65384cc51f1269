package plan

import (
	"cmp"
	"math"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// reliefTime is how long a starved agent gets more CPU, in which it ends the commands that are killed or overdue.
	reliefTime = time.Second
	// reliefGap is the least time between two reliefs that no call waits for, which bounds what a sandbox gains by starving its agent.
	reliefGap = 3 * time.Second
	// liftMark is how far below a whole number of CPUs a raised limit is. That tells it from one that a person
	// set, even if the record of the lift was lost to a full disk and a crash.
	liftMark = 0.007
)

// A CPULift raises the CPU limit of a throttled container for a moment, in two cases. One is a stop
// or removal: a process needs CPU time to exit, and the engine gives up waiting for that. The other
// is relief for an agent that is too starved to answer, or to end a command in time.
type CPULift struct {
	Container string       `json:"container"`
	Phase     CPULiftPhase `json:"phase"`
	// ReliefUntil is when a relief ends. It is zero for a container that is being ended.
	ReliefUntil time.Time `json:"relief_until,omitzero"`
}

// A CPULiftPhase says how far a [CPULift] has come.
type CPULiftPhase string

// The limit is put back in either phase, because a crash may have come between the change and its record.
const (
	LiftPlanned CPULiftPhase = "planned"
	LiftRaised  CPULiftPhase = "raised"
)

func (r *Record) canLiftCPU(c *driver.Container) bool {
	return live(c) && r.Spec.Limits.CPUs < r.policy.HostCPUs-liftMark
}

func isLifted(cpus float64) bool { return math.Abs(math.Ceil(cpus)-liftMark-cpus) < liftMark/10 }

// liftCPUToEnd is called when a request that ends the current container begins.
func (r *Record) liftCPUToEnd(f Facts) {
	if c := f.Current(); f.Throttled && r.canLiftCPU(c) {
		r.CPULift = &CPULift{Container: c.ID, Phase: LiftPlanned}
	}
}

// noticeStarvation plans or extends a relief if one is due, and drops a lift whose container is gone.
func (r *Record) noticeStarvation(f Facts) {
	c, lift := f.Current(), r.CPULift
	due := f.Urgent && f.Throttled || f.StarvedAt.After(r.liftEndedAt.Add(reliefGap))
	switch {
	case lift != nil && f.find(lift.Container) == nil:
		r.CPULift = nil
	case lift == nil && due && r.Goal == Running && r.Rebuild == nil && r.canLiftCPU(c):
		r.CPULift = &CPULift{Container: c.ID, Phase: LiftPlanned, ReliefUntil: f.Now.Add(reliefTime)}
	case lift != nil && f.Urgent && Passed(lift.ReliefUntil, f.Now):
		r.CPULift = &CPULift{Container: lift.Container, Phase: lift.Phase, ReliefUntil: f.Now.Add(reliefTime)}
	}
}

// withCPULift returns the step of the lift that must come before step, or else step.
func (r *Record) withCPULift(step Step, f Facts) Step {
	lift := r.CPULift
	if lift == nil {
		return step
	}
	c, settings := f.find(lift.Container), r.settings(r.Spec)
	ending := (step.Action == Stop || step.Action == Remove) && step.Container == c
	relieving := live(c) && f.Now.Before(lift.ReliefUntil)
	switch {
	case (ending || relieving) && live(c) && lift.Phase == LiftPlanned:
		cpus := r.policy.HostCPUs
		if !ending && !f.Urgent {
			cpus = min(2*math.Ceil(r.Spec.Limits.CPUs), cpus)
		}
		settings.Spec.Limits.CPUs = cpus - liftMark
		return Step{Action: RaiseCPU, Container: c, Settings: settings}
	case relieving && step.Action == Wait:
		step.At = Earliest(step.At, lift.ReliefUntil)
		return step
	case ending || relieving || is(c, driver.Stopping) || live(c) && r.Rebuild != nil && lift.ReliefUntil.IsZero():
		return step
	}
	return Step{Action: RestoreCPU, Container: c, Settings: settings}
}

// cpuLiftFailed gives up a step of the lift. If the limit could not be raised the container may end
// all the same, and one that was not put back shows in the status.
func (r *Record) cpuLiftFailed(step Step, now time.Time) {
	if step.Action == RestoreCPU {
		r.Spec.Limits.CPUs = cmp.Or(step.Container.Limits.CPUs, r.Spec.Limits.CPUs)
	}
	r.advanceCPULift(step, now)
}

// advanceCPULift follows a step of the lift.
func (r *Record) advanceCPULift(step Step, now time.Time) {
	if step.Action == RestoreCPU {
		r.CPULift, r.liftEndedAt = nil, now
		return
	}
	raised := CPULift{Container: step.Container.ID, Phase: LiftRaised}
	if !r.CPULift.ReliefUntil.IsZero() {
		raised.ReliefUntil = now.Add(reliefTime)
	}
	r.CPULift = &raised
}
