package process

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
)

const (
	// A new pipe holds 64 KiB. These are the sizes of one among many, and of a busy one.
	narrowPipe = narrowRead
	widePipe   = 256 << 10

	budgetPerUsualPipe = 512 << 10
	budgetPerWidePipe  = 4 << 20
)

// A pipeSizer sizes output pipes in step with the sandbox's memory. The sandbox is
// charged for what waits in them, and killing their writers frees none of it.
type pipeSizer struct {
	budget memory.Size
	wide   atomic.Int64
}

// narrowIfMany takes the children's ends of new pipes. A terminal has no size, and stays as it is.
func (r *pipeSizer) narrowIfMany(open int64, ends []*os.File) {
	for _, end := range ends {
		if end != nil && open > r.budget()/budgetPerUsualPipe {
			_, _ = unix.FcntlInt(end.Fd(), unix.F_SETPIPE_SZ, narrowPipe)
		}
	}
}

// widen reports whether the budget allowed one more wide pipe.
func (r *pipeSizer) widen(fd uintptr) bool {
	if r.wide.Add(1) > r.budget()/budgetPerWidePipe {
		r.wide.Add(-1)
		return false
	}
	_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) // only a matter of speed
	return true
}
