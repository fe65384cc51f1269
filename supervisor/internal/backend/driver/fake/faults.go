package fake

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Exit statuses, as Docker reports them.
const (
	exitPanicked = 2
	exitKilled   = 137
	exitLost     = 255
)

// The ways in which a run ends.
var (
	endStopped  = driver.End{Stopped: true, Signal: driver.StopSignal}
	endKilled   = driver.End{ExitCode: exitKilled, Signal: 9}
	endPanicked = driver.End{ExitCode: exitPanicked, Unasked: true}
	endOOM      = driver.End{ExitCode: exitKilled, Unasked: true, OOM: true}
)

// Kill is docker kill. Like each fault of one sandbox, it does nothing unless the primary container runs.
func (e *Engine) Kill(sandbox string) {
	e.ifRunning(sandbox, func(c *container) { e.end(c, endKilled) })
}

// CrashAgent ends a container as a panic of its agent would.
func (e *Engine) CrashAgent(sandbox string) {
	e.ifRunning(sandbox, func(c *container) { e.end(c, endPanicked) })
}

// OOMKill ends a container as the kernel would for lack of memory.
func (e *Engine) OOMKill(sandbox string) {
	e.ifRunning(sandbox, func(c *container) { e.end(c, endOOM) })
}

// Pause is docker pause. Pods cannot be paused.
func (e *Engine) Pause(sandbox string) {
	if !e.options.Pods {
		e.ifRunning(sandbox, func(c *container) { e.setPaused(c, true) })
	}
}

// HangAgent stops an agent from answering for the rest of its run. Its container is still running.
func (e *Engine) HangAgent(sandbox string) {
	e.ifRunning(sandbox, func(c *container) { c.agent.set(func() { c.agent.hung = true }) })
}

// Starve fills a sandbox with busy processes. While its CPU limit is below one core, they delay each
// of its agent's answers, and its end. They run for the rest of the run, or until it is called with no delay.
func (e *Engine) Starve(sandbox string, delay time.Duration) {
	e.ifRunning(sandbox, func(c *container) { c.agent.setCPU(c.Limits.CPUs, delay) })
}

func (e *Engine) ifRunning(sandbox string, change func(*container)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.primary(sandbox); c != nil && c.agent != nil {
		change(c)
	}
}

// Down is kill -9 for the engine. Its containers run on, and their agents can still be reached.
func (e *Engine) Down() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.down = true
	e.notify("")
}

// Up brings the engine back. Without liveRestore it ends the containers that it finds running, as Docker does.
func (e *Engine) Up(liveRestore bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.down && !liveRestore && !e.options.Pods {
		e.endAll(driver.End{ExitCode: exitLost, EngineRestarted: true})
	}
	e.down = false
	e.notify("")
}

// Reboot ends every container, and gives the host a new boot id. It loses no file that was written.
func (e *Engine) Reboot() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.boot = e.nextID("host")
	e.endAll(driver.End{ExitCode: exitLost, EngineRestarted: true, HostRebooted: true})
}

func (e *Engine) endAll(end driver.End) {
	for _, s := range e.sandboxes {
		for _, c := range s.containers {
			e.end(c, end)
		}
	}
}
