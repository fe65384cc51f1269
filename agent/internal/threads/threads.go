// Package threads keeps the Go runtime from needing a new thread.
//
// Threads count against a sandbox's PID limit, and the runtime aborts when it
// cannot make one. It makes one whenever a goroutine lingers in a system call and
// no idle thread is left. So the agent makes its threads at boot ([Reserve]), does
// calls that may block behind a [Gate] or one at a time ([Brief]), and does those that
// cannot block without telling the scheduler ([Read], [Write]).
package threads

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Processors is the agent's GOMAXPROCS, whatever the host has.
const Processors = 2

// Spare is enough threads for the processors, the network poller, every gate's width and
// [Brief]. With the runtime's own they make 14, each of which is one of the host's PIDs.
// An agent without a reserve grows to 11 under a crowd of commands, sessions and copies.
const Spare = 9

// Reserve fixes GOMAXPROCS and leaves n idle threads, which the runtime never ends.
func Reserve(n int) {
	runtime.GOMAXPROCS(Processors)
	var locked, unlocked sync.WaitGroup
	locked.Add(n)
	for range n {
		unlocked.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	unlocked.Wait()
}

// Brief is held for system calls that many goroutines may make at once, and that sleep
// for a moment but never hang. Making a descriptor is one: it waits while the kernel
// grows their table. Closing a terminal is another. Take no other lock under it.
var Brief sync.Mutex

// FileWidth is the width that [Spare] allows for the gate of file transfers.
const FileWidth = 3

// gateTimeout is how long a caller waits for a gate whose calls all hang.
const gateTimeout = 30 * time.Second

// A Gate bounds how many goroutines are in a blocking system call.
type Gate struct{ slots chan struct{} }

// NewGate returns a gate that lets width calls through at once.
func NewGate(width int) *Gate { return &Gate{slots: make(chan struct{}, width)} }

// Do runs call on this goroutine once a slot is free. Call should wait for the
// kernel only, never for a client, and must not enter the same gate.
func (g *Gate) Do(ctx context.Context, call func() error) error {
	if err := g.Enter(ctx); err != nil {
		return err
	}
	defer g.Leave()
	return call()
}

// Leave gives back the slot that Enter took.
func (g *Gate) Leave() { <-g.slots }

// Enter is the first half of Do, for a caller that leaves whenever it waits for a client.
func (g *Gate) Enter(ctx context.Context) error {
	select {
	case g.slots <- struct{}{}:
	default:
		select {
		case g.slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(gateTimeout):
			return proto.CodeBusy.Errorf("cannot reach the file system: earlier calls have hung for %v", gateTimeout).
				WithHint("check the sandbox's mounts, then try again")
		}
	}
	return nil
}
