package fault

import (
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestTheSandboxsReasonDecidesForACommandThatEndedWithIt(t *testing.T) {
	for reason, want := range map[proto.ReasonCode]struct {
		fault  proto.Fault
		limits []proto.Limit
	}{
		proto.ReasonDeletedByUser:    {proto.FaultNone, nil},
		proto.ReasonOOM:              {proto.FaultWorkload, []proto.Limit{proto.LimitMemory}},
		proto.ReasonDiskPressure:     {proto.FaultWorkload, []proto.Limit{proto.LimitDisk}},
		proto.ReasonHostOOM:          {proto.FaultInfrastructure, nil},
		proto.ReasonExpired:          {proto.FaultInfrastructure, nil},
		proto.ReasonKilledExternally: {proto.FaultInfrastructure, nil},
		"":                           {proto.FaultInfrastructure, nil},
	} {
		for _, r := range []proto.Result{{Outcome: proto.OutcomeLost}, {Outcome: proto.OutcomeCanceled, SandboxStopped: true}} {
			if AddReason(&r, reason); r.Fault != want.fault || !slices.Equal(r.LimitsHit, want.limits) {
				t.Errorf("%s by %q: got %s and %v", r.Outcome, reason, r.Fault, r.LimitsHit)
			}
		}
		exited := proto.Result{Outcome: proto.OutcomeExited, Fault: proto.FaultNone}
		if AddReason(&exited, reason); exited.Fault != proto.FaultNone || exited.LimitsHit != nil {
			t.Errorf("%q changed a command that had exited: %+v", reason, exited)
		}
	}
}
