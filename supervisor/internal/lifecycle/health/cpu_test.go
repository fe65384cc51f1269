package health

import (
	"testing"
	"time"
)

func TestOnlyLongAndHeavyThrottlingIsStarvation(t *testing.T) {
	for name, row := range map[string]struct {
		limit              float64
		elapsed, throttled time.Duration
		starved            bool
	}{
		"busy loops on a twentieth of a core": {0.05, 5 * time.Second, 9 * time.Second, true},
		"a short burst there":                 {0.05, time.Second, 2 * time.Second, false},
		"the agent's own work there":          {0.01, 5 * time.Second, time.Second, false},
		"make -j4 on one core":                {1, 5 * time.Second, 15 * time.Second, false},
		"make -j64 on one core":               {1, 5 * time.Second, 315 * time.Second, true},
	} {
		cpu, start := CPU{Limit: row.limit}, time.Unix(1e9, 0)
		cpu.Note(CPUSample{start, time.Hour})
		cpu.Note(CPUSample{start.Add(row.elapsed), time.Hour + row.throttled})
		if cpu.starved != row.starved {
			t.Errorf("%s: starved is %v", name, cpu.starved)
		}
	}
}
