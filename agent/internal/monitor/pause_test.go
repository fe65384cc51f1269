package monitor

import (
	"testing"
	"time"
)

func TestOnlyAGapWithNoCPUIsAPause(t *testing.T) {
	const period = 100 * time.Millisecond
	for name, c := range map[string]struct {
		elapsed time.Duration
		after   cpuActivity
		want    time.Duration
	}{
		"a tick on time": {pauseCheckPeriod, cpuActivity{}, 0},
		"frozen":         {6 * time.Second, cpuActivity{used: time.Millisecond, periods: 2, period: period}, 5800 * time.Millisecond},
		"throttled":      {6 * time.Second, cpuActivity{used: 60 * time.Millisecond, periods: 59, period: period}, 0},
		"crowded out":    {6 * time.Second, cpuActivity{used: 12 * time.Second, period: period}, 0},
	} {
		if got := pausedPart(c.elapsed, cpuActivity{}, c.after); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
