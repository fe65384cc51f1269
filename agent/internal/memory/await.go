package memory

import (
	"context"
	"errors"
	"math"
	"time"
)

// Forever is the patience of a caller that waits until its context ends.
const Forever = time.Duration(math.MaxInt64)

var errStalled = errors.New("no memory has been given back")

// Await is Take that waits, in order of arrival, until ctx ends. It gives up
// once the queue has stood still for patience, so a slow machine refuses nobody.
func (s *Share) Await(ctx context.Context, n int64, patience time.Duration) error {
	// Asking a call's context for its channel starts a goroutine, which most calls can do without.
	if len(s.turn) == 0 && s.Take(n) {
		return nil
	}
	stalled := time.NewTimer(patience)
	defer stalled.Stop()
	var returned <-chan struct{}
	for turn := s.turn; ; {
		if turn == nil {
			if returned = s.budget.nextReturn(); s.Take(n) {
				s.servedAt.Store(new(time.Now()))
				return nil
			}
		}
		select {
		case turn <- struct{}{}:
			defer func() { <-s.turn }()
			turn = nil
		case <-returned:
		case <-stalled.C:
			servedAt := s.servedAt.Load()
			if servedAt == nil || time.Since(*servedAt) >= patience {
				return errStalled
			}
			stalled.Reset(patience - time.Since(*servedAt))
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
