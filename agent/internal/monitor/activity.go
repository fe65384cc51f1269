package monitor

import (
	"bytes"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// networkBytes counts what has passed every interface but loopback, by /proc/net/dev.
func networkBytes(devices *threads.KernelFile) (total int64) {
	const received, sent = 0, 8
	var buffer [4 << 10]byte
	for line := range bytes.Lines(devices.Read(buffer[:])) {
		name, counters, _ := bytes.Cut(line, []byte(":"))
		if fields := bytes.Fields(counters); len(fields) > sent && string(bytes.TrimSpace(name)) != "lo" {
			total += threads.Field(fields[received], "") + threads.Field(fields[sent], "")
		}
	}
	return total
}

func ownCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // fails only for a bad argument
	return time.Duration(now.Nano())
}

// A cpuMeter turns a counter into a rate over at least a second.
type cpuMeter struct {
	at     time.Time
	used   time.Duration
	latest float64
}

func (c *cpuMeter) percent(now time.Time, used time.Duration) float64 {
	if elapsed := now.Sub(c.at); elapsed >= time.Second {
		*c = cpuMeter{at: now, used: used, latest: math.Round(1000*float64(used-c.used)/float64(elapsed)) / 10}
	}
	return c.latest
}
