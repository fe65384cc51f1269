package diagnose

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// troubles are the reasons for which a sandbox that runs is not healthy.
var troubles = map[proto.ReasonCode]struct {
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

// trouble is what keeps the sandbox from being healthy now, unless one of the other
// incidents came with it or since, and so tells more.
func (r *Record) trouble(others []*incident) []*incident {
	box := r.Sandbox
	if box.State != proto.StateRunning || box.StateReason == nil || troubles[box.StateReason.Code].headline == "" {
		return nil
	}
	since := box.ChangedAt
	for _, event := range r.Events {
		if event.Type == proto.EventHealthChanged && event.Time.After(since) {
			since = event.Time
		}
	}
	// Health changes only with a probe, which may come well after the cause.
	if slices.ContainsFunc(others, func(in *incident) bool { return in.change == nil && since.Sub(in.until) < nearby }) {
		return nil
	}
	return []*incident{{cause: proto.CauseDegraded, at: since, until: r.Now, limit: troubles[box.StateReason.Code].limit}}
}

func (r *Record) nextInTrouble(in *incident, ranked []suspect) (command, advice string) {
	switch r.Sandbox.StateReason.Code {
	case proto.ReasonMainFailed:
		return r.searchLogs("--log-file", string(proto.LogAgent), "-n", "20"), "This shows the end of its output. A stop and a start run it again."
	case proto.ReasonCheckFailed:
		return r.searchLogs("-k", "^health-", "-f", "outcome!=", "-n", "3"), "This shows its last results and output. The sandbox is not restarted for it."
	case proto.ReasonAgentUnresponsive:
		return "bulkhead top", "This shows what it uses, with no need of the agent. If the silence lasts, the supervisor restarts the sandbox."
	case proto.ReasonDiskPressure:
		return r.freeDisk(in, ranked)
	default:
		return r.showProcesses()
	}
}
