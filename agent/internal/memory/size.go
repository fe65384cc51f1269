package memory

import (
	"cmp"
	"sync"
	"time"
)

const (
	leastSize = 4 << 20
	mostSize  = 256 << 20
	// rereadAfter is how long a reading of the memory limit is used.
	rereadAfter = 200 * time.Millisecond
)

// A Size returns the present size of the budget, from which each of the agent's bounds is derived.
type Size func() int64

// Fixed is a size that never changes.
func Fixed(size int64) Size { return func() int64 { return size } }

// Follow returns a size that is a quarter of the sandbox's memory limit, which can be changed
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
		if now := max(leastSize, min(cmp.Or(readLimit()/4, mostSize), mostSize)); now != size {
			size = now
			changed(size)
		}
		return size
	}
}
