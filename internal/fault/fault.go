// Package fault decides who is to blame for a command's result. The agent and the
// supervisor share it, so that the results of an agent that sets no fault get the same.
package fault

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// OfResult reads the outcome and the limits that were hit, and never the output or the exit code.
// A command that ended with its sandbox is the infrastructure's, until [AddReason] tells why that ended.
func OfResult(r *proto.Result) proto.Fault {
	if EndedWithSandbox(r) {
		return proto.FaultInfrastructure
	}
	return ofCommand(r)
}

// EndedWithSandbox reports whether the sandbox died or stopped under the command.
func EndedWithSandbox(r *proto.Result) bool {
	return r.Outcome == proto.OutcomeLost || r.SandboxStopped
}

// AddReason corrects the fault of a command that ended with its sandbox, given the reason for the sandbox's end.
func AddReason(r *proto.Result, reason proto.ReasonCode) {
	if !EndedWithSandbox(r) {
		return
	}
	switch reason {
	case proto.ReasonStoppedByUser, proto.ReasonPausedByUser, proto.ReasonDeletedByUser, proto.ReasonRebuilding:
	case proto.ReasonOOM:
		AddHit(r, proto.Hit{Resource: proto.LimitMemory})
	case proto.ReasonHostOOM:
		AddHit(r, proto.Hit{Resource: proto.LimitMemory, Host: true})
	case proto.ReasonDiskPressure:
		AddHit(r, proto.Hit{Resource: proto.LimitDisk})
	default:
		r.Fault = proto.FaultInfrastructure
		return
	}
	r.Fault = ofCommand(r)
}

// AddHit puts a hit into a result, unless it has one for that resource and culprit.
func AddHit(r *proto.Result, hit proto.Hit) {
	if !slices.ContainsFunc(r.Hits, func(h proto.Hit) bool { return h.Resource == hit.Resource && h.Host == hit.Host }) {
		r.Hits = append(r.Hits, hit)
	}
	// A kill by the host's OOM killer says nothing about the sandbox's limit.
	hostOOM := hit.Host && hit.Resource == proto.LimitMemory
	if !hostOOM && !slices.Contains(r.LimitsHit, hit.Resource) {
		r.LimitsHit = append(r.LimitsHit, hit.Resource)
	}
}

var shortages = []proto.Code{proto.CodePIDLimit, proto.CodeOutOfMemory, proto.CodeOutOfDescriptors, proto.CodeDiskFull}

func ofCommand(r *proto.Result) proto.Fault {
	var refusal proto.Code
	if r.Error != nil {
		refusal = r.Error.Code
	}
	switch {
	case refusal == proto.CodeInternal, r.NetworkFailure == proto.NetworkSupervisorAway, slices.ContainsFunc(r.Hits, func(hit proto.Hit) bool { return hit.Host }):
		return proto.FaultInfrastructure
	case r.Outcome == proto.OutcomeTimedOut, r.Outcome == proto.OutcomeOOMKilled, len(r.LimitsHit) > 0, r.NetworkFailure == proto.NetworkDenied, slices.Contains(shortages, refusal):
		return proto.FaultWorkload
	}
	return proto.FaultNone
}
