package monitor

import (
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxReserve = 8 << 20
	// reserveMargin is how near the memory limit the tmpfs mounts must be able to come for a reserve to be kept.
	reserveMargin = 32 << 20
	// minHeadroom is the free memory below which a new process would get the agent killed.
	minHeadroom = 1 << 20
)

// A reserve is memory that the agent holds in order to give it back. Killing a
// process frees nothing that it wrote to a tmpfs, so a tmpfs can leave the agent as
// the OOM killer's only choice. The agent then frees the reserve and works in that
// memory until the files are removed. Most sandboxes cannot get there, and keep none.
type reserve struct {
	fd   int
	held int64
}

func newReserve() reserve {
	fd, _ := unix.MemfdCreate("bulkhead-reserve", unix.MFD_CLOEXEC) // without one, resizing fails
	return reserve{fd: fd}
}

// wantedReserve is how much to hold, given how much is held.
func wantedReserve(held int64, memory *proto.MemoryUse, disks []proto.DiskUse, oomKill bool) int64 {
	inTmpfs, capacity := tmpfsTotals(disks)
	if memory == nil || memory.Limit == 0 || capacity < memory.Limit-reserveMargin {
		return 0
	}
	full, free := min(maxReserve, memory.Limit/16), memory.Limit-memory.Used
	switch {
	case free >= 4*full:
		return full
	case oomKill && inTmpfs > memory.Limit/2:
		return held / 2 // half, in case the mistake is made again
	}
	return held
}

func (r *reserve) resize(size int64) {
	if size < r.held && unix.Ftruncate(r.fd, size) == nil || size > r.held && unix.Fallocate(r.fd, 0, 0, size) == nil {
		r.held = size
	}
}

// memoryExhausted reports whether files in a tmpfs have left no memory for a new process.
func memoryExhausted(memory *proto.MemoryUse, disks []proto.DiskUse) bool {
	inTmpfs, _ := tmpfsTotals(disks)
	return memory != nil && memory.Limit > 0 && inTmpfs > memory.Limit/2 && memory.Limit-memory.Used < minHeadroom
}
