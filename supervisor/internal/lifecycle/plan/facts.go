package plan

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Facts are what is known of a sandbox at one moment.
type Facts struct {
	Now time.Time
	// Err says why the engine could not be asked. The observation then means nothing.
	Err error
	driver.Observation
	// Agent is about the run of the current container.
	Agent Agent
	// LastWords are the lines that the agent printed, if a run on trial has ended.
	LastWords []string
}

// Agent says how an agent answers its probes.
type Agent int

// An agent is Awaited until it first answers after a start or a pause. One that stays
// Unresponsive becomes Hung. One that is CutOff can never be reached in this run.
const (
	Awaited Agent = iota
	Answering
	Unresponsive
	Hung
	CutOff
)

// Current is the container that stands for the sandbox: the primary, or else the newest backup.
func (f Facts) Current() *driver.Container {
	if f.Primary == nil && len(f.Backups) > 0 {
		return f.Backups[0]
	}
	return f.Primary
}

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
