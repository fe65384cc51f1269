package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	topSize     = 5
	// recentPast is how old a census may be and still say who has just been killed.
	recentPast = 3 * time.Second
)

// A census is what the monitor knows of the sandbox's processes.
type census struct {
	// taking is held for a whole census, and guards the four fields below it.
	taking  sync.Mutex
	due     bool
	next    time.Time
	takenAt time.Time
	entries []process.Entry

	mu      sync.Mutex
	watches map[process.Mark]*Watch
	tallies map[process.Mark]tally
	// stored is the most that live and reaped processes have been seen to have written together.
	stored int64
}

// A tally sums the live processes of one command.
type tally struct {
	process.Usage
	processes, threads int
}

func tallyOf(entries []process.Entry) map[process.Mark]tally {
	tallies := map[process.Mark]tally{}
	for i := range entries {
		e := &entries[i]
		t := tallies[e.Mark]
		t.processes, t.threads = t.processes+1, t.threads+e.Threads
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
	if c.due = c.due || due; len(changes) == 0 && (!c.due || began.Before(c.next)) {
		return
	}
	var earlier []process.Entry
	if began.Sub(c.takenAt) < recentPast {
		earlier = c.entries
	}
	reaped := m.tree.Stored()
	c.entries = nil
	if snapshot, err := m.tree.Snapshot(); err == nil { // else the events name nobody
		c.entries = m.tree.Measure(snapshot)
		m.tree.Shield(c.entries)
		c.record(tallyOf(c.entries), reaped)
	}
	c.due, c.takenAt, c.next = false, began, time.Now().Add(min(censusRest*time.Since(began), longestRest))
	for _, change := range changes {
		m.announce(change, withDeparted(c.entries, earlier, change))
	}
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

// withDeparted adds the processes that have just gone, since a limit's victim is among them.
func withDeparted(now, earlier []process.Entry, c change) []process.Entry {
	all := slices.Clone(now)
	if c.event != proto.EventLimitHit {
		return all
	}
	for _, e := range earlier {
		if _, alive := slices.BinarySearchFunc(now, e.PID, func(e process.Entry, pid int) int { return e.PID - pid }); !alive {
			e.State = "X"
			all = append(all, e)
		}
	}
	return all
}

func (m *Monitor) announce(c change, entries []process.Entry) {
	level := proto.LevelWarn
	if c.event == proto.EventPressureCleared {
		level = proto.LevelInfo
	}
	m.sampling.Lock()
	tmpfs := slices.ContainsFunc(m.figures.Disks, func(d proto.DiskUse) bool { return d.Tmpfs && d.Path == c.pressure.Path })
	m.sampling.Unlock()
	for _, e := range top(entries, c.pressure.Resource, tmpfs) {
		p, label := m.describe(&e)
		// Nothing is known of what a process with no command was given.
		if label.Private || label.ID == "" {
			p.Args = "[" + e.Name + "]"
		}
		c.pressure.Top = append(c.pressure.Top, p)
	}
	m.sampling.Lock()
	if i := slices.IndexFunc(m.raised, sameResource(c.pressure)); i >= 0 {
		m.raised[i].Top = c.pressure.Top
	}
	m.sampling.Unlock()
	m.journal.Add(&proto.LogRecord{Log: proto.LogAgent, Level: level, Message: c.pressure.Message, Event: c.event, Pressure: &c.pressure})
}

// top returns the processes that use most of a resource: those of the command that
// uses most first, so that many small workers outrank one larger bystander.
func top(entries []process.Entry, resource proto.Limit, tmpfs bool) []process.Entry {
	use := func(e *process.Entry) int64 {
		switch resource {
		case proto.LimitMemory:
			return e.Usage.Memory
		case proto.LimitPIDs:
			return int64(e.Threads)
		default:
			return e.Usage.Stored
		}
	}
	totals := map[process.Mark]int64{}
	for i := range entries {
		e := &entries[i]
		if tmpfs {
			e.Usage.Stored = e.Usage.Sent // the kernel keeps no count of writes to a tmpfs
		}
		totals[e.Mark] += use(e)
	}
	entries = slices.DeleteFunc(entries, func(e process.Entry) bool { return use(&e) == 0 })
	slices.SortStableFunc(entries, func(a, b process.Entry) int {
		return cmp.Or(cmp.Compare(totals[b.Mark], totals[a.Mark]), cmp.Compare(use(&b), use(&a)))
	})
	return entries[:min(len(entries), topSize)]
}

func (m *Monitor) describe(e *process.Entry) (proto.Process, Label) {
	label := m.label(e.Mark)
	p := proto.Process{
		PID: e.PID, PPID: e.PPID, State: e.State, Threads: e.Threads,
		Memory: e.Usage.Memory, CPU: proto.MillisOf(e.Usage.CPU), Written: e.Usage.Stored,
		CommandID: label.ID, Command: human.Cut(label.Text, 200),
	}
	p.UID, p.Args = m.tree.Identify(e)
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

// ExplainPIDLimit adds who holds the PIDs to the error of a process that could not start.
func (m *Monitor) ExplainPIDLimit(refusal *proto.Error) *proto.Error {
	snapshot, err := m.tree.Snapshot()
	if err != nil {
		return refusal
	}
	tallies := tallyOf(snapshot.Entries)
	marks := slices.SortedFunc(maps.Keys(tallies), func(a, b process.Mark) int {
		return cmp.Or(tallies[b].threads-tallies[a].threads, cmp.Compare(a, b))
	})
	explained := *refusal
	if limit := m.cgroup.pidLimit.Number(""); limit > 0 {
		explained.Message += fmt.Sprint(" of ", limit)
	}
	var holders []string
	for _, mark := range marks {
		label := m.label(mark)
		if label.ID == "" || len(holders) == 3 {
			continue
		}
		if holders == nil {
			explained.Hint = fmt.Sprintf("bulkhead kill %s %s", cmp.Or(m.journal.Sandbox(), "NAME"), label.ID)
		}
		text := human.Cut(strings.Join(strings.Fields(label.Text), " "), 80)
		holders = append(holders, fmt.Sprintf("command %s holds %d (%s)", label.ID, tallies[mark].threads, text))
	}
	if holders != nil {
		explained.Message += ": " + strings.Join(holders, ", ")
	}
	return &explained
}
