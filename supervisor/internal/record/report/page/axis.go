package page

import (
	"fmt"
	"time"
)

// A percent is a position or a length, as a share of a chart's width or height.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// An axis is the period that a chart spans.
type axis struct{ From, To time.Time }

// x is where t falls. A time outside the axis is at its edge.
func (a axis) x(t time.Time) percent {
	return percent(min(max(100*t.Sub(a.From).Seconds()/a.To.Sub(a.From).Seconds(), 0), 100))
}

func (a axis) overlaps(from, to time.Time) bool { return !to.Before(a.From) && !from.After(a.To) }

const day = 24 * time.Hour

var roundSteps = []time.Duration{
	time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

// step is the shortest round length of time that cuts the axis into at most n parts.
func (a axis) step(n int) time.Duration {
	least := a.To.Sub(a.From) / time.Duration(n)
	for _, step := range roundSteps {
		if step >= least {
			return step
		}
	}
	return least.Truncate(day) + day
}

// A tick is a labelled time on an axis.
type tick struct {
	X     percent
	Label string
}

// Ticks leaves out those so near an edge that their label would be cut.
func (a axis) Ticks() []tick {
	const most, margin = 7, 3
	step, layout := a.step(most), time.TimeOnly
	switch {
	case step >= day:
		layout = "Jan 2"
	case a.To.Sub(a.From) > day:
		layout = "Jan 2 15:04"
	case step >= time.Minute:
		layout = "15:04"
	}
	var ticks []tick
	for t := a.From.Truncate(step); t.Before(a.To); t = t.Add(step) {
		if x := a.x(t); x > margin && x < 100-margin {
			ticks = append(ticks, tick{x, t.UTC().Format(layout)})
		}
	}
	return ticks
}
