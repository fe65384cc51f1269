package page

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A chart is the use of one resource over time. Its paths are in a box of 100 by 100, with zero at the bottom.
type chart struct {
	Name string
	// Peak is empty if there is no sample. Limit is the one that held at the peak, if any.
	Peak, Limit string
	// LimitPath is empty if the limit is so far above the use that it would flatten the line.
	Line, Area, LimitPath string
}

type point struct {
	x           percent
	used, limit int64
}

func newCharts(box *proto.Sandbox, samples []proto.Sample, over axis, mostPoints int) []chart {
	// Only changes are stored, so the sample beyond each edge says how the line gets there.
	indexOf := func(t time.Time) int {
		return sort.Search(len(samples), func(i int) bool { return !samples[i].Time.Before(t) })
	}
	samples = samples[max(indexOf(over.From)-1, 0):min(indexOf(over.To)+1, len(samples))]
	draw := func(name string, write func(int64) string, isRate bool, figures func(*proto.Sample) (used, limit int64)) chart {
		points := make([]point, len(samples))
		for i := range samples {
			points[i].x = over.x(samples[i].Time)
			points[i].used, points[i].limit = figures(&samples[i])
		}
		if points = thin(points, mostPoints); isRate {
			points = asSteps(points)
		}
		return newChart(name, points, write)
	}
	disk := "Disk"
	if box.Resources.Disk == 0 && len(box.Spec.Tmpfs) == 0 {
		disk = "Disk (shared)"
	}
	return []chart{
		draw("Memory", human.Size, false, func(s *proto.Sample) (int64, int64) { return s.Memory, s.MemoryLimit }),
		draw("Processes", func(n int64) string { return strconv.FormatInt(n, 10) }, false, func(s *proto.Sample) (int64, int64) { return s.PIDs, s.PIDLimit }),
		draw(disk, human.Size, false, func(s *proto.Sample) (int64, int64) { return s.Disk, s.DiskLimit }),
		draw("CPU", func(n int64) string { return fmt.Sprintf("%d%%", n) }, true, func(s *proto.Sample) (int64, int64) {
			return int64(s.CPUPercent + 0.5), int64(100 * box.Resources.CPUs)
		}),
	}
}

// thin keeps the highest point in each of n parts of the axis, so that no peak is lost.
func thin(points []point, n int) []point {
	if len(points) <= n {
		return points
	}
	part := func(p point) int { return int(p.x * percent(n) / 100) }
	var kept []point
	for _, p := range points {
		if last := len(kept) - 1; last < 0 || part(kept[last]) != part(p) {
			kept = append(kept, p)
		} else if p.used > kept[last].used {
			kept[last] = p
		}
	}
	return kept
}

// asSteps is for a rate, which holds for all the time since the point before.
func asSteps(points []point) []point {
	var steps []point
	for i, p := range points {
		steps = append(steps, point{points[max(i-1, 0)].x, p.used, p.limit}, p)
	}
	return steps
}

func newChart(name string, points []point, write func(int64) string) chart {
	const headroom, farAbove = 1.12, 10
	if len(points) == 0 {
		return chart{Name: name}
	}
	// A figure that has not been read yet is zero, with no limit.
	points = points[max(slices.IndexFunc(points, func(p point) bool { return p.used > 0 || p.limit > 0 }), 0):]
	peak, top := points[0], int64(1)
	for _, p := range points {
		if p.used > peak.used {
			peak = p
		}
	}
	c := chart{Name: name, Peak: write(peak.used)}
	if peak.limit > 0 {
		c.Limit = write(peak.limit)
	}
	inScale := func(p point) bool { return p.limit > 0 && p.limit/farAbove <= peak.used }
	if !inScale(peak) {
		top = max(top, peak.used*3/2) // A line at the very top would look like one at its limit.
	}
	for _, p := range points {
		if top = max(top, p.used); inScale(p) {
			top = max(top, p.limit)
		}
	}
	y := func(n int64) float64 { return 100 - 100*float64(n)/(float64(top)*headroom) }
	var line, limit strings.Builder
	for i, p := range points {
		fmt.Fprintf(&line, " %.2f %.1f", float64(p.x), y(p.used))
		if inScale(p) && (i == 0 || p.limit != points[i-1].limit) {
			end := percent(100)
			if next := slices.IndexFunc(points[i:], func(later point) bool { return later.limit != p.limit }); next > 0 {
				end = points[i+next].x
			}
			fmt.Fprintf(&limit, "M%.2f %.1fH%.2f", float64(p.x), y(p.limit), float64(end))
		}
	}
	c.Line, c.LimitPath = "M"+line.String()+"h0", limit.String()
	c.Area = fmt.Sprintf("%sV100H%.2fZ", c.Line, float64(points[0].x))
	return c
}
