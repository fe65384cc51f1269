package process

import (
	"errors"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// A Mark tells which command a process descends from. It is carried as the soft
// RLIMIT_LOCKS, which the kernel does not use and every child inherits: through
// setsid, a double fork, an emptied environment and a change of user. Zero is no mark.
type Mark uint64

// The high bits of a mark are the agent's own, so that marks of two agents on one
// host, or a limit that a program sets, are not mistaken for each other.
const markCounterBits = 40

var (
	markPrefix = 1<<22 | rand.Uint64N(1<<22)
	lastMark   atomic.Uint64
)

// NewMark returns a mark that no process has.
func NewMark() Mark { return Mark(markPrefix<<markCounterBits | lastMark.Add(1)) }

// setMark marks a process, or the agent itself if pid is zero.
func setMark(pid int, mark Mark) error {
	limit := unix.Rlimit{Cur: uint64(mark), Max: unix.RLIM_INFINITY}
	if mark == 0 {
		limit.Cur = unix.RLIM_INFINITY
	}
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, &limit, nil)
}

// markOf returns the mark that a process carries, if it is one of this agent's.
func markOf(pid int) Mark {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit); errors.Is(err, unix.EPERM) {
		// Another user's limits are closed to the call, but open in /proc.
		text, _ := os.ReadFile(procPath(pid, "limits"))
		limit.Cur = uint64(threads.Field(text, "Max file locks"))
	}
	if limit.Cur>>markCounterBits != markPrefix {
		return 0
	}
	return Mark(limit.Cur)
}
