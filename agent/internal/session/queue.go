package session

import (
	"context"
	"slices"
	"sync"
)

// A queue gives out one turn at a time, in the order asked for.
type queue struct {
	mu sync.Mutex
	// The first in line has the turn. Closing its channel tells one that waited.
	line []chan struct{}
}

// take returns with the turn. If it has to wait, it calls waiting once its place is settled.
func (q *queue) take(ctx context.Context, waiting func()) error {
	turn := make(chan struct{})
	q.mu.Lock()
	q.line = append(q.line, turn)
	first := len(q.line) == 1
	q.mu.Unlock()
	if first {
		return nil
	}
	waiting()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		q.mu.Lock()
		defer q.mu.Unlock()
		q.remove(slices.Index(q.line, turn))
		return context.Cause(ctx)
	}
}

// pass gives the turn up.
func (q *queue) pass() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(0)
}

func (q *queue) remove(i int) {
	if q.line = slices.Delete(q.line, i, i+1); i == 0 && len(q.line) > 0 {
		close(q.line[0])
	}
}
