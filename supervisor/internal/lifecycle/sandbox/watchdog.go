package sandbox

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// Alive returns nil while every loop makes progress, whether or not the engine is up.
// A loop gives each of its calls a time limit, and is stuck only if it outlasts one.
func (m *Manager) Alive() error {
	if late := m.scanner.missedBy(); late > 0 {
		return fmt.Errorf("the look at the engine is %s overdue", human.Duration(late))
	}
	for _, b := range m.all() {
		_ = b.snapshot() // a lock that is never released holds the caller too
		if late := b.due.missedBy(); late > 0 {
			return fmt.Errorf("the loop of %s is %s overdue", b.Name, human.Duration(late))
		}
	}
	return nil
}

// A deadline is when a loop has promised to be heard from again.
type deadline struct{ at atomic.Pointer[time.Time] }

// within promises to be back after d, with slack for a loaded host.
func (dl *deadline) within(d time.Duration) {
	at := time.Now().Add(d + time.Minute)
	dl.at.Store(&at)
}

// lift is for a loop that has nothing to do.
func (dl *deadline) lift() { dl.at.Store(nil) }

func (dl *deadline) missedBy() time.Duration {
	if at := dl.at.Load(); at != nil {
		return time.Since(*at)
	}
	return 0
}
