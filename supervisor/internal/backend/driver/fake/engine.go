// Package fake is a container engine in memory, for tests. No program links it.
//
// An [Engine] holds containers, volumes and agents, and outlives the supervisors that use it.
// Each supervisor is a [Process], and has a [Driver] of its own. A test causes faults in two ways:
// the methods of Engine kill, hang and reboot from outside, and a [Hook] can stall, fail or crash
// each call. All waiting is on channels and timers, so the package works under testing/synctest.
//
// The contract suite in supervisor/drivertest runs on this driver and on the real ones.
package fake

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Images that every engine knows.
const (
	// Image is on the host.
	Image = "present"
	// RemoteImage must be pulled first.
	RemoteImage = "remote"
	// BrokenImage is on the host, and its containers fail to start.
	BrokenImage = "broken"
)

// A Step is the moment before or after a call takes effect.
type Step struct {
	// Call is a method of the driver, such as "Start", or a route of the agent, such as "exec".
	// "Event" is the delivery of a change to Watch.
	Call string
	// Sandbox is empty for a call that is about no one sandbox.
	Sandbox string
	// Agent is true for a route of the agent.
	Agent bool
	// Done is true after the effect, and before the caller has the answer.
	Done bool
}

// A Hook runs at each step, and may block to stall it. If it returns an error, a driver's call
// fails with it, an agent drops the connection, and an event is lost.
type Hook func(ctx context.Context, step Step) error

// Options describe an engine. The zero value behaves as Docker does.
type Options struct {
	// Pods makes it behave as Kubernetes does: a container is pending before it runs, only a volume
	// keeps files from one run to the next, and the driver has none of the optional interfaces.
	Pods bool
	Hook Hook
}

// An Engine is the host's side of the fake. It is safe for concurrent use.
type Engine struct {
	options Options
	// One server answers for all agents, so an idle sandbox costs no goroutine.
	server   *http.Server
	listener *listener
	running  sync.WaitGroup

	mu     sync.Mutex
	down   bool
	boot   string
	serial int
	images map[string]bool
	// users counts the containers of each image, so that the cost of a benchmark's fork is the supervisor's alone.
	users     map[string]int
	snapshots map[string]*snapshot
	sandboxes map[string]*sandbox
	watchers  map[*watcher]bool
	runs      map[Run]int
}

// A sandbox is all that exists under one name.
type sandbox struct {
	containers []*container
	// volumes has a second one only during a reset.
	volumes []*volume
}

type volume struct {
	driver.Volume
	files tree
}

// A Run names a command that an agent started.
type Run struct{ SandboxID, CommandID string }

// New starts an engine with no containers. The caller must close it.
func New(options Options) *Engine {
	if options.Hook == nil {
		options.Hook = func(context.Context, Step) error { return nil }
	}
	e := &Engine{
		options: options, listener: newListener(), boot: "host-0", snapshots: map[string]*snapshot{}, users: map[string]int{},
		images: map[string]bool{Image: true, BrokenImage: true}, sandboxes: map[string]*sandbox{}, watchers: map[*watcher]bool{}, runs: map[Run]int{},
	}
	e.server = newAgentServer()
	e.running.Go(func() { _ = e.server.Serve(e.listener) }) // It fails only when it is closed.
	return e
}

// Close ends every agent, and waits for the engine's goroutines.
func (e *Engine) Close() {
	e.Reboot()
	_ = e.server.Close()
	e.running.Wait()
}

// nextID returns a fresh id that sorts after the earlier ones.
func (e *Engine) nextID(prefix string) string {
	e.serial++
	return fmt.Sprintf("%s-%08d", prefix, e.serial)
}

// State returns what exists of each sandbox, even while the engine is down.
func (e *Engine) State() map[string]driver.Observation {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.gather(slices.Collect(maps.Values(e.sandboxes))...)
}

func (e *Engine) gather(sandboxes ...*sandbox) map[string]driver.Observation {
	var containers []*driver.Container
	var volumes []*driver.Volume
	for _, s := range sandboxes {
		for _, c := range s.containers {
			containers = append(containers, new(c.Container))
		}
		for _, v := range s.volumes {
			volumes = append(volumes, new(v.Volume))
		}
	}
	return driver.Gather(containers, volumes, e.boot)
}

// Runs returns how many times each command was started, over all agents.
func (e *Engine) Runs() map[Run]int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.runs)
}

// primary returns nil if the sandbox has no container under its own name.
func (e *Engine) primary(name string) *container {
	return e.find(name, func(c *container) bool { return c.ParkedAt.IsZero() })
}

func (e *Engine) find(name string, match func(*container) bool) *container {
	if s := e.sandboxes[name]; s != nil {
		if i := slices.IndexFunc(s.containers, match); i >= 0 {
			return s.containers[i]
		}
	}
	return nil
}

// agentOf takes the lock, and returns nil unless the container runs.
func (e *Engine) agentOf(ref driver.Ref) *agent {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.find(ref.Sandbox, func(c *container) bool { return c.ID == ref.ID }); c != nil {
		return c.agent
	}
	return nil
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
