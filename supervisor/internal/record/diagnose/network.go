package diagnose

import (
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// denials makes one incident of all that the network rules refused, at the time of the latest.
// A program that is refused one host often goes on to try several more.
func (r *Record) denials(commands []*command) []*incident {
	denied := filter(r.Events, func(event proto.Event) bool { return event.Type == proto.EventNetworkDenied && event.Network != nil })
	if len(denied) == 0 {
		return nil
	}
	const mostShown = 5
	in := &incident{cause: proto.CauseNetworkDenied, at: denied[len(denied)-1].Time, denied: last(denied, mostShown)}
	in.until = in.at
	in.victims = filter(commands, func(c *command) bool { return c.result.ExitStatus() != 0 && c.overlaps(in.at, in.at) })
	return []*incident{in}
}

// networkCuts makes an incident of each command that failed while no supervisor carried its connections.
func networkCuts(commands []*command) (found []*incident) {
	for _, c := range commands {
		if c.result.NetworkFailure == proto.NetworkSupervisorAway {
			found = append(found, &incident{cause: proto.CauseSupervisorAway, at: c.end, until: c.end, detail: c.result.Message, victims: []*command{c}})
		}
	}
	return found
}

func (in *incident) denialSummary() string {
	var destinations []string
	for _, event := range slices.Backward(in.denied) {
		if !slices.Contains(destinations, event.Network.Destination) {
			destinations = append(destinations, event.Network.Destination)
		}
	}
	return "The network rules refused " + strings.Join(destinations, ", ")
}

func (in *incident) denialFacts() (facts []string) {
	for _, event := range slices.Backward(in.denied) {
		facts = append(facts, event.Message)
	}
	return facts
}

// runningAtDenial takes any command for a suspect, since a connection does not show which one made it.
func runningAtDenial(in *incident, commands []*command) (ranked []suspect) {
	for _, c := range slices.Backward(commands) {
		if c.started() && c.overlaps(in.at, in.at) {
			ranked = append(ranked, suspect{command: c, why: "was running when it was refused"})
		}
	}
	return ranked
}

// allowDenied adds the one rule for the latest refusal. It is for the user to decide whether the sandbox should have it.
func (r *Record) allowDenied(in *incident) proto.Step {
	rule, allow := in.denied[len(in.denied)-1].Network.Rule, r.Sandbox.Spec.Allow
	if rule == "" || slices.Contains(allow, rule) {
		return r.step(proto.ActionNetworkLog, "this lists all that the sandbox has reached and been refused")
	}
	step := r.step(proto.ActionSetNetwork, "if the sandbox should reach it, this adds the rule "+rule+" to those that it has. "+keptByUpdate)
	step.Allow = append(slices.Clip(allow), rule)
	return step
}
