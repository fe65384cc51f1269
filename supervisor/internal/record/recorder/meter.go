package recorder

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// closeSamples is how many samples a sandbox stays closely watched after a sign of work.
	closeSamples = 10
	// idleIntervals is how many sample intervals pass between samples of an idle sandbox.
	idleIntervals = 60
	// heartbeat is the longest time between stored samples. In between, only changes are stored.
	heartbeat = time.Minute
	// busyPercent is the CPU use that is a sign of work. An agent that answers probes stays well below it.
	busyPercent = 2
)

// A meter follows one sandbox's use. Memory, processes and CPU come from its cgroup where this
// host can read that, and else from the agent's probes, as the disk always does.
type meter struct {
	// closeSamplesLeft counts down the samples that are still to be taken at the short interval.
	closeSamplesLeft atomic.Int32

	mu     sync.Mutex
	cgroup cgroupReader
	cpu    time.Duration
	// latest is the newest sample, stored the newest that was kept, and skipped the last since then that was not.
	latest, stored, skipped proto.Sample
}

func (m *meter) open(cgroup string) {
	if cgroup == "" {
		return
	}
	read, err := openCgroup(cgroup)
	if err != nil {
		return // the probes have the same figures
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cgroup = read
	m.closeSamplesLeft.Store(1)
}

func (m *meter) sampleClosely() { m.closeSamplesLeft.Store(closeSamples) }

func (m *meter) current() proto.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}

// last returns the latest sample, unless it is stored.
func (m *meter) last() []proto.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest == m.stored {
		return nil
	}
	return []proto.Sample{m.latest}
}

// read takes a sample from the cgroup, unless the last is younger than age. It returns the samples to store.
func (m *meter) read(now time.Time, age time.Duration) []proto.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cgroup == nil || now.Sub(m.latest.Time) < age && m.cpu != 0 {
		return nil
	}
	f, err := m.cgroup()
	if err != nil {
		m.cgroup = nil // it is gone, or not ours to read
		return nil
	}
	s := m.latest
	if m.cpu != 0 {
		s.CPUPercent = max(math.Round(1000*float64(f.cpu-m.cpu)/float64(now.Sub(s.Time)))/10, 0)
	}
	s.Time, s.Memory, s.MemoryLimit, s.PIDs, s.PIDLimit, s.OOMKills = now, f.memory, f.memoryLimit, f.pids, f.pidLimit, f.oomKills
	m.cpu = f.cpu
	if m.closeSamplesLeft.Load() > 0 {
		m.closeSamplesLeft.Add(-1)
	}
	return m.take(s)
}

// probed records the figures of a probe, and returns the samples to store.
func (m *meter) probed(now time.Time, use *proto.Resources, disk proto.DiskUse) []proto.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.latest
	s.Disk, s.DiskLimit = disk.Used, disk.Limit
	if use.PIDs != nil {
		s.RefusedForks = use.PIDs.RefusedForks
	}
	if m.cgroup != nil && !s.Time.IsZero() {
		if worked(m.latest, s) || use.CPU != nil && use.CPU.Percent >= busyPercent {
			m.sampleClosely()
		}
		m.latest = s // the next reading stores it
		return nil
	}
	s.Time = now
	if use.Memory != nil {
		s.Memory, s.MemoryLimit, s.OOMKills = use.Memory.Used, use.Memory.Limit, use.Memory.OOMKills
	}
	if use.PIDs != nil {
		s.PIDs, s.PIDLimit = use.PIDs.Count, use.PIDs.Limit
	}
	if use.CPU != nil {
		s.CPUPercent = use.CPU.Percent
	}
	return m.take(s)
}

// take makes s the latest sample. A change is stored with the sample before it, which shows how long the earlier values had lasted.
func (m *meter) take(s proto.Sample) (keep []proto.Sample) {
	m.latest = s
	changed := differs(s, m.stored)
	if !changed && s.Time.Sub(m.stored.Time) < heartbeat {
		m.skipped = s
		return nil
	}
	if worked(m.stored, s) && !m.stored.Time.IsZero() || s.CPUPercent >= busyPercent {
		m.sampleClosely()
	}
	if changed && m.skipped.Time.After(m.stored.Time) {
		keep = append(keep, m.skipped)
	}
	m.stored = s
	return append(keep, s)
}

// differs reports whether a change is large enough to store.
func differs(a, b proto.Sample) bool {
	return worked(a, b) || apart(a.Disk, b.Disk, max(a.DiskLimit/1000, 256<<10))
}

// worked reports whether two samples show that the sandbox did something. It ignores the disk, which may be
// shared with the host, where one writer would make every sandbox look busy.
func worked(a, b proto.Sample) bool {
	return apart(a.Memory, b.Memory, max(a.MemoryLimit/200, 1<<20)) || math.Abs(a.CPUPercent-b.CPUPercent) >= 10 ||
		a.PIDs != b.PIDs || a.OOMKills != b.OOMKills || a.RefusedForks != b.RefusedForks
}

func apart(a, b, least int64) bool { return max(a-b, b-a) >= least }

// diskOf picks the one file system that a sample shows: the one with least room, among
// those that the sandbox was given or has used.
func diskOf(box *proto.Sandbox, disks []proto.DiskUse, softUsed int64) proto.DiskUse {
	disks = slices.DeleteFunc(slices.Clone(disks), func(d proto.DiskUse) bool {
		given := slices.ContainsFunc(box.Spec.Tmpfs, func(t proto.Tmpfs) bool { return t.Path == d.Path })
		return d.Limit == 0 || d.Tmpfs && !given && d.Used < d.Limit/2
	})
	if box.Resources.DiskEnforcement == proto.DiskSoft {
		disks = append(disks, proto.DiskUse{Used: softUsed, Limit: box.Resources.Disk})
	}
	if len(disks) == 0 {
		return proto.DiskUse{}
	}
	return slices.MinFunc(disks, func(a, b proto.DiskUse) int { return cmp.Compare(a.Limit-a.Used, b.Limit-b.Used) })
}
