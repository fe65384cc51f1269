package daemon

import (
	"runtime"
	"runtime/debug"
)

const (
	// heapAllowance is the agent's heap beside commands' input and output, past which it collects garbage harder.
	heapAllowance = 24 << 20
	// gcPercent trades a little time for memory, which is what a host full of sandboxes runs out of.
	gcPercent = 35
	// worthTrimming is how much must have been allocated for a trim to be worth a collection.
	worthTrimming = 2 << 20
)

// boundHeap tunes the collector, given the budget for commands' input and output.
func boundHeap(budget int64) {
	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(budget + heapAllowance)
}

// heapTrimmer returns a function that hands free memory back to the kernel, which the runtime would take minutes to do.
func heapTrimmer() func() {
	var trimmedAt uint64
	return func() {
		var stats runtime.MemStats
		if runtime.ReadMemStats(&stats); stats.TotalAlloc-trimmedAt >= worthTrimming {
			trimmedAt = stats.TotalAlloc
			debug.FreeOSMemory()
		}
	}
}
