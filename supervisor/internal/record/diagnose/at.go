package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Asked is the period that At stands for: someone who says 14:02 means that whole minute.
func (r *Record) Asked() (from, to time.Time) {
	for _, unit := range []time.Duration{time.Minute, time.Second} {
		if r.At.Truncate(unit).Equal(r.At) {
			return r.At, r.At.Add(unit - 1)
		}
	}
	return r.At, r.At
}

// during returns the incidents that best answer for the time asked about: those that were
// going on, or else one that had just ended, broke a call that was made then, or lies near.
func (r *Record) during(all []*incident) []*incident {
	from, to := r.Asked()
	nearestWithin := func(reach time.Duration) []*incident {
		near := filter(all, func(in *incident) bool { return r.distance(in) <= reach })
		slices.SortStableFunc(near, func(a, b *incident) int { return cmp.Compare(r.distance(a), r.distance(b)) })
		return near[:min(len(near), 1)]
	}
	for _, found := range [][]*incident{
		filter(all, func(in *incident) bool { return r.distance(in) == 0 }),
		nearestWithin(slack),
		filter(all, func(in *incident) bool {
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
	end := r.endOf(in)
	for _, c := range in.victims {
		if c.failed() && c.end.After(end) {
			end = c.end
		}
	}
	return max(in.at.Sub(to), from.Sub(end), 0)
}

// noIncidentAt is the answer for a time at which no incident was recorded.
func (r *Record) noIncidentAt(commands []*command) proto.Finding {
	from, to := r.Asked()
	finding := proto.Finding{
		Cause: proto.CauseUnknown, Fault: proto.FaultNone, At: r.At, Summary: "No incident was recorded at that time", Suspects: []proto.Suspect{},
	}
	step := r.historySince(from.Add(-nearby), "this lists the calls that arrived then. If yours is not among them, it never reached the supervisor")
	step.Until = to.Add(nearby)
	finding.Evidence = append(finding.Evidence, r.stateAt(to))
	var failed []string
	for _, c := range commands {
		if c.overlaps(from.Add(-slack), to.Add(slack)) && c.failed() {
			failed = append(failed, fmt.Sprintf("%s %s", c, c.ending()))
		}
	}
	if len(failed) > 0 {
		finding.Summary = "Nothing happened to the sandbox at that time, but a call in it failed"
		step.Note = "this lists the calls of that time, and what became of each"
	}
	finding.Evidence = append(finding.Evidence, abridge(failed, "commands failed")...)
	finding.Evidence = append(finding.Evidence, r.useAt(to)...)
	return withStep(finding, step)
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
