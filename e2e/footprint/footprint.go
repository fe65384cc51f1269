// Package footprint reads what a running process costs, for the benchmark and the soak.
package footprint

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// A Footprint is a process's cost at one moment.
type Footprint struct {
	Resident, PeakResident int64
	Descriptors, Threads   int
	// CPU is the time that its living threads have run.
	CPU time.Duration
}

// Of reads the footprint of a process of this machine.
func Of(pid int) (Footprint, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Footprint{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return Footprint{}, err
	}
	f := Footprint{Resident: int64(status.VmRSS), PeakResident: int64(status.VmHWM)}
	if f.Descriptors, err = process.FileDescriptorsLen(); err != nil {
		return f, err
	}
	threads, err := procfs.AllThreads(pid)
	f.Threads = len(threads)
	for _, thread := range threads {
		// The scheduler counts nanoseconds, where stat's ticks would miss a short wake.
		var ran time.Duration
		if text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/schedstat", pid, thread.PID)); err == nil {
			_, _ = fmt.Sscan(string(text), &ran) // a thread that has just ended counts for nothing
		}
		f.CPU += ran
	}
	return f, err
}
