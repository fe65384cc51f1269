// Package logs keeps the logs of sandboxes on the host, within a budget, and searches them.
//
// A log is a run of JSON lines, addressed by byte offset and stored in segment files
// named DIR/SANDBOX-ID/LOG.OFFSET. Since a name says where its segment starts, a reader
// always knows how much was dropped before it. There is no other index to fall out of step.
package logs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// maxLine bounds a stored record. A longer one is kept as a gap.
	maxLine = 128 << 10
	// segmentsPerBudget sets how much of a sandbox's budget one rotation drops.
	segmentsPerBudget = 16
)

var (
	agentLogs = []proto.LogName{proto.LogCommand, proto.LogAccess, proto.LogAgent}
	allLogs   = append(slices.Clip(agentLogs), proto.LogConsole, proto.LogSupervisor)
)

// Budget bounds an Archive, in bytes.
type Budget struct {
	Sandbox int64
	Total   int64
}

// An Archive holds the logs of all sandboxes, by sandbox id.
type Archive struct {
	dir    string
	budget Budget

	size     atomic.Int64
	evicting sync.Mutex
	failure  atomic.Pointer[error]

	mu        sync.Mutex
	sandboxes map[string]*sandboxLogs
}

// Open reads the names and sizes of what dir holds.
func Open(dir string, budget Budget) (*Archive, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the log directory: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the log directory: %w", err)
	}
	a := &Archive{dir: dir, budget: budget, sandboxes: map[string]*sandboxLogs{}}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if err := a.logsOf(entry.Name()).load(); err != nil {
			return nil, fmt.Errorf("cannot read the log directory: %w", err)
		}
	}
	return a, nil
}

// Close closes every file.
func (a *Archive) Close() {
	for _, s := range a.all() {
		s.closeFiles()
	}
}

// Size is the disk space that the logs take.
func (a *Archive) Size() int64 { return a.size.Load() }

// Failure says why logs cannot be written, or is nil. Once a write has failed it tries one
// of its own, since a log's last block may still have room on a disk that has none.
func (a *Archive) Failure() error {
	failure := a.failure.Load()
	if failure == nil {
		return nil
	}
	probe, err := os.CreateTemp(a.dir, "probe")
	if err != nil {
		return *failure
	}
	_, err = probe.Write(make([]byte, maxLine))
	if errors.Join(err, probe.Close(), os.Remove(probe.Name())) != nil {
		return *failure
	}
	a.failure.CompareAndSwap(failure, nil)
	return nil
}

// Append adds a record to the log that it names. It is in the file when Append returns,
// and after an error no part of it is.
func (a *Archive) Append(id string, record *proto.LogRecord) error {
	_, err := a.append(id, record)
	return err
}

// append also returns the record's size, even if that was too large to keep.
func (a *Archive) append(id string, record *proto.LogRecord) (size int, err error) {
	line := encode(record)
	if size = len(line); size > maxLine {
		gap := gapRecord(record, &proto.LogGap{Records: 1, Bytes: int64(len(line))},
			"a record of %s was too large to keep", human.Size(int64(len(line))))
		gap.Boot, gap.Seq = record.Boot, record.Seq
		line = encode(gap)
	}
	if err := a.logsOf(id).append(record.Log, line); err != nil {
		failure := fmt.Errorf("cannot write %s: %w", record.Log, err)
		a.failure.Store(&failure)
		return 0, failure
	}
	if a.size.Load() > a.budget.Total {
		a.evict()
	}
	return size, nil
}

// List describes a sandbox's logs.
func (a *Archive) List(id string) []proto.LogInfo {
	infos := []proto.LogInfo{}
	for _, name := range allLogs {
		segments := a.segments(id, name)
		if len(segments) == 0 {
			continue
		}
		newest := segments[len(segments)-1]
		infos = append(infos, proto.LogInfo{Name: name, Size: newest.end() - segments[0].start, ModifiedAt: newest.modified})
	}
	return infos
}

// CloseFiles closes the files of a sandbox that is not running. Its logs are then the first
// to go when the total budget is spent.
func (a *Archive) CloseFiles(id string) {
	if s := a.find(id); s != nil {
		s.closeFiles()
	}
}

// Remove deletes a sandbox's logs.
func (a *Archive) Remove(id string) error {
	a.mu.Lock()
	s := a.sandboxes[id]
	delete(a.sandboxes, id)
	a.mu.Unlock()
	if s == nil {
		return nil
	}
	return s.remove()
}

// Expire drops the segments that were last written before cutoff. It returns the ids of the
// sandboxes that have no line left.
func (a *Archive) Expire(cutoff time.Time) (emptied []string, err error) {
	for _, s := range a.all() {
		if err = errors.Join(err, s.expire(cutoff)); s.use().size == 0 {
			emptied = append(emptied, filepath.Base(s.dir))
		}
	}
	return emptied, err
}

// evict frees a tenth of the total budget, so that its sorting is rare. The logs of sandboxes that
// are not running go first, oldest first. After those, the largest logs lose their oldest segments.
func (a *Archive) evict() {
	if !a.evicting.TryLock() {
		return
	}
	defer a.evicting.Unlock()
	target := a.budget.Total - a.budget.Total/10
	var stopped, running []logsUse
	for _, s := range a.all() {
		if use := s.use(); use.open {
			running = append(running, use)
		} else if use.size > 0 {
			stopped = append(stopped, use)
		}
	}
	slices.SortFunc(stopped, func(x, y logsUse) int { return x.modified.Compare(y.modified) })
	for _, use := range stopped {
		for a.size.Load() > target && use.logs.freeSpace() {
			continue
		}
	}
	for a.size.Load() > target && len(running) > 0 {
		largest := slices.MaxFunc(running, func(x, y logsUse) int { return cmp.Compare(x.size, y.size) })
		i := slices.Index(running, largest)
		if largest.logs.freeSpace() {
			running[i] = largest.logs.use()
		} else {
			running = slices.Delete(running, i, i+1)
		}
	}
}

func (a *Archive) logsOf(id string) *sandboxLogs {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.sandboxes[id] == nil {
		a.sandboxes[id] = &sandboxLogs{archive: a, dir: filepath.Join(a.dir, id), logs: map[proto.LogName]*logFile{}}
	}
	return a.sandboxes[id]
}

func (a *Archive) find(id string) *sandboxLogs {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sandboxes[id]
}

func (a *Archive) all() []*sandboxLogs {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.sandboxes))
}

// segments is a snapshot of one log, oldest first.
func (a *Archive) segments(id string, name proto.LogName) []segment {
	s := a.find(id)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if log := s.logs[name]; log != nil {
		return slices.Clone(log.segments)
	}
	return nil
}

// encode writes every stored line, so a search can rely on the layout: the time comes
// first, and there is no space outside strings.
func encode(record *proto.LogRecord) []byte {
	record.Time = record.Time.UTC()
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		stub := gapRecord(record, &proto.LogGap{Records: 1}, "a record could not be kept: %v", err)
		stub.Time = time.Now()
		return encode(stub)
	}
	return human.EscapeJSON(line.Bytes())
}

// gapRecord stands for what was lost just before next.
func gapRecord(next *proto.LogRecord, gap *proto.LogGap, format string, args ...any) *proto.LogRecord {
	return &proto.LogRecord{
		Time: next.Time, Level: proto.LevelWarn, Log: next.Log, Sandbox: next.Sandbox, RunID: next.RunID,
		Message: fmt.Sprintf(format, args...), Gap: gap,
	}
}
