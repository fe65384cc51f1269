package process

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// Measure returns a snapshot's entries with the bytes that each has written.
func (t *Tree) Measure(snapshot *Snapshot) []Entry {
	entries := slices.Clone(snapshot.Entries)
	for i := range entries {
		t.measure(&entries[i])
	}
	return entries
}

// measure leaves zeros for a process that has gone or hides its counters.
// It takes the lock for one process at a time, so that a kill need not wait for all.
func (t *Tree) measure(e *Entry) {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	var owner unix.Stat_t
	_ = unix.Stat(procPath(e.PID, ""), &owner)
	e.UID = int(owner.Uid)
	_ = asUser(e.UID, int(owner.Gid), func() error {
		text, err := os.ReadFile(procPath(e.PID, "io"))
		e.Usage.Stored, e.Usage.Sent = threads.Field(text, "write_bytes:"), threads.Field(text, "wchar:")
		return err
	})
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// Stored counts the bytes written to disks by descendants that have been reaped.
func (t *Tree) Stored() int64 {
	var children unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &children) // fails only for a bad argument
	return children.Oublock * blockSize
}

// Args returns a process's arguments, or its name in brackets if it has none.
func (t *Tree) Args(e *Entry) (args string) {
	const limit = 512
	t.scanning.Lock()
	defer t.scanning.Unlock()
	var buffer [limit + 1]byte
	n := 0
	if file, err := os.Open(procPath(e.PID, "cmdline")); err == nil {
		n, _ = file.Read(buffer[:])
		_ = file.Close()
	}
	if args = strings.TrimSpace(strings.ReplaceAll(string(buffer[:n]), "\x00", " ")); args == "" {
		return "[" + e.Name + "]"
	}
	return human.Cut(args, limit)
}
