package process

import (
	"os"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

const (
	// A new pipe holds 64 KiB. These are the sizes of one in a crowd, and of a busy one.
	narrowPipe = narrowRead
	widePipe   = 256 << 10

	budgetPerUsualPipe = 512 << 10
	budgetPerWidePipe  = 4 << 20
)

// A pipeRoom sizes output pipes in step with the sandbox's memory. The sandbox is
// charged for what waits in them, and killing their writers frees none of it.
type pipeRoom struct {
	// usual is how many pipes may be open before new ones are narrowed.
	usual int64
	wide  *semaphore.Weighted
}

func newPipeRoom(budget int64) *pipeRoom {
	return &pipeRoom{usual: budget / budgetPerUsualPipe, wide: semaphore.NewWeighted(budget / budgetPerWidePipe)}
}

// FitPipes takes the size of the budget for commands' input and output. Until it is
// called, which must be before any Start, all pipes are narrow.
func (s *Spawner) FitPipes(budget int64) { s.pipes = newPipeRoom(budget) }

// narrowInCrowd takes the children's ends of new pipes. A terminal has no size, and stays as it is.
func (r *pipeRoom) narrowInCrowd(open int64, ends []*os.File) {
	for _, end := range ends {
		if end != nil && open > r.usual {
			_, _ = unix.FcntlInt(end.Fd(), unix.F_SETPIPE_SZ, narrowPipe)
		}
	}
}

// widen reports whether the pipe has taken one of the wide places.
func (r *pipeRoom) widen(fd uintptr) bool {
	if !r.wide.TryAcquire(1) {
		return false
	}
	_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, widePipe) // only a matter of speed
	return true
}
