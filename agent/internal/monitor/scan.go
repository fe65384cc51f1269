package monitor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// scanRest is how many times its own length the monitor waits after a scan,
	// so that its share of a core is the same for ten processes and for ten thousand.
	scanRest = 30
	// maxScanRest keeps one slow scan from putting off the next for long. Where CPU is scarce, all are slow.
	maxScanRest, maxScarceScanRest = 10 * time.Second, time.Minute
	// recentPast is how old a scan may be and still say who has just been killed.
	recentPast = 3 * time.Second
)

// A scanner holds what the last scan of /proc found.
type scanner struct {
	// scanning is held for a whole scan, and guards the three fields below it.
	scanning sync.Mutex
	// dueSince is zero while nothing has run since entries were read.
	dueSince time.Time
	next     time.Time
	entries  []process.Entry

	mu       sync.Mutex
	watches  map[process.Mark]*Watch
	commands map[process.Mark]totals
	recent   map[process.Mark]activity
	// endedInScan holds the commands that have ended since the scan that is under way began. It is nil between scans.
	endedInScan map[process.Mark]bool
	// stored is the most that live and reaped processes have been seen to have written together.
	stored int64
}

// totals sums the live processes of one command.
type totals struct {
	process.Usage
	processes int
	// largest is the memory of the largest process, and running is true if any is runnable.
	largest int64
	running bool
}

func (t totals) max(other totals) totals {
	return totals{processes: max(t.processes, other.processes), largest: max(t.largest, other.largest), Usage: process.Usage{
		CPU: max(t.CPU, other.CPU), Memory: max(t.Memory, other.Memory),
		Stored: max(t.Stored, other.Stored), Sent: max(t.Sent, other.Sent), Faulted: max(t.Faulted, other.Faulted),
	}}
}

// activity is what a command has done lately, which tells whether an OOM kill may have been of one of its processes.
type activity struct {
	// last is what the last scan found. It differed from the scan before at changedAt.
	last      totals
	changedAt time.Time
	// largest is the memory of its largest process at largestAt.
	largest   int64
	largestAt time.Time
}

// totalsByMark leaves out the sessions' shells, which belong to no command.
func totalsByMark(entries []process.Entry) map[process.Mark]totals {
	all := map[process.Mark]totals{}
	for i := range entries {
		if e := &entries[i]; !e.Shell {
			t := all[e.Mark]
			t.processes++
			t.CPU, t.Memory = t.CPU+e.Usage.CPU, t.Memory+e.Usage.Memory
			t.Stored, t.Sent = t.Stored+e.Usage.Stored, t.Sent+e.Usage.Sent
			t.largest, t.running = max(t.largest, e.Usage.Memory), t.running || e.State == "R"
			all[e.Mark] = t
		}
	}
	return all
}

// scan reads /proc if events are pending, or if a scan is due and the rest after the last is over.
// It then logs those events. With wait set, it waits for a scan that is under way.
func (m *Monitor) scan(due, wait bool) {
	s := &m.scanner
	if wait {
		s.scanning.Lock()
	} else if !s.scanning.TryLock() {
		return
	}
	defer s.scanning.Unlock()
	changes := m.takePending()

	began := time.Now()
	if due && s.dueSince.IsZero() {
		s.dueSince = began
	}
	current := s.dueSince.IsZero()
	if len(changes) == 0 && (current || began.Before(s.next)) {
		return
	}
	var earlier []process.Entry
	if current || began.Sub(s.dueSince) < recentPast {
		earlier = s.entries
	}
	reaped := m.tree.Stored()
	s.entries = nil
	s.trackEnds(true)
	if snapshot, err := m.tree.Snapshot(); err == nil { // else the events name nobody
		s.entries = m.tree.Measure(snapshot)
		m.tree.Demote(s.entries)
		s.record(s.entries, reaped)
	}
	s.trackEnds(false)
	rest := scanRest * time.Since(began)
	if !m.tree.CPUScarce() {
		rest = min(rest, maxScanRest)
	}
	s.dueSince, s.next = time.Time{}, time.Now().Add(min(rest, maxScarceScanRest))
	for _, change := range changes {
		m.announce(change, withEnded(s.entries, earlier, change))
	}
	// The victim of a kill that has yet to be announced is kept for that event.
	if !slices.ContainsFunc(changes, isOOMKill) && m.hasUnannouncedKill() {
		s.entries = withEnded(s.entries, earlier, oomKillChange)
	}
}

// onlyIdleShells reports whether the sandbox's processes are all shells that wait for a command, and so can change nothing.
func (s *scanner) onlyIdleShells() bool {
	s.scanning.Lock()
	defer s.scanning.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dueSince.IsZero() && len(s.watches) == 0 && len(s.entries) > 0 && len(s.commands) == 0
}

func (m *Monitor) takePending() []change {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	changes := m.pending
	m.pending = nil
	return changes
}

var oomKillChange = change{proto.EventLimitHit, proto.Pressure{Resource: proto.LimitMemory}}

func isOOMKill(c change) bool {
	return c.event == oomKillChange.event && c.pressure.Resource == oomKillChange.pressure.Resource
}

func (m *Monitor) hasUnannouncedKill() bool {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	return m.readCounters().oom != m.announced.oom || slices.ContainsFunc(m.pending, isOOMKill)
}

// trackEnds starts or stops the list of commands that end during a scan.
func (s *scanner) trackEnds(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.endedInScan = nil; on {
		s.endedInScan = map[process.Mark]bool{}
	}
}

func (s *scanner) record(entries []process.Entry, reaped int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commands = totalsByMark(entries)
	for mark, t := range s.commands {
		if w := s.watches[mark]; w != nil {
			w.peak = w.peak.max(t)
		}
	}
	s.noteActivity(entries, time.Now())
	for i := range entries {
		reaped += entries[i].Usage.Stored
	}
	s.stored = max(s.stored, reaped)
}

// noteActivity compares each command with the scan before. It needs s.mu.
func (s *scanner) noteActivity(entries []process.Entry, now time.Time) {
	// What has already ended is left out. Else the next scan would miss it, and take it for the victim of a later kill.
	living := totalsByMark(slices.DeleteFunc(slices.Clone(entries), func(e process.Entry) bool { return e.Exiting || s.endedInScan[e.Mark] }))
	for mark, t := range living {
		if _, known := s.recent[mark]; !known {
			s.recent[mark] = activity{last: totals{processes: t.processes}}
		}
	}
	for mark, a := range s.recent {
		t := living[mark]
		if t.running || t.CPU != a.last.CPU || t.processes != a.last.processes {
			a.changedAt = now
		}
		// A process that has just gone was as large until now as when it was last seen.
		if size := max(t.largest, a.last.largest); size >= a.largest || now.Sub(a.largestAt) > recentPast {
			a.largest, a.largestAt = size, now
		}
		a.last = t
		if s.recent[mark] = a; t.processes == 0 && now.Sub(a.changedAt) > recentPast {
			delete(s.recent, mark)
		}
	}
}

func (s *scanner) peakOf(w *Watch) totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return w.peak
}

// endWatch returns the command's peak use. If OOM kills came while it ran, it stays a possible victim of them.
func (s *scanner) endWatch(w *Watch, usage process.Usage, sawKills bool) totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watches, w.mark)
	delete(s.recent, w.mark)
	if s.endedInScan != nil {
		s.endedInScan[w.mark] = true
	}
	if size := max(usage.Memory, w.peak.largest); sawKills && usage.Memory > 0 {
		s.recent[w.mark] = activity{changedAt: time.Now(), largest: size, largestAt: time.Now()}
	}
	return w.peak.max(totals{Usage: usage})
}

// othersSince returns the largest process that other commands have had lately, and whether any has been active, while w ran.
func (s *scanner) othersSince(w *Watch) (largest int64, active bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lately := func(at time.Time) bool { return at.After(w.began) && time.Since(at) < recentPast }
	for mark, a := range s.recent {
		if mark == w.mark {
			continue
		}
		if active = active || lately(a.changedAt); a.last.processes > 0 || lately(a.changedAt) {
			largest = max(largest, a.largest)
		}
	}
	return largest, active
}

// written counts the bytes that the sandbox has written to disks since the agent started.
func (m *Monitor) written() int64 {
	reaped := m.tree.Stored()
	m.scanner.mu.Lock()
	defer m.scanner.mu.Unlock()
	m.scanner.stored = max(m.scanner.stored, reaped)
	return m.scanner.stored + m.uploaded.Load()
}

// Alive lists the marks that processes had at the last scan.
func (m *Monitor) Alive() []process.Mark {
	m.scanner.mu.Lock()
	defer m.scanner.mu.Unlock()
	return slices.Collect(maps.Keys(m.scanner.commands))
}

// IsAlive reports whether a process had the mark at the last scan.
func (m *Monitor) IsAlive(mark process.Mark) bool {
	m.scanner.mu.Lock()
	defer m.scanner.mu.Unlock()
	return m.scanner.commands[mark].processes > 0
}
