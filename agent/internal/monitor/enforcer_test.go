package monitor

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
)

func TestOnlyMemoryThatIsHeldCostsAProcess(t *testing.T) {
	const limit = 100
	for name, c := range map[string]struct {
		sizes []int64
		other int64
		want  int
	}{
		"the largest":                   {[]int64{10, 80, 30}, 0, 2},
		"freed memory is still counted": {[]int64{10, 30}, 5, 0},
		"a tmpfs holds the rest":        {[]int64{2, 1}, 98, 1},
		"no process":                    {nil, 200, 0},
	} {
		var entries []process.Entry
		for i, size := range c.sizes {
			entries = append(entries, process.Entry{PID: i + 1, Usage: process.Usage{Memory: size}})
		}
		if pid, found := chooseVictim(entries, c.other, limit); pid != c.want || found != (c.want > 0) {
			t.Errorf("%s: got %d and %v, want %d", name, pid, found, c.want)
		}
	}
}
