package render

import (
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A chart spreads samples over columns of equal time, around one moment.
type chart struct {
	samples      []proto.Sample
	at, from, to time.Time
	columns      int
}

func newChart(samples []proto.Sample, at time.Time, columns int) chart {
	c := chart{samples: samples, at: at, from: samples[0].Time, to: samples[len(samples)-1].Time, columns: columns}
	if at.Before(c.from) {
		c.from = at
	}
	if at.After(c.to) {
		c.to = at
	}
	return c
}

func (c chart) column(t time.Time) int {
	share := float64(t.Sub(c.from)) / float64(max(c.to.Sub(c.from), 1))
	return min(max(int(share*float64(c.columns)), 0), c.columns-1)
}

// sparkline draws a figure against its limit, or against its peak if it has none. A column
// shows the most in its time, so that no spike is lost. One with no sample repeats the
// last, since a figure that does not change is seldom stored.
func (c chart) sparkline(figure func(proto.Sample) (used, limit int64)) (bars string, peak, limit int64) {
	most := make(map[int]proto.Sample, c.columns)
	last := make(map[int]proto.Sample, c.columns)
	usedIn := func(s proto.Sample) int64 { used, _ := figure(s); return used }
	for _, sample := range c.samples {
		used, itsLimit := figure(sample)
		if used > peak {
			peak, limit = used, itsLimit
		}
		column := c.column(sample.Time)
		if used >= usedIn(most[column]) {
			most[column] = sample
		}
		last[column] = sample
	}
	levels := []rune("▁▂▃▄▅▆▇█")
	line := []rune(strings.Repeat(" ", c.columns))
	var held proto.Sample
	for column := c.column(c.samples[0].Time); column <= c.column(c.samples[len(c.samples)-1].Time); column++ {
		shown, sampled := most[column]
		if sampled {
			held = last[column]
		} else {
			shown = held
		}
		used, itsLimit := figure(shown)
		if itsLimit == 0 {
			itsLimit = peak
		}
		level := int(float64(used) / float64(max(itsLimit, 1)) * float64(len(levels)))
		line[column] = levels[min(max(level, 0), len(levels)-1)]
	}
	return string(line), peak, limit
}

// axis marks the moment, and says how far the chart reaches on each side.
func (c chart) axis() string {
	column := c.column(c.at)
	return strings.Repeat("─", column) + "^" + strings.Repeat("─", c.columns-column-1) +
		"  " + human.Duration(c.at.Sub(c.from)) + " before, " + human.Duration(c.to.Sub(c.at)) + " after"
}
