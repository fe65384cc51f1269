package session

import (
	"context"
	"slices"
	"sync"
)

// A queue gives out one turn at a time, in the order asked for.
type queue struct {
	mu sync.Mutex
	// The first waiter has the turn. Its channel is closed when the turn passes to it.
	waiters []chan struct{}
}

// take returns with the turn. If it has to wait, it calls waiting once it has its place in the queue.
func (q *queue) take(ctx context.Context, waiting func()) error {
	turn := make(chan struct{})
	q.mu.Lock()
	q.waiters = append(q.waiters, turn)
	first := len(q.waiters) == 1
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
		q.remove(slices.Index(q.waiters, turn))
		return context.Cause(ctx)
	}
}

// release passes the turn to the next waiter.
func (q *queue) release() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(0)
}

func (q *queue) remove(i int) {
	if q.waiters = slices.Delete(q.waiters, i, i+1); i == 0 && len(q.waiters) > 0 {
		close(q.waiters[0])
	}
}
