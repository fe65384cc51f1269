package wait

import (
	"context"
	"sync"
)

// Locks has a lock for each key, and stores only those that are held. The zero value is ready for use.
type Locks[K comparable] struct {
	mu sync.Mutex
	// held has a channel for each lock, which is closed at its release.
	held map[K]chan struct{}
}

// Lock waits until it has the key's lock, or until ctx ends.
func (l *Locks[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		holder := l.holder(key, mine)
		if holder == mine {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, key)
				close(mine)
			}, nil
		}
		select {
		case <-holder:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// holder gives the lock to candidate if it is free, and returns who has it.
func (l *Locks[K]) holder(key K, candidate chan struct{}) chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[K]chan struct{}{}
	}
	if l.held[key] == nil {
		l.held[key] = candidate
	}
	return l.held[key]
}
