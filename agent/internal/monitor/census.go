package monitor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// censusRest is how many times its own length the monitor rests after a census,
	// so that its share of a core is the same for ten processes and for ten thousand.
	censusRest = 30
	// longestRest keeps one census that was starved of CPU from blinding the monitor.
	longestRest = 10 * time.Second
	// longestLabel is how much of a command's text goes with each of its processes.
	longestLabel = 200
	// recentPast is how long a census may have been out of date and still say who has just been killed.
	recentPast = 3 * time.Second
)

// A census is what the monitor knows of the sandbox's processes.
type census struct {
	// taking is held for a whole census, and guards the three fields below it.
	taking sync.Mutex
	// dueSince is zero while nothing has stirred since entries were taken.
	dueSince time.Time
	next     time.Time
	entries  []process.Entry

	mu      sync.Mutex
	watches map[process.Mark]*Watch
	tallies map[process.Mark]tally
	// stored is the most that live and reaped processes have been seen to have written together.
	stored int64
}

// A tally sums the live processes of one command.
type tally struct {
	process.Usage
	processes int
}

func tallyOf(entries []process.Entry) map[process.Mark]tally {
	tallies := map[process.Mark]tally{}
	for i := range entries {
		e := &entries[i]
		t := tallies[e.Mark]
		t.processes++
		t.CPU, t.Memory = t.CPU+e.Usage.CPU, t.Memory+e.Usage.Memory
		t.Stored, t.Sent = t.Stored+e.Usage.Stored, t.Sent+e.Usage.Sent
		tallies[e.Mark] = t
	}
	return tallies
}

// count takes a census if one is needed now, or is due and the monitor has rested. It then announces what is pending.
func (m *Monitor) count(due, needed bool) {
	c := &m.census
	if needed {
		c.taking.Lock()
	} else if !c.taking.TryLock() {
		return
	}
	defer c.taking.Unlock()
	m.sampling.Lock()
	changes := m.pending
	m.pending = nil
	m.sampling.Unlock()

	began := time.Now()
	if due && c.dueSince.IsZero() {
		c.dueSince = began
	}
	current := c.dueSince.IsZero()
	if len(changes) == 0 && (current || began.Before(c.next)) {
		return
	}
	var earlier []process.Entry
	if current || began.Sub(c.dueSince) < recentPast {
		earlier = c.entries
	}
	reaped := m.tree.Stored()
	c.entries = nil
	if snapshot, err := m.tree.Snapshot(); err == nil { // else the events name nobody
		c.entries = m.tree.Measure(snapshot)
		m.tree.Demote(c.entries)
		c.record(tallyOf(c.entries), reaped)
	}
	c.dueSince, c.next = time.Time{}, time.Now().Add(min(censusRest*time.Since(began), longestRest))
	for _, change := range changes {
		m.announce(change, withDeparted(c.entries, earlier, change))
	}
	// The victim of a kill that has yet to be announced is kept for that event.
	if !slices.ContainsFunc(changes, isOOMKill) && m.killWaits() {
		c.entries = withDeparted(c.entries, earlier, killHit)
	}
}

var killHit = change{proto.EventLimitHit, proto.Pressure{Resource: proto.LimitMemory}}

func isOOMKill(c change) bool {
	return c.event == killHit.event && c.pressure.Resource == killHit.pressure.Resource
}

func (m *Monitor) killWaits() bool {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	return m.cgroup.hits().oomKills != m.announced.oomKills || slices.ContainsFunc(m.pending, isOOMKill)
}

func (c *census) record(tallies map[process.Mark]tally, reaped int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tallies = tallies
	for mark, t := range tallies {
		reaped += t.Stored
		if w := c.watches[mark]; w != nil {
			w.peak = w.peak.max(t)
		}
	}
	c.stored = max(c.stored, reaped)
}

func (t tally) max(other tally) tally {
	return tally{processes: max(t.processes, other.processes), Usage: process.Usage{
		CPU: max(t.CPU, other.CPU), Memory: max(t.Memory, other.Memory), Stored: max(t.Stored, other.Stored), Sent: max(t.Sent, other.Sent),
	}}
}

func (c *census) written(tree *process.Tree) int64 {
	reaped := tree.Stored()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored = max(c.stored, reaped)
	return c.stored
}

func (m *Monitor) describe(e *process.Entry) (proto.Process, Label) {
	label := m.label(e.Mark)
	p := proto.Process{
		PID: e.PID, PPID: e.PPID, UID: e.UID, Args: m.tree.Args(e), State: e.State, Threads: e.Threads,
		Memory: e.Usage.Memory, CPU: proto.MillisOf(e.OwnCPU), Written: e.Usage.Stored,
		CommandID: label.ID, Command: human.Cut(label.Text, longestLabel),
	}
	return p, label
}

// Processes lists the sandbox's processes by PID, the agent included.
func (m *Monitor) Processes() ([]proto.Process, error) {
	snapshot, err := m.tree.Snapshot()
	if err != nil {
		return nil, err
	}
	entries := append(m.tree.Measure(snapshot), snapshot.Agent)
	slices.SortFunc(entries, func(a, b process.Entry) int { return a.PID - b.PID })
	processes := make([]proto.Process, len(entries))
	for i := range entries {
		processes[i], _ = m.describe(&entries[i])
	}
	return processes, nil
}

// Alive lists the marks that processes had at the last census.
func (m *Monitor) Alive() []process.Mark {
	m.census.mu.Lock()
	defer m.census.mu.Unlock()
	return slices.Collect(maps.Keys(m.census.tallies))
}

// IsAlive reports whether a process had the mark at the last census.
func (m *Monitor) IsAlive(mark process.Mark) bool {
	m.census.mu.Lock()
	defer m.census.mu.Unlock()
	return m.census.tallies[mark].processes > 0
}
