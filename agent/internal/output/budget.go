package output

import "sync/atomic"

// trifle is granted even when the budget is spent, so that short commands, their
// input and their output still work. The number of commands and connections bounds it.
const trifle = 4 << 10

// A Budget bounds the memory that all commands' input and output hold together.
type Budget struct {
	// Reclaim, if set, frees something that is only kept in case it is asked for, and reports whether it could.
	Reclaim func() bool

	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit is the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Used is how much has been taken.
func (b *Budget) Used() int64 { return b.used.Load() }

// Take claims n bytes, if that many are left or can be reclaimed. Call it with no lock held.
func (b *Budget) Take(n int64) bool {
	for {
		used := b.used.Load()
		if n <= trifle || used+n <= b.limit {
			if b.used.CompareAndSwap(used, used+n) {
				return true
			}
		} else if b.Reclaim == nil || !b.Reclaim() {
			return false
		}
	}
}

// Return gives back n bytes.
func (b *Budget) Return(n int64) { b.used.Add(-n) }

// overdraw claims what a log cannot work without.
func (b *Budget) overdraw(n int64) { b.used.Add(n) }
