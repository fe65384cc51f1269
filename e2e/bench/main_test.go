// Package bench measures Bulkhead on real containers, each figure beside its baseline
// from the same run. A missed target is reported, and fails nothing.
package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A trial does one round of work, and returns the time to compare.
type trial func() time.Duration

// race takes the trials in turn, so that drift of the machine falls on all alike, and
// returns each one's median. The first round only warms up.
func race(rounds int, trials ...trial) []time.Duration {
	times := make([][]time.Duration, len(trials))
	for range 1 + rounds {
		for i, t := range trials {
			times[i] = append(times[i], t())
		}
	}
	medians := make([]time.Duration, len(trials))
	for i := range times {
		medians[i] = median(times[i][1:])
	}
	return medians
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// p50 is the trial that does work n times.
func p50(n int, work func()) trial {
	return func() time.Duration {
		times := make([]time.Duration, n)
		for i := range times {
			times[i] = timed(work)
		}
		return median(times)
	}
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// noTarget is for a figure that is only shown.
const noTarget = 0

var table strings.Builder

func row(measure, got, baseline, ratio, target string, met bool) {
	if !met {
		target += ", **missed**"
	}
	fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", measure, got, baseline, ratio, target)
}

// ratio prints a time that should be at most target times its baseline.
func ratio(measure string, got, baseline time.Duration, target float64) {
	r, goal := got.Seconds()/baseline.Seconds(), ""
	if target != noTarget {
		goal = fmt.Sprintf("at most %g x", target)
	}
	row(measure, human.Measured(got), human.Measured(baseline), fmt.Sprintf("%.2f x", r), goal, target == noTarget || r <= target)
}

func size(measure string, got, most int64) {
	row(measure, human.Size(got), "", "", "at most "+human.Size(most), got <= most)
}

// BenchmarkBulkhead prints one table. Run it with -benchtime 1x: each part repeats itself.
func BenchmarkBulkhead(b *testing.B) {
	defer func() {
		fmt.Print("\n| Measure | Bulkhead | Baseline | Ratio | Target |\n|---|---|---|---|---|\n", &table, "\n")
	}()
	b.Run("agent", benchAgent)
	b.Run("supervisor", benchSupervisor)
	b.Run("python", benchPython)
	b.Run("e2b", benchE2B)
	b.Run("lifecycle", benchLifecycle)
	b.Run("network", benchNetwork)
	b.Run("snapshots", benchSnapshots)
	b.Run("pool", benchPool)
	b.Run("training", benchTraining)
	b.Run("processes", benchProcesses)
	b.Run("history", benchHistory)
	b.Run("report", benchReport)
	b.Run("fleet", benchFleet)
	if *peerURL != "" {
		b.Run("peer", benchPeer)
	}
}
