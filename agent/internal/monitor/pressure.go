package monitor

import (
	"fmt"
	"math"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// DefaultThreshold is the share of a limit, in percent, at which pressure is raised.
	DefaultThreshold = 90
	// hysteresis is how far below the threshold use must fall for pressure to clear.
	hysteresis = 10
)

// levels says how near each limited resource is to its limit.
func levels(r *proto.Resources) (all []proto.Pressure) {
	if m := r.Memory; m != nil && m.Limit > 0 {
		all = append(all, level(proto.LimitMemory, "", m.Used, m.Limit, "memory", human.Size(m.Limit)))
	}
	if p := r.PIDs; p != nil && p.Limit > 0 {
		all = append(all, level(proto.LimitPIDs, "", p.Count, p.Limit, "the PID count", fmt.Sprint(p.Limit)))
	}
	for _, d := range distinct(r.Disks) {
		bytes := level(proto.LimitDisk, d.Path, d.Used, d.Limit, d.Path, human.Size(d.Limit))
		inodes := level(proto.LimitDisk, d.Path, d.Inodes, d.InodeLimit, d.Path, fmt.Sprint(d.InodeLimit, " inodes"))
		if inodes.Percent > bytes.Percent {
			bytes = inodes
		}
		all = append(all, bytes)
	}
	return all
}

func level(resource proto.Limit, path string, used, limit int64, subject, limitText string) proto.Pressure {
	percent := 0.0
	if limit > 0 {
		percent = math.Floor(1000*float64(used)/float64(limit)) / 10
	}
	return proto.Pressure{
		Resource: resource, Path: path, Percent: percent,
		Message: fmt.Sprintf("%s is at %.0f%% of its limit of %s", subject, math.Floor(percent), limitText),
	}
}

// A change is something for the sandbox's timeline.
type change struct {
	event    proto.EventType
	pressure proto.Pressure
}

// assess returns the pressures that are raised now, given those that were before, and what has changed.
func assess(before, now []proto.Pressure, threshold float64) (raised []proto.Pressure, changes []change) {
	for _, p := range now {
		i := slices.IndexFunc(before, sameResource(p))
		switch {
		case i < 0 && p.Percent >= threshold:
			raised, changes = append(raised, p), append(changes, change{proto.EventPressureRaised, p})
		case i >= 0 && p.Percent >= max(threshold-hysteresis, threshold/2):
			p.Top, p.Holders = before[i].Top, before[i].Holders
			raised = append(raised, p)
		case i >= 0:
			changes = append(changes, change{proto.EventPressureCleared, p})
		}
	}
	for _, p := range before {
		if !slices.ContainsFunc(now, sameResource(p)) {
			p.Percent, p.Top, p.Holders, p.Message = 0, nil, nil, fmt.Sprintf("the limit on %s %s is gone", p.Resource, p.Path)
			changes = append(changes, change{proto.EventPressureCleared, p})
		}
	}
	return raised, changes
}

func sameResource(p proto.Pressure) func(proto.Pressure) bool {
	return func(other proto.Pressure) bool { return other.Resource == p.Resource && other.Path == p.Path }
}

func forksHit(refused, limit int64) Hit {
	where := "a PID limit"
	if limit > 0 {
		where = fmt.Sprintf("the sandbox's limit of %d PIDs", limit)
	}
	return Hit{Hit: proto.Hit{Resource: proto.LimitPIDs}, Message: "the kernel refused " + count(refused, "fork", "forks") + " at " + where}
}

func count(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
