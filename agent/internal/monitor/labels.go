package monitor

import (
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
)

// A Label names the command that a mark belongs to.
type Label struct {
	ID, Text string
	// Private is true if its processes' arguments may hold values that must not be logged.
	Private bool
}

// Labels is the table in which the registry of commands names marks, and the monitor looks them up.
// The zero value is an empty table.
type Labels struct {
	mu     sync.Mutex
	byMark map[process.Mark]Label
}

// Set names a mark until it is deleted.
func (l *Labels) Set(mark process.Mark, label Label) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byMark == nil {
		l.byMark = map[process.Mark]Label{}
	}
	l.byMark[mark] = label
}

// Delete removes a mark's label.
func (l *Labels) Delete(mark process.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byMark, mark)
}

// Get returns the zero label for a mark that has none.
func (l *Labels) Get(mark process.Mark) Label {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byMark[mark]
}
