package process

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// A Mark tells which command a process descends from. It is carried as the soft
// limit of markResource, which the kernel does not use and every child inherits: through
// setsid, a double fork, an emptied environment, a change of user and sudo. Zero is no mark.
type Mark uint64

// The high bits of a mark are the agent's own, so that marks of two agents on one
// host, or a limit that a program sets, are not mistaken for each other.
const markCounterBits = 40

var (
	markPrefix = 1<<22 | rand.Uint64N(1<<22)
	lastMark   atomic.Uint64
	markLimit  = hardLimitForMarks()
	// markRow is the resource's name in /proc/PID/limits.
	markResource, markRow = resourceForMarks()
)

// resourceForMarks is the limit on file locks, or where that cannot be set at all, as under gVisor, that on resident memory.
func resourceForMarks() (resource int, row string) {
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &own) == nil && unix.Setrlimit(unix.RLIMIT_LOCKS, &own) == nil {
		return unix.RLIMIT_LOCKS, "Max file locks"
	}
	return unix.RLIMIT_RSS, "Max resident set"
}

// hardLimitForMarks returns the hard limit that goes with every mark.
//
// On Debian and its derivatives, the PAM module behind sudo, su and runuser resets all limits to
// those of PID 1. A hard limit below PID 1's makes that one call fail, which the module only logs,
// so the mark stays. Other distributions' module changes only the limits that are configured and
// refuses the session if it cannot, so there the hard limit is left alone.
func hardLimitForMarks() uint64 {
	if unix.Access("/etc/debian_version", unix.F_OK) == nil {
		return math.MaxInt64
	}
	return unix.RLIM_INFINITY
}

// NewMark returns a mark that no process has.
func NewMark() Mark { return Mark(markPrefix<<markCounterBits | lastMark.Add(1)) }

func (m Mark) limit() unix.Rlimit { return unix.Rlimit{Cur: uint64(m), Max: markLimit} }

// canMark is false if the container's own limit on file locks leaves no room for marks.
func canMark() bool {
	var own unix.Rlimit
	_ = unix.Getrlimit(markResource, &own) // fails only for a bad argument
	return own.Max >= markLimit
}

// markOf returns the mark that a process carries, if it is one of this agent's.
func markOf(pid int) Mark {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, markResource, nil, &limit); errors.Is(err, unix.EPERM) {
		// The call refuses to read another user's limits, but anyone may read them in /proc.
		text, _ := os.ReadFile(procPath(pid, "limits"))
		limit.Cur = uint64(threads.Field(text, markRow))
	}
	if limit.Cur>>markCounterBits != markPrefix {
		return 0
	}
	return Mark(limit.Cur)
}
