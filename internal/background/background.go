// Package background runs the agent's goroutines and timers so that a panic in one
// does not end the process. The agent is PID 1, and its end is the sandbox's.
//
// A function given to this package should release its locks and close its channels
// with defer, so that nothing waits for ever on one that has panicked.
package background

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

const (
	maxReport = 8 << 10
	// restartDelay keeps a loop that panics at once from taking a core and flooding the log.
	restartDelay = time.Second
)

var panics = make(chan string, 8)

// Panics carries the value and stack of each panic, for the agent's log. One that
// finds the channel full is only printed on stderr, as all are.
func Panics() <-chan string { return panics }

// Run calls work on this goroutine, and reports whether it returned without a panic.
func Run(work func()) (returned bool) {
	defer func() {
		if cause := recover(); cause != nil {
			report := human.Cut(fmt.Sprintf("panic in background work: %v\n%s", cause, debug.Stack()), maxReport)
			select {
			case panics <- report:
			default:
			}
			fmt.Fprintln(os.Stderr, report)
		}
	}()
	work()
	return true
}

// Go is the go statement.
func Go(work func()) { go Run(work) }

// Loop is [Go] for work that the agent cannot do without. It is called again after each panic.
func Loop(work func()) {
	go func() {
		for !Run(work) {
			time.Sleep(restartDelay)
		}
	}()
}

// AfterFunc is [time.AfterFunc].
func AfterFunc(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() { Run(work) })
}

// AfterDone is [context.AfterFunc].
func AfterDone(ctx context.Context, work func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() { Run(work) })
}
