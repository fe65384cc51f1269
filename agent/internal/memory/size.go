package memory

import (
	"sync"
	"time"
)

const (
	leastSize = 4 << 20
	mostSize  = 256 << 20
	// ownMemory is what the agent has resident beside its budget. The OOM killer ranks a command as if it held
	// the whole limit, and the agent by all that it has resident, the 9 MiB of its program included.
	ownMemory = 16 << 20
	// rereadAfter is how long a reading of the memory limit is used.
	rereadAfter = 200 * time.Millisecond
)

// A Size returns the present size of the budget, from which each of the agent's bounds is derived.
type Size func() int64

// Fixed is a size that never changes.
func Fixed(size int64) Size { return func() int64 { return size } }

// sizeFor is a quarter of a memory limit, and less where the agent's own memory is much of that limit.
func sizeFor(limit int64) int64 {
	if limit == 0 {
		return mostSize
	}
	return max(leastSize, min(limit/4, (limit-ownMemory)/2, mostSize))
}

// Follow returns a size that goes by the sandbox's memory limit, which can be changed
// while the agent runs. A limit of zero means none. It calls changed with each new size.
func Follow(readLimit func() int64, changed func(size int64)) Size {
	var mu sync.Mutex
	var size int64
	var readAt time.Time
	return func() int64 {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) < rereadAfter {
			return size
		}
		readAt = time.Now()
		if now := sizeFor(readLimit()); now != size {
			size = now
			changed(size)
		}
		return size
	}
}
