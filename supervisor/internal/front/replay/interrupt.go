package replay

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// windDown is how long before its container a command may have ended, and still have ended with it.
const windDown = time.Second

// outsideReasons are those for an end that neither a command nor a replayed call brings about.
var outsideReasons = []proto.ReasonCode{
	proto.ReasonKilledExternally, proto.ReasonStoppedExternally, proto.ReasonRemovedExternally, proto.ReasonHostReboot,
	proto.ReasonEngineRestart, proto.ReasonPreempted, proto.ReasonExpired, proto.ReasonRebuilding, proto.ReasonDeletedByUser,
}

// Interruptions picks from a sandbox's timeline what an export must hold besides its calls.
func Interruptions(events []proto.Event) (found []proto.Interruption) {
	running := true
	for _, event := range events {
		ends := event.Type == proto.EventPreempted || event.Type == proto.EventStateChanged
		switch {
		case event.To == proto.StateRunning || event.Type == proto.EventRecovered:
			running = true
		case running && ends && event.Reason != nil && slices.Contains(outsideReasons, event.Reason.Code):
			running, found = false, append(found, proto.Interruption{At: event.Time, Reason: *event.Reason})
			if event.Exit != nil && !event.Exit.At.IsZero() {
				found[len(found)-1].At = event.Exit.At
			}
		}
	}
	return found
}

// interrupt has the replay's processes end where the original's were ended. A command
// that owes its end to that has no result to wait for.
func (p *plan) interrupt(interruptions []proto.Interruption) {
	steps := slices.DeleteFunc(slices.Clone(p.steps), func(s *step) bool { return s.report.Verdict == proto.VerdictSkipped })
	for _, cut := range interruptions {
		before := steps
		if next := slices.IndexFunc(steps, func(s *step) bool { return s.call.Time.After(cut.At) }); next >= 0 {
			before, steps = steps[:next], steps[next:]
		} else {
			steps = nil
		}
		for _, s := range before {
			if cutShort(s.call, cut.At) {
				s.call.Result = nil
			}
		}
		rebuiltToo := len(before) > 0 && before[len(before)-1].replaces != nil && cut.Reason.Code == proto.ReasonRebuilding
		if len(before) > 0 && len(steps) > 0 && !rebuiltToo {
			steps[0].afterInterruption = true
			p.warn("the replay stops and starts before step %d, where the original was interrupted: %s", steps[0].call.Seq, cut.Reason.Message)
		}
	}
}

func cutShort(call *proto.Call, at time.Time) bool {
	if call.Result == nil || at.Sub(call.Time.Add(call.Duration.Duration())) > windDown {
		return false
	}
	return call.Result.Outcome == proto.OutcomeLost || call.Result.Outcome == proto.OutcomeCanceled
}
