// Package memory bounds what the agent holds for its callers, in step with the sandbox's memory limit.
// The agent is the OOM killer's last choice, but that is no help once it is the only process left.
package memory

import (
	"sync"
	"sync/atomic"
	"time"
)

// About what one of each takes, the kernel's buffers included.
const (
	CommandSize    = 128 << 10
	ConnectionSize = 32 << 10
	// SocketSize is a WebSocket whose client has stalled.
	SocketSize   = 256 << 10
	TransferSize = 256 << 10
)

const (
	// SmallOutput is granted even when the budget is spent, so that short commands, their
	// input and their output still work. The number of commands and connections bounds it.
	SmallOutput = 4 << 10
	maxCommands = 512
)

// A Budget is one total that every use of memory draws from. No one use may take more
// than about half of it, so none shuts the others out.
type Budget struct {
	// Output is commands' input and output.
	Output *Share
	// Requests is large JSON requests while they are read and decoded.
	Requests *Share
	// Replies is replies that have to be built whole.
	Replies *Share
	// These are taken in units of the sizes above.
	Commands, Connections, Sockets, Transfers *Share

	size    Size
	reclaim func() bool

	mu     sync.Mutex
	shares []*Share
	// returned, if anyone waits, is closed when memory is given back.
	returned chan struct{}
}

// NewBudget returns an unused budget. Reclaim frees something that is only kept in case
// it is asked for, and reports whether there was any.
func NewBudget(size Size, reclaim func() bool) *Budget {
	b := &Budget{size: size, reclaim: reclaim}
	whole := func(size int64) bounds { return bounds{limit: size} }
	b.Requests, b.Replies = b.add(whole), b.add(whole)
	b.Output = b.add(func(size int64) bounds { return bounds{limit: outputLimit(size)} })
	b.Sockets = b.add(func(size int64) bounds { return bounds{limit: socketLimit(size)} })
	// What is reserved lets a caller inspect a jammed sandbox, end its commands and rescue its files.
	b.Commands = b.add(func(size int64) bounds {
		return bounds{min(size, maxCommands*CommandSize), min(socketLimit(size)/2, 32*CommandSize)}
	})
	b.Connections = b.add(func(size int64) bounds { return bounds{size, min(size/8, 64*ConnectionSize)} })
	// Transfers wait their turn, so they leave enough for the connections of those that wait.
	b.Transfers = b.add(func(size int64) bounds { return bounds{size / 2, TransferSize} })
	return b
}

func (b *Budget) add(rule func(size int64) bounds) *Share {
	s := &Share{budget: b, bounds: rule, turn: make(chan struct{}, 1)}
	b.shares = append(b.shares, s)
	return s
}

// Size is the most that one share may take.
func (b *Budget) Size() int64 { return b.size() }

// What is taken off these two matters only in a small sandbox, where it leaves room for what is reserved.
func outputLimit(size int64) int64 { return size - 3<<19 }
func socketLimit(size int64) int64 { return size - 2<<20 }

// MaxSockets is how many WebSockets fit in a budget of the given size.
func MaxSockets(size int64) int64 { return socketLimit(size) / SocketSize }

// total is the most that all shares may take together beyond what is reserved for them.
// It lets every stream carry a flood, and is more than any one share may take.
func total(size int64) int64 { return outputLimit(size) + socketLimit(size) }

// bounds are the most that a share may take, and how much of that it gets whatever the others hold.
type bounds struct{ limit, reserved int64 }

// counted is how much of a share's use counts against the total. Use past the limit has a bound of its own: see Overdraw.
func (b bounds) counted(used int64) int64 { return max(0, min(used, b.limit)-b.reserved) }

// A Share is one use of a budget.
type Share struct {
	budget *Budget
	bounds func(size int64) bounds
	// turn is held by the first of those who wait, so that small claims cannot starve a large one.
	turn chan struct{}
	// servedAt is when one of those last got its claim.
	servedAt atomic.Pointer[time.Time]
	used     int64
}

// Limit is the most that the share may take.
func (s *Share) Limit() int64 { return s.bounds(s.budget.size()).limit }

// Used is how much it has taken.
func (s *Share) Used() int64 {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.used
}

// Take claims n bytes, if that many are left or can be reclaimed. Call it with no lock held.
func (s *Share) Take(n int64) bool {
	for !s.claim(n) {
		// What is reclaimed is output, which does not help another share that is at its own limit.
		if s != s.budget.Output && s.Used()+n > s.Limit() || !s.budget.reclaim() {
			return false
		}
	}
	return true
}

func (s *Share) claim(n int64) bool {
	b := s.budget
	size := b.size()
	b.mu.Lock()
	defer b.mu.Unlock()
	own := s.bounds(size)
	all := own.counted(s.used+n) - own.counted(s.used)
	for _, share := range b.shares {
		all += share.bounds(size).counted(share.used)
	}
	fits := s.used+n <= own.reserved || s.used+n <= own.limit && all <= total(size)
	if !fits && (s != b.Output || n > SmallOutput) {
		return false
	}
	s.used += n
	return true
}

// Return gives back n bytes.
func (s *Share) Return(n int64) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	s.used -= n
	if b.returned != nil {
		close(b.returned)
		b.returned = nil
	}
}

// Overdraw claims what a running command cannot do without. The number of commands bounds it.
func (s *Share) Overdraw(n int64) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.used += n
}
