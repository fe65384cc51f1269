// Package fault decides who is to blame for a command's result. The agent and the
// supervisor share it, so that the results of an agent that sets no fault get the same.
package fault

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// OfResult reads the outcome and the limits that were hit, and never the output or the exit code.
// A lost command is the infrastructure's, unless the caller knows better from [OfReason].
func OfResult(r *proto.Result) proto.Fault {
	var refusal proto.Code
	if r.Error != nil {
		refusal = r.Error.Code
	}
	switch {
	case r.Outcome == proto.OutcomeLost, refusal == proto.CodeInternal,
		slices.ContainsFunc(r.Hits, func(hit proto.Hit) bool { return hit.Host }):
		return proto.FaultInfrastructure
	case r.Outcome == proto.OutcomeTimedOut, r.Outcome == proto.OutcomeOOMKilled, len(r.LimitsHit) > 0,
		refusal == proto.CodePIDLimit, refusal == proto.CodeOutOfMemory, refusal == proto.CodeOutOfDescriptors, refusal == proto.CodeDiskFull:
		return proto.FaultWorkload
	}
	return proto.FaultNone
}

// OfReason is the fault of a command that was running when its sandbox ended for the given reason.
func OfReason(reason proto.ReasonCode) proto.Fault {
	switch reason {
	case proto.ReasonStoppedByUser, proto.ReasonPausedByUser, proto.ReasonDeletedByUser, proto.ReasonRebuilding:
		return proto.FaultNone
	case proto.ReasonOOM, proto.ReasonDiskPressure:
		return proto.FaultWorkload
	default:
		return proto.FaultInfrastructure
	}
}
