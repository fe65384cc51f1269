package docker

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// An eventCache holds each container's latest events, and its description until an event makes that stale.
type eventCache struct {
	mu         sync.Mutex
	containers map[string]*cachedContainer
	// clock counts events. A description is stale if the clock has passed the value at which it was made.
	clock uint64
	// watchedSince is the clock when the stream was last opened or lost.
	watchedSince uint64
	watching     bool
	lostAt       time.Time
}

type cachedContainer struct {
	history
	changed     uint64
	description *driver.Container
	status      container.ContainerState
	described   uint64
}

// A history is the latest of each event that bears on a container's end.
type history struct {
	signal      int
	signaledAt  time.Time
	stopAskedAt time.Time
	oomAt       time.Time
	diedAt      time.Time
}

func (h *history) note(event events.Message) {
	at := time.Unix(0, event.TimeNano)
	switch event.Action {
	case events.ActionKill:
		h.signal, _ = strconv.Atoi(event.Actor.Attributes["signal"])
		h.signaledAt = at
		if h.signal == driver.StopSignal || h.signal == gVisorStopSignal {
			h.stopAskedAt = at
		}
	case events.ActionOOM:
		h.oomAt = at
	case events.ActionDie, "died":
		h.diedAt = at
	default:
	}
}

func newEventCache() *eventCache { return &eventCache{containers: map[string]*cachedContainer{}} }

func (m *eventCache) of(id string) *cachedContainer {
	if m.containers[id] == nil {
		m.containers[id] = &cachedContainer{}
	}
	return m.containers[id]
}

func (m *eventCache) note(event events.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clock++
	if event.Action == events.ActionDestroy {
		delete(m.containers, event.Actor.ID)
		return
	}
	r := m.of(event.Actor.ID)
	r.changed = m.clock
	r.note(event)
}

func (m *eventCache) setWatching(watching bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watching && !watching {
		m.lostAt = time.Now()
	}
	m.clock++
	m.watching, m.watchedSince = watching, m.clock
}

// now returns the clock. Read it before an inspection, and pass it to keep afterwards.
func (m *eventCache) now() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.clock
}

func (m *eventCache) keep(c *driver.Container, status container.ContainerState, described uint64) {
	if c.State == driver.Stopping {
		return // Its last event may have come already, and then nothing would remove the entry.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.of(c.ID)
	r.description, r.status, r.described = c, status, described
}

// retain forgets the containers that a full list lacks, whose last event may have been
// missed. One that had an event since the list was asked for is too new to be in it.
func (m *eventCache) retain(listed []container.Summary, asked uint64) {
	exists := make(map[string]bool, len(listed))
	for _, summary := range listed {
		exists[summary.ID] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.containers, func(id string, r *cachedContainer) bool { return !exists[id] && r.changed <= asked })
}

// unchanged returns the kept description, if neither an event nor the summary says otherwise.
func (m *eventCache) unchanged(summary container.Summary) *driver.Container {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.containers[summary.ID]
	if r == nil || r.description == nil || !m.watching || r.described < max(r.changed, m.watchedSince) ||
		r.status != summary.State || !slices.Contains(summary.Names, "/"+r.description.Name) {
		return nil
	}
	return r.description
}

func (m *eventCache) historyOf(id string) (h history, engineLostAt time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.containers[id]; r != nil {
		h = r.history
	}
	return h, m.lostAt
}
