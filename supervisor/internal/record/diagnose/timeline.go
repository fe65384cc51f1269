package diagnose

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Timeline is what a sandbox did and used, for drawing on one time axis. Each list is oldest first.
type Timeline struct {
	Commands []Span
	Events   []proto.Event
	// Samples include the peaks that the agent reported between two of the host's samples.
	Samples []proto.Sample
}

// A Span is one command from its start to its end, or to the present.
type Span struct {
	ID, Text   string
	Start, End time.Time
	// Ending says what became of it, such as "timed out after 30s".
	Ending string
	// Fault is that of the worst incident that made it fail.
	Fault proto.Fault
}

// TimelineOf returns the commands, events and samples that the record holds.
func TimelineOf(r *Record) Timeline {
	commands := r.commands()
	faults := map[*command]proto.Fault{}
	for _, in := range r.incidents(commands) {
		for _, c := range in.victims {
			if in.fault != proto.FaultNone && faults[c] != proto.FaultInfrastructure {
				faults[c] = in.fault
			}
		}
	}
	timeline := Timeline{Events: r.Events, Samples: slices.Concat(r.Samples, r.reportedPeaks())}
	slices.SortStableFunc(timeline.Samples, func(a, b proto.Sample) int { return a.Time.Compare(b.Time) })
	for _, c := range commands {
		fault, struck := faults[c]
		if !struck {
			fault = proto.FaultNone
		}
		if c.id != "" || struck {
			timeline.Commands = append(timeline.Commands, Span{ID: c.id, Text: c.text, Start: c.start, End: c.end, Ending: c.ending(), Fault: fault})
		}
	}
	return timeline
}
