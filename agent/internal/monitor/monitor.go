// Package monitor watches the sandbox's memory, PIDs and disks. It warns before a
// limit, records each time one is hit, and tells which commands use most. It starts
// no process, and does nothing while the sandbox has none.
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
	// The monitor looks every busyPeriod while commands work, and slows to quietPeriod while they sleep.
	busyPeriod  = 200 * time.Millisecond
	quietPeriod = 2 * time.Second
	// workFloor is the CPU time between two looks below which nothing has worked.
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
}

// A Label names the command that a mark belongs to.
type Label struct {
	ID, Text string
	// Private is true if its processes' arguments may hold values that must not be logged.
	Private bool
}

// A Monitor watches one sandbox.
type Monitor struct {
	tree      *process.Tree
	journal   *journal.Journal
	cgroup    *cgroup
	devices   *threads.KernelFile
	diskPaths []string
	threshold float64
	label     func(process.Mark) Label
	wake      chan struct{}
	// began is set when there is work that no census has seen, and alert while the monitor looks every busyPeriod.
	began, alert atomic.Bool
	starved      atomic.Bool
	uploaded     atomic.Int64

	// sampling is held to read the figures and judge them, so that judgments are in order.
	sampling sync.Mutex
	// figures were read last, at which time all but the agent had used workCPU, and it had descendants if populated.
	figures   proto.Resources
	workCPU   time.Duration
	populated bool
	meter     cpuMeter
	raised    []proto.Pressure
	// fills counts the times that a disk has become full, and filled is the last to do so.
	fills  int64
	filled proto.DiskUse
	// announced are the hits that have had their event.
	announced   hits
	announcedAt hitTimes
	// pending changes wait for a census to name who is behind them.
	pending []change
	reserve reserve

	census census
}

type hitTimes struct{ oomKill, refusedFork time.Time }

// New returns a monitor, which is ready for use once it has been given labels.
func New(config Config, tree *process.Tree, log *journal.Journal) *Monitor {
	membership, _ := os.ReadFile("/proc/self/cgroup") // with none, each figure is unavailable
	mounts, _ := procfs.GetMounts()
	m := &Monitor{
		tree: tree, journal: log, threshold: config.Threshold, wake: make(chan struct{}, 1),
		cgroup:    openCgroup("/sys/fs/cgroup", string(membership), cgroups.Mode() == cgroups.Unified),
		diskPaths: diskPaths(config.Disks, mounts),
		reserve:   newReserve(),
		devices:   threads.OpenKernelFile("/proc/net/dev"),
		census:    census{watches: map[process.Mark]*Watch{}},
	}
	m.announced = m.cgroup.hits()
	m.sample(false)
	return m
}

// SetLabels says how to name marks. Call it once, before all else.
func (m *Monitor) SetLabels(label func(process.Mark) Label) { m.label = label }

// Limits returns the sandbox's memory and PID limits, or zero for none.
func (m *Monitor) Limits() (memory, pids int64) {
	if use := m.cgroup.memory(); use != nil {
		memory = use.Limit
	}
	return memory, m.cgroup.pidLimit.Number("")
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
			if m.look(false) {
				slower = busyPeriod
			} else if period < slower && slower == quietPeriod {
				quiet()
			}
			period = slower
		}
		m.alert.Store(period == busyPeriod)
		if m.began.Load() {
			period = busyPeriod
		}
		if period < quietPeriod || !m.tree.Empty() || m.hitsWait() {
			timer.Reset(period)
		}
	}
}

// look takes a sample and, if there is cause, a census. It reports whether anything has been at work.
func (m *Monitor) look(urgent bool) (active bool) {
	active, news := m.sample(urgent)
	if m.began.Swap(false) {
		active = true
	}
	m.count(active, news || urgent)
	return active
}

// sample reads the figures, and reports whether processes have worked and whether there are changes to announce.
func (m *Monitor) sample(urgent bool) (active, news bool) {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	now := proto.Resources{Time: time.Now(), Memory: m.cgroup.memory(), PIDs: m.cgroup.pids(), Disks: readDisks(m.diskPaths)}
	before := m.figures
	oomKill := now.Memory != nil && before.Memory != nil && now.Memory.OOMKills > before.Memory.OOMKills
	m.reserve.resize(wantedReserve(m.reserve.held, now.Memory, now.Disks, oomKill))
	m.starved.Store(starved(now.Memory, now.Disks))

	var used time.Duration
	if now.CPU, used = m.cgroup.cpu(); now.CPU != nil {
		m.tree.NoteCPULimit(now.CPU.Limit)
		now.CPU.Percent = m.meter.percent(now.Time, used)
	}
	// The cgroup may hold strangers, whose work is no reason to keep looking.
	work, populated := used-ownCPU(), !m.tree.Empty()
	stirred := now.CPU == nil || work-m.workCPU > workFloor || now.PIDs != nil && before.PIDs != nil && now.PIDs.Count != before.PIDs.Count
	active = populated && stirred || populated != m.populated
	m.workCPU, m.populated = work, populated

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
	m.fills, m.filled = m.fills+1, d
	m.noteHit(proto.LimitDisk, d.Path, fullMessage(d))
}

func (m *Monitor) noteHits(now *proto.Resources, urgent bool) {
	if use := now.Memory; use != nil && use.OOMKills > m.announced.oomKills && (urgent || now.Time.Sub(m.announcedAt.oomKill) > hitPeriod) {
		m.noteHit(proto.LimitMemory, "", oomMessage(use.OOMKills-m.announced.oomKills, use.Limit))
		m.announced.oomKills, m.announcedAt.oomKill = use.OOMKills, now.Time
	}
	if use := now.PIDs; use != nil && use.RefusedForks > m.announced.refusedForks && now.Time.Sub(m.announcedAt.refusedFork) > hitPeriod {
		m.noteHit(proto.LimitPIDs, "", forksMessage(use.RefusedForks-m.announced.refusedForks, use.Limit))
		m.announced.refusedForks, m.announcedAt.refusedFork = use.RefusedForks, now.Time
	}
}

func (m *Monitor) noteHit(resource proto.Limit, path, message string) {
	m.pending = append(m.pending, change{proto.EventLimitHit, proto.Pressure{Resource: resource, Path: path, Percent: 100, Message: message}})
}

// hitsWait reports whether a hit has not had its event yet.
func (m *Monitor) hitsWait() bool {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	return m.cgroup.hits() != m.announced
}

// Finish announces what is still unannounced, before the agent exits.
func (m *Monitor) Finish() {
	m.sampling.Lock()
	m.announcedAt = hitTimes{}
	m.sampling.Unlock()
	m.look(false)
}

// A Status is the monitor's part of the agent's health.
type Status struct {
	Resources proto.Resources
	Pressure  []proto.Pressure
	// Written only grows.
	Written  int64
	GroupOOM bool
}

// Status takes a fresh look.
func (m *Monitor) Status() Status {
	active, news := m.sample(false)
	if active || news {
		m.began.Store(true)
		m.rouse()
	}
	m.sampling.Lock()
	status := Status{Resources: m.figures, Pressure: slices.Clone(m.raised)}
	m.sampling.Unlock()
	// Opening files in /proc takes memory, and can stall for seconds where that is short.
	// A probe must not, so the census is then left to the monitor's own loop.
	if !slices.ContainsFunc(status.Pressure, sameResource(proto.Pressure{Resource: proto.LimitMemory})) && !news {
		m.count(m.began.Load(), false)
	}
	status.Written = m.census.written(m.tree) + m.uploaded.Load()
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

func (m *Monitor) rouse() {
	if !m.alert.Load() {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}

// AddWritten counts bytes that the agent itself writes for a caller.
func (m *Monitor) AddWritten(n int) { m.uploaded.Add(int64(n)) }
