package plan

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Facts are what is known of a sandbox at one moment.
type Facts struct {
	Now time.Time
	// Err says why the engine could not be asked. The observation is then not valid.
	Err error
	driver.Observation
	// Agent is the state of the current container's agent.
	Agent     AgentState
	Readiness Readiness
	// LinkRefused is set if that agent has tried to connect, and the host does not let it.
	LinkRefused *proto.Error
	// Throttled is true if the current container has lately been held back by its CPU limit.
	Throttled bool
	// StarvedAt is when its agent last missed a probe for that reason, if it has not answered since.
	StarvedAt time.Time
	// Urgent is true while a kill or a timeout is overdue.
	Urgent bool
	// Unadmitted says why the host does not admit a sandbox whose create is in the queue, or is empty.
	Unadmitted string
	// AgentOutput holds the lines that the agent printed, if it ended while a request waited for it.
	AgentOutput []string
}

// An AgentState says how an agent answers its probes. The states are ordered from Answering to the worst.
type AgentState int

// Agent states.
const (
	Awaited      AgentState = iota // It has not answered since its container was started or unpaused.
	Answering                      // It answered the latest probe, or has only just missed one.
	Unresponsive                   // It has missed enough probes to be reported.
	Hung                           // It has been unresponsive for long enough to be restarted.
	Unreachable                    // It cannot be reached until its container is restarted.
)

func (f Facts) containers() []*driver.Container {
	if f.Primary == nil {
		return f.Backups
	}
	return slices.Concat([]*driver.Container{f.Primary}, f.Backups)
}

func (f Facts) find(id string) *driver.Container {
	for _, c := range f.containers() {
		if c.ID == id {
			return c
		}
	}
	return nil
}

// live reports whether c has been started and has not ended.
func live(c *driver.Container) bool {
	return c != nil && c.State != driver.Created && c.State != driver.Exited
}

func is(c *driver.Container, state driver.State) bool { return c != nil && c.State == state }
