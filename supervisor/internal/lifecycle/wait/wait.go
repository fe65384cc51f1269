// Package wait has the ways in which the goroutines of a sandbox wait for each other and for time.
package wait

import (
	"context"
	"sync"
	"time"
)

// A Signal wakes one goroutine. Several raises before it wakes count as one.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

// Changes lets goroutines wait for a condition on several [Value]s. The zero value is ready for use.
type Changes struct {
	mu   sync.Mutex
	next chan struct{}
}

// Until calls done after each change, and reports whether it returned true before ctx ended.
func (c *Changes) Until(ctx context.Context, done func() bool) bool {
	for {
		c.mu.Lock()
		if c.next == nil {
			c.next = make(chan struct{})
		}
		next := c.next
		c.mu.Unlock()
		if done() {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-next:
		}
	}
}

// A Value is published by one part of a sandbox and read by any.
type Value[T any] struct {
	changes *Changes
	value   T
}

// NewValue returns a value whose updates wake those who wait on changes.
func NewValue[T any](changes *Changes, value T) *Value[T] { return &Value[T]{changes, value} }

// Get returns the present value.
func (v *Value[T]) Get() T {
	v.changes.mu.Lock()
	defer v.changes.mu.Unlock()
	return v.value
}

// Update calls change with a lock held, so change must not block or use another Value.
func (v *Value[T]) Update(change func(*T)) {
	c := v.changes
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&v.value)
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}
