package monitor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Watch follows the sandbox for as long as one command runs. Beginning and ending
// one reads a few counters and, unless a limit was hit, nothing in /proc.
type Watch struct {
	monitor *Monitor
	mark    process.Mark
	began   time.Time
	before  counters
	disks   []proto.DiskUse
	// peak is guarded by the scanner's lock.
	peak totals
}

// counters only grow.
type counters struct {
	oom                          oomCounts
	victims, refusedForks, fills int64
}

// A Hit is a resource that ran out.
type Hit struct {
	proto.Hit
	// Message says so in a clause, with the limit's size.
	Message string
	// Because, for memory, completes "the command was killed because".
	Because string
}

// A Report is what a watch saw.
type Report struct {
	// Hits start with those for memory.
	Hits  []Hit
	Usage proto.Usage
	OOM   Verdict
}

// Admit refuses a new process that could only get the agent killed.
func (m *Monitor) Admit() error {
	if !m.memoryExhausted.Load() {
		return nil
	}
	if m.check(false); !m.memoryExhausted.Load() {
		return nil
	}
	m.sampling.Lock()
	defer m.sampling.Unlock()
	return hint.With(
		proto.CodeOutOfMemory.Errorf("cannot start a process: files in a tmpfs have used up the sandbox's memory limit of %s", human.Size(m.cgroup.limitOfMemory())),
		proto.Step{
			Action: proto.ActionListFiles, Sandbox: m.sandboxName(), Path: fullestTmpfs(m.figures.Disks),
			Note: "then remove some of them; neither needs a process",
		})
}

// Begin starts watching for the command whose processes have mark.
func (m *Monitor) Begin(mark process.Mark) *Watch {
	w := &Watch{monitor: m, mark: mark}
	w.Reset()
	m.scanner.mu.Lock()
	defer m.scanner.mu.Unlock()
	m.scanner.watches[mark] = w
	return w
}

// Reset forgets the limits that were hit so far. A queued command calls it when its turn comes.
func (w *Watch) Reset() {
	m := w.monitor
	defer m.noteWork()
	m.sampling.Lock()
	defer m.sampling.Unlock()
	w.began, w.before, w.disks = time.Now(), m.readCounters(), m.figures.Disks
}

// readCounters needs the sampling lock.
func (m *Monitor) readCounters() counters {
	if kills := m.cgroup.oomKills(); kills > m.oom.counts.total() {
		m.oom.update(m.cgroup, kills)
	}
	return counters{oom: m.oom.counts, victims: m.oom.victims, refusedForks: m.cgroup.refusedForks(), fills: m.fills}
}

// An End is how a command ended.
type End struct {
	process.Exit
	// Interrupted is true if the agent or a caller ended it.
	Interrupted bool
	// Printed counts the bytes of its output.
	Printed int64
}

func (e *End) diedOf(signal unix.Signal) bool { return !e.Interrupted && e.Code == 128+int(signal) }

// failed reports whether the command gave up by itself. SIGBUS is how a write to a mapped file fails.
func (e *End) failed() bool {
	return !e.Interrupted && e.Code != 0 && (e.Signal == 0 || e.Signal == unix.SIGBUS)
}

// End stops watching.
func (w *Watch) End(end End) (report Report) {
	m := w.monitor
	// What the command left behind is for the next scan to find.
	defer m.noteWork()
	m.cgroup.notePIDs(end.failed())
	now, disks, filled := w.readEnd(&end)
	if now != w.before {
		m.check(true)
		report.Hits = now.oom.since(w.before.oom).hits(m.cgroup.limitOfMemory())
		if refused := now.refusedForks - w.before.refusedForks; refused > 0 {
			report.Hits = append(report.Hits, m.cgroup.forksHit(refused))
		}
	}
	if filled != nil {
		report.Hits = append(report.Hits, *filled)
	}

	tmpfsBefore, _ := tmpfsTotals(w.disks)
	tmpfsAfter, _ := tmpfsTotals(disks)
	sawKills := now.oom != w.before.oom
	if sawKills && end.diedOf(unix.SIGKILL) {
		report.OOM = w.judgeKill(&end, tmpfsAfter)
	}
	peak := m.scanner.endWatch(w, end.Usage, sawKills)
	report.Usage = proto.Usage{
		CPU: proto.MillisOf(peak.CPU), PeakMemory: peak.Memory, PeakProcesses: peak.processes,
		// Writes to a tmpfs are not counted, but cannot be more than it grew by or than the command sent.
		Written: max(peak.Stored, min(peak.Sent, tmpfsAfter-tmpfsBefore)),
	}
	return report
}

// readEnd returns the counters, the disks, and the hit for a full disk that concerns the command.
func (w *Watch) readEnd(end *End) (counters, []proto.DiskUse, *Hit) {
	m := w.monitor
	usage := m.scanner.peakOf(w).max(totals{Usage: end.Usage}).Usage
	m.sampling.Lock()
	defer m.sampling.Unlock()
	disks := readDisks(m.diskPaths)
	if m.noteDisks(disks); m.fills == w.before.fills && !slices.ContainsFunc(disks, isFull) {
		modified := func(path string) bool { return modifiedSince(path, w.began) }
		if d, found := brieflyFull(w.disks, usage, end, modified); found {
			m.noteFill(d)
		}
	}
	if i := slices.IndexFunc(disks, isFull); i >= 0 && m.fills == w.before.fills && end.failed() {
		// A disk that was full all along concerns only a command that failed.
		return m.readCounters(), disks, new(m.diskHit(disks[i]))
	}
	if m.fills > w.before.fills {
		return m.readCounters(), disks, new(m.filled)
	}
	return m.readCounters(), disks, nil
}

// judgeKill decides whether the OOM killer sent the SIGKILL that the command died of.
func (w *Watch) judgeKill(end *End, tmpfs int64) Verdict {
	m := w.monitor
	facts := victimFacts{direct: end.Signal == unix.SIGKILL, size: end.Usage.Memory, limit: m.cgroup.limitOfMemory(), tmpfs: tmpfs}
	if !facts.direct {
		facts.size = max(facts.size, m.scanner.peakOf(w).largest)
	}
	facts.othersSize, facts.othersActive = m.scanner.othersSince(w)
	m.sampling.Lock()
	defer m.sampling.Unlock()
	facts.kills, facts.explained = m.oom.counts.since(w.before.oom).total(), m.oom.victims-w.before.victims
	facts.sinceKill = time.Since(m.oom.killedAt)
	verdict := facts.verdict()
	if verdict == Victim {
		m.oom.victims++
	}
	return verdict
}
