// Package memory bounds what the agent holds for its callers, in step with the sandbox's memory limit.
// The agent is the OOM killer's last choice, but that is no help once it is the only process left.
package memory

import (
	"context"
	"sync"
)

const (
	// ownUse is about what the agent needs for itself in the smallest sandbox. It is taken off the total.
	ownUse = 2 << 20
	// SmallOutput is granted even when the budget is spent, so that short commands, their
	// input and their output still work. The number of commands and connections bounds it.
	SmallOutput = 4 << 10
	// TransferSize is about what the buffers of one file transfer take.
	TransferSize = 256 << 10
)

// A Budget is one total that every use of memory draws from. No one use may take more
// than about half of it, so none shuts the others out.
type Budget struct {
	// Output is commands' input and output.
	Output *Share
	// Requests is large JSON requests while they are read and decoded.
	Requests *Share
	// Transfers is the buffers of files on their way in or out.
	Transfers *Share
	// Sockets is what open WebSockets hold when their clients stall.
	Sockets *Share
	// Replies is replies that have to be built whole.
	Replies *Share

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
	b.Output = b.add(Share{always: SmallOutput})
	b.Requests = b.add(Share{})
	// One transfer is always allowed, so that files can be rescued from a sandbox that is jammed.
	b.Transfers = b.add(Share{guaranteed: TransferSize})
	b.Sockets = b.add(Share{less: ownUse})
	b.Replies = b.add(Share{})
	return b
}

func (b *Budget) add(s Share) *Share {
	s.budget, s.turn = b, make(chan struct{}, 1)
	b.shares = append(b.shares, &s)
	return &s
}

// Size is the most that one share may take.
func (b *Budget) Size() int64 { return b.size() }

// Total is the most that all shares may take together, in a budget of the given size.
func Total(size int64) int64 { return 2*size - ownUse }

// A Share is one use of a budget.
type Share struct {
	budget *Budget
	// less is how far the share's limit is below the budget's size.
	less int64
	// always is a claim that is never refused, and guaranteed how much the share may hold whatever the others do.
	always, guaranteed int64
	// turn is held by the first of those who wait, so that small claims cannot starve a large one.
	turn chan struct{}
	used int64
}

// Limit is the most that the share may take.
func (s *Share) Limit() int64 { return s.budget.size() - s.less }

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
	total := n
	for _, share := range b.shares {
		// Use past a share's limit has a bound of its own: see Overdraw.
		total += min(share.used, size-share.less)
	}
	fits := s.used+n <= size-s.less && total <= Total(size)
	if !fits && n > s.always && s.used+n > s.guaranteed {
		return false
	}
	s.used += n
	return true
}

// Await is Take that waits, in order of arrival, until ctx ends.
func (s *Share) Await(ctx context.Context, n int64) error {
	// Asking a call's context for its channel starts a goroutine, which most calls can do without.
	if len(s.turn) == 0 && s.Take(n) {
		return nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		returned := s.budget.nextReturn()
		if s.Take(n) {
			return nil
		}
		select {
		case <-returned:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *Budget) nextReturn() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.returned == nil {
		b.returned = make(chan struct{})
	}
	return b.returned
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
