package service

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// leastGCPercent is half of Go's default. A large heap is what idle sandboxes hold, and room for as much garbage again is wasted.
	leastGCPercent = 50
	// leastGarbage keeps a small heap from being collected every few dozen calls.
	leastGarbage = 12 << 20
	// Go never aims below this much heap for each hundred percent.
	smallestHeap = 4 << 20
)

// PaceCollector sets the garbage collector's target after each collection, for as long as the process lives.
func PaceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64() + live[1].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { PaceCollector() }, struct{}{})
}

func gcPercent(live uint64) int {
	return max(leastGCPercent, int(100*leastGarbage/max(live, smallestHeap)))
}
