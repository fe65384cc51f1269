// Package diagnose turns what was recorded about a sandbox into findings. It does no I/O.
//
// It works in three steps: find the incidents, pick those that answer the question, and
// explain each. Evidence repeats only what was recorded. Suspects are inference: ranked
// by what commands measurably used, and only then by what their text says.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxFindings = 10
	// slack covers the delay between a thing and its record.
	slack = 2 * time.Second
	// nearby is how far from the time asked about an incident may lie and still be offered.
	nearby = time.Minute
)

// A Record is what is known about a sandbox. Every list is oldest first, and none need be whole.
type Record struct {
	Sandbox proto.Sandbox
	Now     time.Time
	// At is the time asked about, if any.
	At      time.Time
	Events  []proto.Event
	Calls   []proto.Call
	Samples []proto.Sample
	// Console holds what the agent itself printed.
	Console []proto.LogRecord
}

// Moments returns the times around which [Diagnose] needs calls, samples and console lines.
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

// Diagnose explains the sandbox's incidents.
func Diagnose(r *Record) proto.Diagnosis {
	commands := r.commands()
	diagnosis := proto.Diagnosis{Sandbox: r.Sandbox.Name, State: r.Sandbox.State, Summary: r.standing(), Findings: []proto.Finding{}}
	for _, in := range r.pick(r.incidents(commands)) {
		diagnosis.Findings = append(diagnosis.Findings, r.explain(in, commands))
	}
	if len(diagnosis.Findings) == 0 && !r.At.IsZero() {
		diagnosis.Findings = append(diagnosis.Findings, r.nothingThen(commands))
	}
	if len(diagnosis.Findings) > 0 {
		diagnosis.Samples = r.samplesAround(diagnosis.Findings[0].At)
	}
	return diagnosis
}

func (r *Record) explain(in *incident, commands []*command) proto.Finding {
	ranked := r.suspects(in, commands)
	finding := proto.Finding{Cause: in.cause, At: in.at, Summary: r.summary(in), Evidence: r.evidence(in, commands), Suspects: []proto.Suspect{}}
	for _, s := range ranked {
		finding.Suspects = append(finding.Suspects, proto.Suspect{ID: s.id, Command: s.text, Why: s.why})
	}
	finding.Next, finding.Advice = r.next(in, ranked)
	return finding
}

// pick returns the incidents worth reporting, newest first.
func (r *Record) pick(all []*incident) []*incident {
	var picked []*incident
	if r.At.IsZero() {
		picked = keep(all, func(in *incident) bool { return !in.routine(len(all)) })
	} else {
		picked = r.during(all)
	}
	slices.Reverse(picked)
	return picked[:min(len(picked), maxFindings)]
}

// during returns the incidents that best answer for the time asked about: those that were
// going on, or else one that had just ended, broke a call that was made then, or lies near.
func (r *Record) during(all []*incident) []*incident {
	from, to := r.Asked()
	nearestWithin := func(reach time.Duration) []*incident {
		near := keep(all, func(in *incident) bool { return r.distance(in) <= reach })
		slices.SortStableFunc(near, func(a, b *incident) int { return cmp.Compare(r.distance(a), r.distance(b)) })
		return near[:min(len(near), 1)]
	}
	for _, found := range [][]*incident{
		keep(all, func(in *incident) bool { return r.distance(in) == 0 }),
		nearestWithin(slack),
		keep(all, func(in *incident) bool {
			return slices.ContainsFunc(in.victims, func(c *command) bool { return c.failed() && !c.start.Before(from) && !c.start.After(to) })
		}),
		nearestWithin(nearby),
	} {
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// distance is how far an incident lies from the time asked about.
func (r *Record) distance(in *incident) time.Duration {
	from, to := r.Asked()
	end := cmp.Or(in.until, r.Now)
	for _, c := range in.victims {
		if c.failed() && c.end.After(end) {
			end = c.end
		}
	}
	return max(in.at.Sub(to), from.Sub(end), 0)
}

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// Asked is the period that At stands for: someone who says 14:02 means that whole minute.
func (r *Record) Asked() (from, to time.Time) {
	for _, unit := range []time.Duration{time.Minute, time.Second} {
		if r.At.Truncate(unit).Equal(r.At) {
			return r.At, r.At.Add(unit - 1)
		}
	}
	return r.At, r.At
}

// standing says how the sandbox is now.
func (r *Record) standing() string {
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

// nothingThen is the answer for a time at which no incident was recorded.
func (r *Record) nothingThen(commands []*command) proto.Finding {
	from, to := r.Asked()
	finding := proto.Finding{
		Cause: proto.CauseUnknown, At: r.At, Summary: "No incident was recorded at that time", Suspects: []proto.Suspect{},
		Next:   r.bulkhead("history", "--since", stamp(from.Add(-nearby)), "--until", stamp(to.Add(nearby))),
		Advice: "This lists the calls that arrived then. If yours is not among them, it never reached the supervisor.",
	}
	finding.Evidence = append(finding.Evidence, r.stateAt(to))
	var failed []string
	for _, c := range commands {
		if c.overlaps(from.Add(-slack), to.Add(slack)) && c.failed() {
			failed = append(failed, fmt.Sprintf("%s %s", c, c.ending()))
		}
	}
	if len(failed) > 0 {
		finding.Summary = "Nothing happened to the sandbox at that time, but a command failed by itself"
		finding.Advice = "This lists the calls of that time. With -o json it shows their output."
	}
	finding.Evidence = append(finding.Evidence, abridge(failed, "commands failed")...)
	finding.Evidence = append(finding.Evidence, r.useAt(to)...)
	return finding
}

func (r *Record) stateAt(t time.Time) string {
	switch {
	case t.Before(r.Sandbox.CreatedAt):
		return fmt.Sprintf("the sandbox was created only %s later", human.Duration(r.Sandbox.CreatedAt.Sub(r.At)))
	case r.At.After(r.Now):
		return fmt.Sprintf("that time is %s from now", human.Duration(r.At.Sub(r.Now)))
	}
	state, health := "", ""
	for _, event := range r.Events {
		switch {
		case event.Time.After(t):
		case event.Type == proto.EventStateChanged:
			state, health = string(event.To), ""
		case event.Type == proto.EventHealthChanged && event.Health != proto.Healthy:
			health = fmt.Sprintf(", and %s: %s", event.Health, reasonText(&event))
		case event.Type == proto.EventHealthChanged:
			health = ""
		}
	}
	if state == "" {
		return "no change of state is on record before then"
	}
	return "the sandbox was " + state + health
}

// samplesAround returns a window that shows how the incident built up.
func (r *Record) samplesAround(at time.Time) []proto.Sample {
	const before, after = 90, 30
	i, _ := slices.BinarySearchFunc(r.Samples, at, func(s proto.Sample, t time.Time) int { return s.Time.Compare(t) })
	window := slices.Concat(r.Samples[max(i-before, 0):min(i+after, len(r.Samples))], r.reportedPeaks())
	slices.SortStableFunc(window, func(a, b proto.Sample) int { return a.Time.Compare(b.Time) })
	return slices.DeleteFunc(window, func(s proto.Sample) bool {
		return at.Sub(s.Time) > 10*time.Minute || s.Time.Sub(at) > 2*time.Minute
	})
}

// reportedPeaks turns the agent's reports into samples. A hog can come and be killed between two of the host's.
func (r *Record) reportedPeaks() []proto.Sample {
	var peaks []proto.Sample
	for _, event := range r.Events {
		if event.Pressure == nil {
			continue
		}
		sample, ok := r.sampleAt(event.Time)
		if !ok {
			continue
		}
		share := min(max(event.Pressure.Percent, 0), 100) / 100
		switch event.Pressure.Resource {
		case proto.LimitMemory:
			sample.Memory = int64(share * float64(sample.MemoryLimit))
		case proto.LimitPIDs:
			sample.PIDs = int64(share * float64(sample.PIDLimit))
		default:
			continue // it may be another disk than the sample's
		}
		sample.Time = event.Time
		peaks = append(peaks, sample)
	}
	return peaks
}

// sampleAt is the last sample up to t, if there is a fresh one.
func (r *Record) sampleAt(t time.Time) (proto.Sample, bool) {
	for _, sample := range slices.Backward(r.Samples) {
		if !sample.Time.After(t) {
			return sample, t.Sub(sample.Time) < 2*time.Minute
		}
	}
	return proto.Sample{}, false
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
