package process

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/reaper"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
)

// A Tree is the processes that the agent is responsible for: all in its PID namespace when
// it is PID 1, and otherwise only its descendants. Looking at it starts no process.
type Tree struct {
	self   int
	proc   procfs.FS
	reaper *reaper.Reaper
	// loadavg ends with the PID that was handed out last.
	loadavg   *threads.KernelFile
	null      *os.File
	peak      atomic.Int64
	cpuScarce atomic.Bool

	mu       sync.Mutex
	children map[int]childInfo

	// scanning lets one goroutine at a time read /proc, and guards latest.
	scanning sync.Mutex
	latest   *Snapshot
}

// A childInfo is what the agent knows of a child that it started.
type childInfo struct {
	mark  Mark
	shell bool
}

// An Entry is one process at one moment.
type Entry struct {
	PID, PPID int
	// UID is set by [Tree.Measure].
	UID     int
	Name    string
	State   string
	Threads int
	// Exiting is true once its last thread has begun to exit. It can stay listed long after that.
	Exiting bool
	// Mark is the process's own, or else that of its nearest ancestor with one.
	Mark Mark
	// Shell is true for a session's shell, which has no mark here.
	Shell bool
	// Usage covers the children that it has waited for. The bytes written are set by [Tree.Measure].
	Usage Usage
	// OwnCPU leaves those children out.
	OwnCPU time.Duration

	session int
	// idle is true for a process that runs as SCHED_IDLE.
	idle bool
	// descends is false for the agent, and for what the engine started beside it.
	descends bool
}

// Dead reports whether only the process's exit status is left.
func (e *Entry) Dead() bool { return e.State == "Z" && e.Threads <= 1 }

// A Snapshot lists processes by PID. It is shared, and must not be changed.
type Snapshot struct {
	Began time.Time
	// Entries leave out the agent.
	Entries []Entry
	Agent   Entry
	// lastPID was the newest before the scan began.
	lastPID int
}

func newTree(r *reaper.Reaper) (*Tree, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, fmt.Errorf("cannot see the sandbox's processes: %w", err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot give commands an empty input: %w", err)
	}
	return &Tree{
		self: os.Getpid(), null: null, proc: proc, reaper: r, loadavg: threads.OpenKernelFile("/proc/loadavg"),
		children: map[int]childInfo{}, latest: &Snapshot{},
	}, nil
}

func (t *Tree) register(pid int, spec *Spec) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.children[pid] = childInfo{mark: spec.Mark, shell: spec.Shell}
}

func (t *Tree) unregister(pid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.children, pid)
}

func (t *Tree) child(pid int) childInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.children[pid]
}

// ownPeak is the agent's peak memory in KiB. It asks the kernel only if what it knows is below other.
func (t *Tree) ownPeak(other int64) int64 {
	if other > t.peak.Load() {
		var own unix.Rusage
		_ = unix.Getrusage(unix.RUSAGE_SELF, &own) // fails only for a bad argument
		t.peak.Store(own.Maxrss + peakSlack)
	}
	return t.peak.Load()
}

// peakSlack, in KiB, allows for the kernel's memory counters being approximate.
const peakSlack = 1 << 10

// Empty reports whether the agent has no descendant. It does not read /proc.
func (t *Tree) Empty() bool { return !t.reaper.HasChildren() }

// Snapshot lists the processes. Callers that arrive during one scan share the next.
func (t *Tree) Snapshot() (*Snapshot, error) {
	asked := time.Now()
	t.scanning.Lock()
	defer t.scanning.Unlock()
	if t.latest.Began.After(asked) {
		return t.latest, nil
	}
	snapshot, err := t.scan(func(int) bool { return true })
	if err == nil {
		t.latest = snapshot
	}
	return snapshot, err
}

// scan reads the processes that wanted accepts. The caller holds the scanning lock.
func (t *Tree) scan(wanted func(pid int) bool) (*Snapshot, error) {
	snapshot := &Snapshot{Began: time.Now(), lastPID: t.lastPID()}
	all, err := t.proc.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("cannot list processes: %w", err)
	}
	for _, proc := range all {
		if !wanted(proc.PID) {
			continue
		}
		if stat, err := proc.Stat(); err == nil { // else it has gone
			snapshot.Entries = append(snapshot.Entries, entryOf(&stat))
		}
	}
	slices.SortFunc(snapshot.Entries, func(a, b Entry) int { return a.PID - b.PID })
	snapshot.Entries = t.attribute(snapshot.Entries)
	if i := slices.IndexFunc(snapshot.Entries, func(e Entry) bool { return e.PID == t.self }); i >= 0 {
		snapshot.Agent = snapshot.Entries[i]
		snapshot.Agent.UID = agentUID
		snapshot.Entries = slices.Delete(snapshot.Entries, i, i+1)
	}
	return snapshot, nil
}

// clockTick is the unit of times in /proc.
const clockTick = 10 * time.Millisecond

// exitingFlag is the kernel's PF_EXITING.
const exitingFlag = 0x4

func entryOf(stat *procfs.ProcStat) Entry {
	return Entry{
		PID: stat.PID, PPID: stat.PPID, Name: stat.Comm, State: stat.State, Threads: stat.NumThreads,
		Exiting: stat.NumThreads <= 1 && (stat.Flags&exitingFlag != 0 || stat.State == "Z"),
		session: stat.Session, idle: stat.Policy == unix.SCHED_IDLE, OwnCPU: time.Duration(stat.UTime+stat.STime) * clockTick,
		Usage: Usage{
			CPU:    time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * clockTick,
			Memory: int64(stat.ResidentMemory()),
		},
	}
}

// attribute gives each entry its mark, and drops those that are not the agent's concern.
func (t *Tree) attribute(entries []Entry) []Entry {
	visited, ours := make([]bool, len(entries)), make([]bool, len(entries))
	var visit func(i int)
	visit = func(i int) {
		if visited[i] {
			return
		}
		e := &entries[i]
		visited[i], ours[i] = true, t.self == 1 || e.PID == t.self
		if e.PID == t.self {
			return
		}
		var inherited Mark
		if parent, found := slices.BinarySearchFunc(entries, e.PPID, func(e Entry, pid int) int { return e.PID - pid }); found {
			visit(parent)
			e.descends, inherited = e.PPID == t.self || entries[parent].descends, entries[parent].Mark
		}
		if ours[i] = ours[i] || e.descends; ours[i] {
			t.mark(e, inherited)
		}
	}
	for i := range entries {
		visit(i)
	}
	kept := entries[:0]
	for i, e := range entries {
		if ours[i] {
			kept = append(kept, e)
		}
	}
	return kept
}

// mark gives a process that has reset its limits the mark of its parent, or else of its session's leader.
func (t *Tree) mark(e *Entry, inherited Mark) {
	if e.Shell = t.child(e.PID).shell; e.Shell {
		return
	}
	if e.Mark = markOf(e.PID); e.Mark == 0 {
		e.Mark = inherited
		// A process that has gone since it was listed has no mark to read either.
		e.Exiting = e.Exiting || errors.Is(unix.Kill(e.PID, 0), unix.ESRCH)
	}
	if leader := t.child(e.session); e.Mark == 0 && !leader.shell {
		e.Mark = leader.mark
	}
}

func (t *Tree) lastPID() int {
	var buffer [128]byte
	text := strings.TrimSpace(string(t.loadavg.Read(buffer[:])))
	pid, _ := strconv.Atoi(text[strings.LastIndexByte(text, ' ')+1:])
	return pid
}

// Descends reports whether pid may be a descendant of the agent. One that has gone may have been.
func (t *Tree) Descends(pid int) bool {
	t.scanning.Lock()
	defer t.scanning.Unlock()
	if pid == t.self {
		return false
	}
	for pid > 0 && pid != t.self {
		proc, err := t.proc.Proc(pid)
		if err != nil {
			return true
		}
		stat, err := proc.Stat()
		if err != nil {
			return true
		}
		pid = stat.PPID
	}
	return pid == t.self
}
