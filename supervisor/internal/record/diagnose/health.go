package diagnose

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// degradations are the reasons for which a sandbox that runs is not healthy, and that are no incident of their own.
var degradations = map[proto.ReasonCode]struct {
	headline string
	limit    proto.Limit
}{
	proto.ReasonMemoryPressure:    {"The sandbox is close to its memory limit", proto.LimitMemory},
	proto.ReasonPIDPressure:       {"The sandbox is close to its limit on processes", proto.LimitPIDs},
	proto.ReasonDiskPressure:      {"The sandbox is short of disk space", proto.LimitDisk},
	proto.ReasonMainFailed:        {headline: "The sandbox's main command failed"},
	proto.ReasonCheckFailed:       {headline: "The sandbox's health command fails"},
	proto.ReasonAgentUnresponsive: {headline: "The agent does not answer"},
}

// degradation returns what keeps the sandbox from being healthy now. It returns nothing if
// one of the other incidents came with it or since, because that one says more.
func (r *Record) degradation(others []*incident) []*incident {
	box := r.Sandbox
	if box.State != proto.StateRunning || box.StateReason == nil || degradations[box.StateReason.Code].headline == "" {
		return nil
	}
	since := box.ChangedAt
	for _, event := range r.Events {
		if event.Type == proto.EventHealthChanged && event.Time.After(since) {
			since = event.Time
		}
	}
	// Health changes only with a probe, which may come well after the cause.
	if slices.ContainsFunc(others, func(in *incident) bool {
		return in.change == nil && in.cause != proto.CauseTimedOut && !in.until.IsZero() && since.Sub(in.until) < nearby
	}) {
		return nil
	}
	return []*incident{{cause: proto.CauseDegraded, at: since, until: r.Now, limit: degradations[box.StateReason.Code].limit}}
}

func (r *Record) nextWhileDegraded(in *incident, ranked []suspect) proto.Step {
	switch r.Sandbox.StateReason.Code {
	case proto.ReasonMainFailed:
		step := r.step(proto.ActionSearchLogs, "this shows the end of its output. A stop and a start run it again")
		step.Logs, step.Last = []string{string(proto.LogAgent)}, 20
		return step
	case proto.ReasonCheckFailed:
		step := r.step(proto.ActionSearchLogs, "this shows its last results and output. The sandbox is not restarted for it")
		step.Keywords, step.Filters, step.Last = []string{"^health-"}, []string{"outcome!="}, 3
		return step
	case proto.ReasonAgentUnresponsive:
		return proto.Step{Action: proto.ActionTop, Note: "this shows what it uses, with no need of the agent. If it goes on not answering, the supervisor restarts the sandbox"}
	case proto.ReasonDiskPressure:
		return r.freeDisk(in, ranked)
	default:
		return r.showProcesses()
	}
}

// starvations finds each period in which the sandbox was starved by its CPU limit.
func (r *Record) starvations(commands []*command) []*incident {
	var found []*incident
	var open *incident
	for _, event := range r.Events {
		switch starved := reasonCode(&event) == proto.ReasonCPUStarved; {
		case event.Type != proto.EventHealthChanged && event.Type != proto.EventStateChanged:
		case starved && open == nil:
			open = &incident{cause: proto.CauseCPUStarved, at: event.Time, detail: reasonText(&event)}
			found = append(found, open)
		case !starved && open != nil:
			open.until, open = event.Time, nil
		}
	}
	for _, in := range found {
		// A probe finds the starvation some time after it began.
		in.victims = filter(commands, func(c *command) bool {
			slowed := c.result.Outcome == proto.OutcomeTimedOut || c.code() == proto.CodeAgentUnreachable
			return slowed && c.overlaps(in.at.Add(-suspectWindow), r.endOf(in))
		})
	}
	return found
}
