package monitor

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxLabelText is how much of a command's text goes with each of its processes.
const maxLabelText = 200

func (m *Monitor) describe(e *process.Entry) proto.Process {
	label := m.labels.Get(e.Mark)
	return proto.Process{
		PID: e.PID, PPID: e.PPID, UID: e.UID, Args: m.tree.Args(e), State: e.State, Threads: e.Threads,
		Memory: e.Usage.Memory, CPU: proto.MillisOf(e.OwnCPU), Written: e.Usage.Stored,
		CommandID: label.ID, Command: human.Cut(label.Text, maxLabelText),
	}
}

// describeForRecord gives only the name of a process whose arguments may hold a secret.
// That includes one with no command, since nothing is known of what it was given.
func (m *Monitor) describeForRecord(e *process.Entry) proto.Process {
	p := m.describe(e)
	if label := m.labels.Get(e.Mark); label.Private || label.ID == "" {
		p.Args = "[" + e.Name + "]"
	}
	return p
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
		processes[i] = m.describe(&entries[i])
	}
	return processes, nil
}

// ProcessesOf counts a command's live processes, and describes at most limit of them, in a form that may be recorded.
func (m *Monitor) ProcessesOf(mark process.Mark, limit int) (first []proto.Process, total int) {
	snapshot, err := m.tree.SnapshotOf(mark)
	if err != nil {
		return nil, 0
	}
	entries := slices.DeleteFunc(slices.Clone(snapshot.Entries), func(e process.Entry) bool { return e.Mark != mark || e.Dead() })
	for _, e := range m.tree.Measure(&process.Snapshot{Entries: entries[:min(len(entries), limit)]}) {
		first = append(first, m.describeForRecord(&e))
	}
	return first, len(entries)
}
