package dialect

import "sync"

const memoryLimit = 4096

// Memory holds the little that these protocols need a server to keep about a
// session and the native API does not. Its zero value is ready.
type Memory struct {
	mu       sync.Mutex
	sessions map[sessionKey]sessionNote
}

type sessionKey struct{ sandbox, session string }

// A sessionNote is zero for a session that waits at its prompt.
type sessionNote struct {
	// command went on after its reply, and offset is how much of its output was read.
	command     string
	offset      int64
	interactive bool
	// closed is set after /close, which ends a shell and leaves its name.
	closed bool
}

func (c Call) note(session string) sessionNote {
	c.Memory.mu.Lock()
	defer c.Memory.mu.Unlock()
	return c.Memory.sessions[sessionKey{c.Sandbox, session}]
}

func (c Call) setNote(session string, note sessionNote) {
	m, key := c.Memory, sessionKey{c.Sandbox, session}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.sessions, key)
	if note == (sessionNote{}) {
		return
	}
	if m.sessions == nil {
		m.sessions = map[sessionKey]sessionNote{}
	}
	// Notes outlive their sandboxes, so at the limit any one is dropped.
	for other := range m.sessions {
		if len(m.sessions) < memoryLimit {
			break
		}
		delete(m.sessions, other)
	}
	m.sessions[key] = note
}
