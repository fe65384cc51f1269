package daemon

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// budgetPerQueuedLog sizes the queue of log records, which is copied twice as it is written.
	budgetPerQueuedLog = 8
	// heapAllowance is the agent's heap beside one full share of its budget, past which it collects garbage harder.
	// A small sandbox allows less, so that this happens well before its limit.
	heapAllowance = 24 << 20
	// gcPercent trades a little time for memory, which is what a host full of sandboxes runs out of.
	gcPercent = 35
	// worthTrimming is how much must have been allocated for a trim to be worth a collection.
	worthTrimming = 2 << 20
)

// boundHeap tunes the collector for a budget of the given size.
func boundHeap(budget int64) {
	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(budget + min(heapAllowance, budget*3/4))
}

// trimmer returns a function that hands free memory back to the kernel, which the runtime would take minutes to do.
func trimmer() func() {
	var trimmedAt uint64
	return func() {
		var stats runtime.MemStats
		if runtime.ReadMemStats(&stats); stats.TotalAlloc-trimmedAt >= worthTrimming {
			trimmedAt = stats.TotalAlloc
			debug.FreeOSMemory()
		}
	}
}

// unmapProgram drops the program's code and constants from the agent's resident set;
// they come back from the page cache as they are used. The libraries' initializers have
// touched a megabyte that is never needed again, and that the OOM killer would count.
func unmapProgram() {
	// Unlike other read-only parts of a program, these two are never relocated.
	code, constant := reflect.ValueOf(unmapProgram).Pointer(), uintptr(unsafe.Pointer(unsafe.StringData(usage)))
	self, _ := procfs.Self()
	mappings, _ := self.ProcMaps() // with none, the pages stay
	for _, m := range mappings {
		holds := func(address uintptr) bool { return m.StartAddr <= address && address < m.EndAddr }
		if !m.Perms.Write && m.Inode != 0 && (holds(code) || holds(constant)) {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
