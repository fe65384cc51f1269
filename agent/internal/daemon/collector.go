package daemon

import (
	"runtime"
	"runtime/debug"
	"sync"
)

const (
	// heapAllowance is the agent's heap beside one full share of its budget, past which it collects garbage harder.
	// A small sandbox allows less, so that this happens well before its limit.
	heapAllowance = 24 << 20
	// gcPercent trades a little time for memory, which is what a host full of sandboxes runs out of.
	gcPercent = 35
	// worthTrimming is how much must have been allocated for a trim to be worth a collection.
	worthTrimming = 2 << 20
	// pausedGrowth leaves a paused collector 1 MiB of garbage, since the runtime keeps 1 MiB of its limit in hand.
	pausedGrowth = 2 << 20
)

// A collector holds the settings of Go's garbage collector.
type collector struct {
	mu    sync.Mutex
	limit int64
	// trimmedAt is how much had been allocated at the last trim.
	trimmedAt uint64
	// pauses numbers the pauses, so that only a collection after the latest one ends it.
	pauses int
}

// setBudget tunes the collector for a budget of the given size.
func (c *collector) setBudget(budget int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = budget + min(heapAllowance, budget*3/4)
	c.applyUsual()
}

func (c *collector) applyUsual() {
	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(c.limit)
}

// pause is for an agent whose work has ended. It hands free memory back to the kernel, which the runtime would take minutes
// to do. Then it turns off the collection that Go forces every two minutes, which would be a third of an idle agent's CPU time.
// A limit just above the present use starts the next collection, and that one restores the usual settings.
func (c *collector) pause() {
	var stats runtime.MemStats
	if runtime.ReadMemStats(&stats); stats.TotalAlloc-c.trimmedAt >= worthTrimming {
		c.trimmedAt = stats.TotalAlloc
		debug.FreeOSMemory()
		runtime.ReadMemStats(&stats)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	debug.SetMemoryLimit(min(c.limit, int64(stats.Sys-stats.HeapReleased)+pausedGrowth))
	debug.SetGCPercent(-1)
	c.pauses++
	runtime.AddCleanup(new(*byte), c.resume, c.pauses)
}

func (c *collector) resume(pause int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if pause == c.pauses {
		c.applyUsual()
	}
}
