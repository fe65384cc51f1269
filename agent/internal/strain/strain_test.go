package strain

import (
	"testing"
	"time"
)

func TestSpinLeavesOutTheTurnsOfOtherProcesses(t *testing.T) {
	const total = 600 * time.Millisecond
	for _, turn := range []time.Duration{200 * time.Microsecond, time.Millisecond, 50 * time.Millisecond} {
		// The loop has every other turn, and each look at the clock takes a microsecond.
		var now time.Duration
		ran := spin(total, func() time.Duration {
			if now += time.Microsecond; now%(2*turn) == turn {
				now += turn
			}
			return now
		})
		if share := ran.Seconds() / total.Seconds(); share < 0.49 || share > 0.5 {
			t.Errorf("with turns of %s, the loop counted %.2f of the time, want half", turn, share)
		}
	}
}
