package output

import "sync/atomic"

// A Budget bounds the memory that all logs hold together.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit is the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Used is how much has been taken.
func (b *Budget) Used() int64 { return b.used.Load() }

// Take claims n bytes, if that many are left.
func (b *Budget) Take(n int64) bool {
	for {
		used := b.used.Load()
		if n > 0 && used+n > b.limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// Return gives back n bytes.
func (b *Budget) Return(n int64) { b.used.Add(-n) }

// overdraw claims the little that a log cannot work without.
func (b *Budget) overdraw(n int64) { b.used.Add(n) }
