package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// topSize is how many processes, and how many commands, an event names.
const topSize = 5

// withEnded adds the processes that have just gone, since the one that ran into a limit is often among them.
func withEnded(now, earlier []process.Entry, c change) []process.Entry {
	all := slices.Clone(now)
	if c.event == proto.EventPressureCleared {
		return all
	}
	for _, e := range earlier {
		e.State = "X"
		switch i, listed := slices.BinarySearchFunc(now, e.PID, func(e process.Entry, pid int) int { return e.PID - pid }); {
		case !listed:
			all = append(all, e)
		case now[i].Usage.Memory == 0 && e.Usage.Memory > 0: // it is still on its way out
			all[i] = e
		case c.pressure.Resource == proto.LimitMemory: // the kernel may be taking a victim's memory as it is read
			all[i].Usage.Memory = max(all[i].Usage.Memory, e.Usage.Memory)
		}
	}
	return all
}

// announce records a change, with the processes and commands that use most.
func (m *Monitor) announce(c change, entries []process.Entry) {
	p := &c.pressure
	m.sampling.Lock()
	tmpfs := slices.ContainsFunc(m.figures.Disks, func(d proto.DiskUse) bool { return d.Tmpfs && d.Path == p.Path })
	m.sampling.Unlock()
	if tmpfs {
		for i := range entries {
			entries[i].Usage.Stored = entries[i].Usage.Sent // the kernel keeps no count of writes to a tmpfs
		}
	}
	ranked, byMark := rank(entries, p.Resource)
	for i := range ranked[:min(len(ranked), topSize)] {
		p.Top = append(p.Top, m.describeForRecord(&ranked[i]))
	}
	p.Holders = m.holders(byMark)

	m.sampling.Lock()
	if i := slices.IndexFunc(m.raised, sameResource(*p)); i >= 0 {
		m.raised[i].Top, m.raised[i].Holders = p.Top, p.Holders
	}
	m.sampling.Unlock()
	record := &proto.LogRecord{Log: proto.LogAgent, Level: proto.LevelWarn, Message: p.Message, Event: c.event, Pressure: p}
	if c.event == proto.EventPressureCleared {
		record.Level = proto.LevelInfo
	}
	m.journal.Add(record)
}

// rank sums each command's use of a resource, and sorts the processes that use any: those
// of the heaviest command first, so that many small workers outrank one larger bystander.
func rank(entries []process.Entry, resource proto.Limit) (ranked []process.Entry, byMark map[process.Mark]int64) {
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
	byMark = map[process.Mark]int64{}
	for i := range entries {
		if e := &entries[i]; use(e) > 0 {
			byMark[e.Mark] += use(e)
			ranked = append(ranked, *e)
		}
	}
	slices.SortStableFunc(ranked, func(a, b process.Entry) int {
		return cmp.Or(cmp.Compare(byMark[b.Mark], byMark[a.Mark]), cmp.Compare(use(&b), use(&a)))
	})
	return ranked, byMark
}

// holders names the commands with the largest byMark.
func (m *Monitor) holders(byMark map[process.Mark]int64) (holders []proto.Holder) {
	heaviestFirst := func(a, b process.Mark) int { return cmp.Or(cmp.Compare(byMark[b], byMark[a]), cmp.Compare(a, b)) }
	for _, mark := range slices.SortedFunc(maps.Keys(byMark), heaviestFirst) {
		if label := m.labels.Get(mark); label.ID != "" && len(holders) < topSize {
			holders = append(holders, proto.Holder{CommandID: label.ID, Command: human.Cut(label.Text, maxLabelText), Amount: byMark[mark]})
		}
	}
	return holders
}

// ExplainPIDLimit adds who holds the PIDs to the error of a process that could not start.
func (m *Monitor) ExplainPIDLimit(refusal *proto.Error) *proto.Error {
	snapshot, err := m.tree.Snapshot()
	if err != nil {
		return refusal
	}
	explained := *refusal
	if limit := m.cgroup.limitOfPIDs(); limit > 0 {
		explained.Message += fmt.Sprint(" of ", limit)
	}
	_, byMark := rank(snapshot.Entries, proto.LimitPIDs)
	holders := m.holders(byMark)
	var clauses []string
	for _, h := range holders[:min(len(holders), 3)] {
		text := human.Cut(strings.Join(strings.Fields(h.Command), " "), 80)
		clauses = append(clauses, fmt.Sprintf("command %s holds %d (%s)", h.CommandID, h.Amount, text))
	}
	if len(holders) > 0 {
		explained.Message += ": " + strings.Join(clauses, ", ")
		explained.Step = &proto.Step{Action: proto.ActionKill, Sandbox: m.sandboxName(), ID: holders[0].CommandID}
		explained.Hint = hint.Command(*explained.Step)
	}
	return &explained
}

// sandboxName is for hints. An agent that stands alone may have been given none.
func (m *Monitor) sandboxName() string { return cmp.Or(m.journal.Sandbox(), "NAME") }
