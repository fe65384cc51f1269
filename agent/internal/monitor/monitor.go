// Package monitor watches the sandbox's memory, PIDs and disks. It warns before a
// limit, records each time one is hit, and tells which commands use most. It starts
// no process, and does nothing while the sandbox has none but idle shells.
package monitor

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/cgroups/v3"
	"github.com/prometheus/procfs"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// The monitor samples every busyPeriod while commands work, and slows to quietPeriod while they sleep.
	busyPeriod  = 200 * time.Millisecond
	quietPeriod = 2 * time.Second
	// workFloor is the CPU time between two samples below which nothing has worked.
	workFloor = time.Millisecond
	// hitPeriod keeps a storm of refused forks from becoming a storm of events.
	hitPeriod = 2 * time.Second
)

// Config says what to watch.
type Config struct {
	// Disks are watched beside each tmpfs.
	Disks []string
	// Threshold is the percentage of a limit at which pressure is raised.
	Threshold float64
	// LinkDir holds the supervisor's socket, if there is one.
	LinkDir string
	// PIDLimit is that of a cgroup above the sandbox's, which cannot be read from inside. It is zero for none.
	PIDLimit int64
}

// A Monitor watches one sandbox.
type Monitor struct {
	tree      *process.Tree
	journal   *journal.Journal
	cgroup    *cgroup
	devices   *threads.KernelFile
	diskPaths []string
	threshold float64
	labels    *Labels
	wake      chan struct{}
	// newWork is set when there is work that no scan has seen, and busy while the monitor samples every busyPeriod.
	newWork, busy   atomic.Bool
	memoryExhausted atomic.Bool
	uploaded        atomic.Int64

	// sampling is held to read the figures and assess them, so that events are in order.
	sampling sync.Mutex
	// figures were read last, at which time all but the agent had used workCPU, and hasProcesses said whether it had descendants.
	figures      proto.Resources
	workCPU      time.Duration
	hasProcesses bool
	meter        cpuMeter
	raised       []proto.Pressure
	// fills counts the times that a disk has become full, and filled is the last to do so.
	fills  int64
	filled Hit
	oom    oomLog
	// announced are the hits that have had their event.
	announced   counters
	announcedAt hitTimes
	// pending changes wait for a scan to name who is behind them.
	pending []change
	reserve reserve

	scanner scanner
	pauses  pauseClock
}

type hitTimes struct{ oomKill, refusedFork time.Time }

// New returns a monitor that names commands by labels.
func New(config Config, tree *process.Tree, log *journal.Journal, labels *Labels) *Monitor {
	membership, _ := os.ReadFile("/proc/self/cgroup") // with none, each figure is unavailable
	mounts, _ := procfs.GetMounts()
	m := &Monitor{
		tree: tree, journal: log, labels: labels, threshold: config.Threshold, wake: make(chan struct{}, 1),
		cgroup:    openCgroup("/sys/fs/cgroup", string(membership), cgroups.Mode() == cgroups.Unified),
		diskPaths: diskPaths(config.Disks, mounts),
		reserve:   newReserve(),
		devices:   threads.OpenKernelFile("/proc/net/dev"),
		scanner:   scanner{watches: map[process.Mark]*Watch{}, recent: map[process.Mark]activity{}},
	}
	m.cgroup.parentPIDLimit = config.PIDLimit
	m.cgroup.enforceWith(openEnforcer(config.LinkDir))
	m.pauses.cgroup, m.oom.timesReached = m.cgroup, m.cgroup.timesAtMemoryLimit()
	m.announced = m.readCounters()
	m.sample(false)
	return m
}

// Limits returns the sandbox's memory and PID limits, or zero for none.
func (m *Monitor) Limits() (memory, pids int64) {
	return m.cgroup.limitOfMemory(), m.cgroup.limitOfPIDs()
}

// Run watches until ctx ends. It calls quiet each time that work has died down.
func (m *Monitor) Run(ctx context.Context, quiet func()) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for period := busyPeriod; ; {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
			period = busyPeriod
		case <-timer.C:
			slower := min(2*period, quietPeriod)
			if m.check(false) {
				slower = busyPeriod
			} else if period < slower && slower == quietPeriod {
				quiet()
			}
			period = slower
		}
		m.busy.Store(period == busyPeriod)
		if m.newWork.Load() {
			period = busyPeriod
		}
		if period < quietPeriod || !m.tree.Empty() && !m.scanner.onlyIdleShells() || m.hasUnannouncedHits() {
			timer.Reset(period)
		}
	}
}

// check takes a sample and, if there is cause, scans the processes. It reports whether anything has been at work.
func (m *Monitor) check(urgent bool) (active bool) {
	active, hasEvents := m.sample(urgent)
	if m.newWork.Swap(false) {
		active = true
	}
	m.scan(active, hasEvents || urgent)
	return active
}

// sample reads the figures, and reports whether processes have worked and whether there are changes to announce.
func (m *Monitor) sample(urgent bool) (active, hasEvents bool) {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	now := proto.Resources{Time: time.Now(), Memory: m.cgroup.memory(), PIDs: m.cgroup.pids(), Disks: readDisks(m.diskPaths)}
	before := m.figures
	oomKill := now.Memory != nil && before.Memory != nil && now.Memory.OOMKills > before.Memory.OOMKills
	m.reserve.resize(wantedReserve(m.reserve.held, now.Memory, now.Disks, oomKill))
	m.memoryExhausted.Store(memoryExhausted(now.Memory, now.Disks))

	var used time.Duration
	if now.CPU, used = m.cgroup.cpu(); now.CPU != nil {
		m.tree.NoteCPULimit(now.CPU.Limit)
		now.CPU.Percent = m.meter.percent(now.Time, used)
	}
	// The cgroup may hold other processes, whose work is no reason to keep sampling.
	work, hasProcesses := used-ownCPU(), !m.tree.Empty()
	worked := now.CPU == nil || work-m.workCPU > workFloor || now.PIDs != nil && before.PIDs != nil && now.PIDs.Count != before.PIDs.Count
	active = hasProcesses && worked || hasProcesses != m.hasProcesses
	m.workCPU, m.hasProcesses = work, hasProcesses

	var changes []change
	m.raised, changes = assess(m.raised, levels(&now), m.threshold)
	m.pending = append(m.pending, changes...)
	m.noteDisks(now.Disks)
	m.noteHits(&now, urgent)
	m.figures = now
	return active, len(m.pending) > 0
}

// noteDisks records each disk that has become full.
func (m *Monitor) noteDisks(disks []proto.DiskUse) {
	if slices.ContainsFunc(disks, isFull) {
		for _, d := range distinct(disks) {
			wasFull := func(old proto.DiskUse) bool { return old.Path == d.Path && isFull(old) }
			if isFull(d) && !slices.ContainsFunc(m.figures.Disks, wasFull) {
				m.noteFill(d)
			}
		}
	}
	m.figures.Disks = disks
}

func (m *Monitor) noteFill(d proto.DiskUse) {
	m.fills, m.filled = m.fills+1, m.diskHit(d)
	m.noteHit(m.filled)
}

// noteHits queues an event for new OOM kills and refused forks, unless the last one was too recent.
func (m *Monitor) noteHits(now *proto.Resources, urgent bool) {
	if use := now.Memory; use != nil {
		m.oom.update(m.cgroup, use.OOMKills)
		if m.oom.counts != m.announced.oom && (urgent || now.Time.Sub(m.announcedAt.oomKill) > hitPeriod) {
			for _, hit := range m.oom.counts.since(m.announced.oom).hits(use.Limit) {
				m.noteHit(hit)
			}
			m.announced.oom, m.announcedAt.oomKill = m.oom.counts, now.Time
		}
	}
	if use := now.PIDs; use != nil && use.RefusedForks > m.announced.refusedForks && now.Time.Sub(m.announcedAt.refusedFork) > hitPeriod {
		m.noteHit(m.cgroup.forksHit(use.RefusedForks - m.announced.refusedForks))
		m.announced.refusedForks, m.announcedAt.refusedFork = use.RefusedForks, now.Time
	}
}

func (m *Monitor) noteHit(hit Hit) {
	m.pending = append(m.pending, change{proto.EventLimitHit, proto.Pressure{
		Resource: hit.Resource, Path: hit.Path, Percent: 100, Message: hit.Message, Host: hit.Host, Unsure: hit.Unsure,
	}})
}

func (m *Monitor) hasUnannouncedHits() bool {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	now := m.readCounters()
	return now.oom != m.announced.oom || now.refusedForks != m.announced.refusedForks
}

// Finish announces what is still unannounced, before the agent exits.
func (m *Monitor) Finish() {
	m.sampling.Lock()
	m.announcedAt = hitTimes{}
	m.sampling.Unlock()
	m.check(false)
}

// A Status is the monitor's part of the agent's health.
type Status struct {
	Resources proto.Resources
	Pressure  []proto.Pressure
	// Written only grows.
	Written  int64
	GroupOOM bool
}

// Status takes a new sample.
func (m *Monitor) Status() Status {
	active, hasEvents := m.sample(false)
	if active || hasEvents {
		m.noteWork()
	}
	m.sampling.Lock()
	status := Status{Resources: m.figures, Pressure: slices.Clone(m.raised)}
	m.sampling.Unlock()
	// Opening files in /proc takes memory, and can stall for seconds where that or CPU is short.
	// A probe must not, so the scan is then left to the monitor's own loop.
	if !slices.ContainsFunc(status.Pressure, sameResource(proto.Pressure{Resource: proto.LimitMemory})) && !hasEvents && !m.tree.CPUScarce() {
		m.scan(m.newWork.Load(), false)
	}
	status.Written = m.written()
	status.GroupOOM = m.cgroup.groupOOM.Number("") == 1

	r := &status.Resources
	r.Time, r.Stalls, r.Network = r.Time.UTC(), m.cgroup.stalls(), networkBytes(m.devices)
	for _, figure := range []struct {
		missing bool
		why     string
	}{
		{r.Memory == nil, "memory: there is no memory cgroup to read"},
		{r.PIDs == nil, "pids: there is no pids cgroup to read"},
		{r.CPU == nil, "cpu: there is no cpu cgroup to read"},
		{r.Stalls == nil, "stalls: pressure stall information needs cgroup v2 and a kernel that has it on"},
	} {
		if figure.missing {
			r.Unavailable = append(r.Unavailable, figure.why)
		}
	}
	return status
}

// noteWork has the monitor sample at its faster rate, and scan soon.
func (m *Monitor) noteWork() {
	if m.newWork.Store(true); !m.busy.Load() {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}

// AddWritten counts bytes that the agent itself writes for a caller.
func (m *Monitor) AddWritten(n int) { m.uploaded.Add(int64(n)) }
