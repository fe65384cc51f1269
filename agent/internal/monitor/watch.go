package monitor

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Watch follows the sandbox for as long as one command runs. Beginning and ending
// one reads a few counters and, unless a limit was hit, nothing in /proc.
type Watch struct {
	monitor *Monitor
	mark    process.Mark
	hits    hits
	fills   int64
	disks   []proto.DiskUse
	// peak is guarded by the census's lock.
	peak tally
}

// A Hit is a limit that the sandbox ran into.
type Hit struct {
	Limit proto.Limit
	// Message says so in a clause, with the limit's size.
	Message string
}

// A Report is what a watch saw.
type Report struct {
	Hits  []Hit
	Usage proto.Usage
	// MemoryLimit is set if that limit was hit.
	MemoryLimit int64
}

// Admit refuses a new process that could only get the agent killed.
func (m *Monitor) Admit() error {
	if !m.starved.Load() {
		return nil
	}
	if m.look(false); !m.starved.Load() {
		return nil
	}
	limit, _ := m.Limits()
	return proto.CodeOutOfMemory.Errorf("cannot start a process: files in a tmpfs have used up the sandbox's memory limit of %s", human.Size(limit)).
		WithHint("remove some with `bulkhead file rm`, which needs no process")
}

// Begin starts watching for the command whose processes have mark.
func (m *Monitor) Begin(mark process.Mark) *Watch {
	w := &Watch{monitor: m, mark: mark}
	w.Reset()
	m.census.mu.Lock()
	m.census.watches[mark] = w
	m.census.mu.Unlock()
	return w
}

// Reset forgets the limits that were hit so far, as those are that precede a queued command's turn.
func (w *Watch) Reset() {
	m := w.monitor
	m.sampling.Lock()
	w.hits, w.fills, w.disks = m.cgroup.hits(), m.fills, m.figures.Disks
	m.sampling.Unlock()
	m.began.Store(true)
	m.rouse()
}

// An End is what a command's end shows of its troubles.
type End struct {
	Usage process.Usage
	// Failed is true if it gave up by itself, and was not ended by someone.
	Failed bool
	// Complained is true if it printed the system's words for a full disk.
	Complained bool
}

// End stops watching.
func (w *Watch) End(exit End) Report {
	m := w.monitor
	m.census.mu.Lock()
	sent := max(w.peak.Sent, exit.Usage.Sent)
	m.census.mu.Unlock()

	m.sampling.Lock()
	now, disks := m.cgroup.hits(), readDisks(m.diskPaths)
	m.noteDisks(disks)
	if d, found := brieflyFull(w.disks, sent); exit.Complained && found && m.fills == w.fills && !slices.ContainsFunc(disks, isFull) {
		m.noteFill(d)
	}
	filled, diskHit := m.filled, m.fills > w.fills
	m.sampling.Unlock()

	var report Report
	if now != w.hits || diskHit {
		m.look(true)
		memory, pids := m.Limits()
		if kills := now.oomKills - w.hits.oomKills; kills > 0 {
			report.Hits, report.MemoryLimit = append(report.Hits, Hit{proto.LimitMemory, oomMessage(kills, memory)}), memory
		}
		if refused := now.refusedForks - w.hits.refusedForks; refused > 0 {
			report.Hits = append(report.Hits, Hit{proto.LimitPIDs, forksMessage(refused, pids)})
		}
	}
	// A disk that was full all along is only a failing command's concern.
	if i := slices.IndexFunc(disks, isFull); !diskHit && i >= 0 && (exit.Complained || exit.Failed) {
		filled, diskHit = disks[i], true
	}
	if diskHit {
		report.Hits = append(report.Hits, Hit{proto.LimitDisk, fullMessage(filled)})
	}

	m.census.mu.Lock()
	peak := w.peak.max(tally{Usage: exit.Usage})
	delete(m.census.watches, w.mark)
	m.census.mu.Unlock()
	// What the command left behind is for the next census to find.
	m.began.Store(true)
	m.rouse()

	tmpfsBefore, _ := tmpfsTotals(w.disks)
	tmpfsAfter, _ := tmpfsTotals(disks)
	report.Usage = proto.Usage{
		CPU: proto.MillisOf(peak.CPU), PeakMemory: peak.Memory, PeakProcesses: peak.processes,
		// Writes to a tmpfs are not counted, but cannot be more than it grew by or than the command sent.
		Written: max(peak.Stored, min(peak.Sent, tmpfsAfter-tmpfsBefore)),
	}
	return report
}

// brieflyFull finds the disk that sent bytes could have filled. A program that cleans
// up after a failed write leaves the disk as it found it, between two samples.
func brieflyFull(disks []proto.DiskUse, sent int64) (roomiest proto.DiskUse, found bool) {
	for _, d := range disks {
		// Of those that it could have filled, it stopped at the one with most room.
		if room := d.Limit - d.Used; d.Limit > 0 && room-room/10 <= sent && (!found || room > roomiest.Limit-roomiest.Used) {
			roomiest, found = d, true
		}
	}
	return roomiest, found
}
