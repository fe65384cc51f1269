package process

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// A Meter tells what a live process and the children that it has waited for have used.
// It is read after each of a session's commands, so it keeps the process's files open.
type Meter struct {
	user     *User
	stat, io *os.File
}

// Meter returns a meter that the caller must close. A process that hides a counter reads as zero.
func (c *Child) Meter() *Meter {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	m := &Meter{user: c.user}
	_ = asUser(c.user.UID, c.user.GID, func() error {
		m.stat, _ = os.Open(procPath(c.PID, "stat"))
		m.io, _ = os.Open(procPath(c.PID, "io"))
		return nil
	})
	return m
}

// Read leaves out memory, which is not a counter.
func (m *Meter) Read() (usage Usage) {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	var buffer [512]byte
	n, _ := m.stat.ReadAt(buffer[:], 0)
	// After the name, which may hold anything, come the state and six more fields, four counts of faults and four times.
	const ownFaults, childFaults, firstTime, times = 7, 8, 11, 4
	if fields := bytes.Fields(buffer[bytes.LastIndexByte(buffer[:n], ')')+1 : n]); len(fields) >= firstTime+times {
		usage.Faulted = (threads.Field(fields[ownFaults], "") + threads.Field(fields[childFaults], "")) * pageSize
		for _, field := range fields[firstTime:][:times] {
			ticks, _ := strconv.Atoi(string(field))
			usage.CPU += time.Duration(ticks) * clockTick
		}
	}
	_ = asUser(m.user.UID, m.user.GID, func() error {
		n, _ = m.io.ReadAt(buffer[:], 0)
		usage.Stored, usage.Sent = threads.Field(buffer[:n], "write_bytes:"), threads.Field(buffer[:n], "wchar:")
		return nil
	})
	return usage
}

// Close may be called during a Read.
func (m *Meter) Close() { _, _ = m.stat.Close(), m.io.Close() }
