package sandbox

import "sync"

// An index holds the sandboxes that are not deleted.
type index struct {
	mu sync.RWMutex
	// reserved has every name that is taken. Callers find a sandbox only once it is in visible, by name and by id.
	reserved, visible map[string]*handle
}

// reserve gives a sandbox its name, unless that is taken.
func (x *index) reserve(h *handle) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.reserved[h.Name] != nil {
		return false
	}
	x.reserved[h.Name] = h
	return true
}

func (x *index) show(h *handle) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.reserved[h.Name] == h {
		x.visible[h.Name], x.visible[h.ID] = h, h
	}
}

func (x *index) release(h *handle) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.reserved[h.Name] == h {
		delete(x.reserved, h.Name)
		delete(x.visible, h.Name)
		delete(x.visible, h.ID)
	}
}

// get returns nil unless a sandbox has ref as its name or id.
func (x *index) get(ref string) *handle {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.visible[ref]
}

func (x *index) all() []*handle {
	x.mu.RLock()
	defer x.mu.RUnlock()
	handles := make([]*handle, 0, len(x.reserved))
	for ref, h := range x.visible {
		if ref == h.ID {
			handles = append(handles, h)
		}
	}
	return handles
}
