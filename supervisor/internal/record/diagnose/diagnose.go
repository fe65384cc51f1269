// Package diagnose turns what was recorded about a sandbox into findings. It does no I/O.
//
// It works in three parts: find the incidents, pick those that answer the question, and
// explain each. Evidence repeats only what was recorded. Suspects are inference: ranked
// by what commands measurably used, and only then by what their text says. [Judge] stops
// after the first step, and says whose fault the incidents were.
package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxFindings = 10
	// slack covers the delay between an event and its record.
	slack = 2 * time.Second
	// nearby is how far from the time asked about an incident may lie and still be offered.
	nearby = time.Minute
)

// A Record is what is known about a sandbox. Every list is oldest first, and any may be incomplete.
type Record struct {
	Sandbox proto.Sandbox
	Now     time.Time
	// At is the time asked about, if any.
	At      time.Time
	Events  []proto.Event
	Calls   []proto.Call
	Samples []proto.Sample
	// LimitResults are the lines of command.log for commands that met a limit. They cover
	// what history lacks: the main command, and an end that came while no supervisor ran.
	LimitResults []proto.LogRecord
	// Console holds what the agent itself printed.
	Console []proto.LogRecord
}

// Moments returns the times around which [Diagnose] needs calls, samples and log lines.
// It needs only the events and the latest calls, so a diagnosis costs the same however
// long the history is.
func Moments(r *Record) []time.Time {
	var moments []time.Time
	for _, in := range r.pick(r.incidents(r.commands())) {
		moments = append(moments, in.at)
	}
	if len(moments) == 0 && !r.At.IsZero() {
		return []time.Time{r.At}
	}
	return moments
}

// Diagnose explains the sandbox's incidents. The fault and cause of the whole sandbox come from [Judge].
func Diagnose(r *Record) proto.Diagnosis {
	commands := r.commands()
	diagnosis := proto.Diagnosis{Sandbox: r.Sandbox.Name, State: r.Sandbox.State, Summary: r.presentState(), Findings: []proto.Finding{}}
	for _, in := range r.pick(r.incidents(commands)) {
		diagnosis.Findings = append(diagnosis.Findings, r.explain(in, commands))
	}
	if len(diagnosis.Findings) == 0 && !r.At.IsZero() {
		diagnosis.Findings = append(diagnosis.Findings, r.noIncidentAt(commands))
	}
	if len(diagnosis.Findings) > 0 {
		diagnosis.Samples = r.samplesAround(diagnosis.Findings[0].At)
	}
	return diagnosis
}

func (r *Record) explain(in *incident, commands []*command) proto.Finding {
	ranked := r.suspects(in, commands)
	finding := proto.Finding{Cause: in.cause, Fault: in.fault, At: in.at, Summary: r.summary(in), Evidence: r.evidence(in, commands), Suspects: []proto.Suspect{}}
	for _, s := range ranked {
		finding.Suspects = append(finding.Suspects, proto.Suspect{ID: s.id, Command: s.text, Why: s.why})
	}
	return withStep(finding, r.next(in, ranked))
}

func withStep(finding proto.Finding, step proto.Step) proto.Finding {
	finding.Step, finding.Next, finding.Advice = &step, hint.Command(step), hint.Advice(step)
	return finding
}

// pick returns the incidents to report, in the order of [proto.Diagnosis.Findings].
func (r *Record) pick(all []*incident) []*incident {
	if !r.At.IsZero() {
		picked := last(r.during(all), maxFindings)
		slices.Reverse(picked)
		return picked
	}
	picked := filter(all, func(in *incident) bool { return !r.routine(in) })
	if len(picked) == 0 && isGone(r.Sandbox.State) {
		return last(all, 1) // its deletion is the only thing to report
	}
	slices.Reverse(picked)
	deciding := decidingIncident(all)
	rank := func(in *incident) int {
		switch {
		case in == deciding && isGone(r.Sandbox.State):
			return 0
		case deciding != nil && in.fault == proto.FaultNone && in.change != nil:
			return 2
		case isGone(r.Sandbox.State) && in.cause == proto.CauseStoppedByUser:
			return 3
		}
		return 1
	}
	slices.SortStableFunc(picked, func(a, b *incident) int { return rank(a) - rank(b) })
	if slices.Index(picked, deciding) >= maxFindings {
		picked[maxFindings-1] = deciding
	}
	return picked[:min(len(picked), maxFindings)]
}

func filter[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// presentState says how the sandbox is now.
func (r *Record) presentState() string {
	box := r.Sandbox
	text := fmt.Sprintf("%s is %s", box.Name, box.State)
	if box.State == proto.StateRunning && box.Health != "" {
		text += " and " + string(box.Health)
	}
	if box.StateReason != nil && box.State == proto.StateRunning && box.Health != proto.Healthy {
		text += ": " + box.StateReason.Message
	}
	return text
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }
