package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A segment is one file of a log. An empty one marks where a log that was all dropped ends.
type segment struct {
	start    int64
	size     int64
	modified time.Time
}

func (s segment) end() int64 { return s.start + s.size }

// cost rounds up to blocks, so that many small logs are bounded too.
func (s segment) cost() int64 {
	const block = 4 << 10
	return (s.size + block - 1) / block * block
}

func segmentPath(dir string, name proto.LogName, start int64) string {
	return filepath.Join(dir, fmt.Sprintf("%s.%015d", name, start))
}

// A logFile is one log. It has at least one segment, and file is the newest, if that is open.
type logFile struct {
	segments []segment
	file     *os.File
}

func (l *logFile) newest() *segment { return &l.segments[len(l.segments)-1] }

func (l *logFile) kept() int64 { return l.newest().end() - l.segments[0].start }

func (l *logFile) close() {
	if l.file != nil {
		_ = l.file.Close() // Every write has been checked.
		l.file = nil
	}
}

// A sandboxLogs is one sandbox's logs. Each has a lock of its own, so that a flood holds up no other.
type sandboxLogs struct {
	archive *Archive
	dir     string

	collected position
	// console is held while the container's output is read.
	console sync.Mutex
	// unwritten counts the supervisor's lines that are still to be reported as lost.
	unwritten atomic.Int64

	mu   sync.Mutex
	logs map[proto.LogName]*logFile
	size int64
}

func (s *sandboxLogs) load() error {
	entries, err := os.ReadDir(s.dir) // They are sorted by name, and so by offset.
	if err != nil {
		return err
	}
	for _, entry := range entries {
		offset := filepath.Ext(entry.Name())
		name := proto.LogName(strings.TrimSuffix(entry.Name(), offset))
		start, err := strconv.ParseInt(strings.TrimPrefix(offset, "."), 10, 64)
		if err != nil || !slices.Contains(allLogs, name) {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if s.logs[name] == nil {
			s.logs[name] = &logFile{}
		}
		found := segment{start: start, size: info.Size(), modified: info.ModTime()}
		s.logs[name].segments = append(s.logs[name].segments, found)
		s.addSize(found.cost())
	}
	return nil
}

func (s *sandboxLogs) addSize(bytes int64) {
	s.size += bytes
	s.archive.size.Add(bytes)
}

func (s *sandboxLogs) resize(seg *segment, size int64) {
	before := seg.cost()
	seg.size = size
	s.addSize(seg.cost() - before)
}

func (s *sandboxLogs) append(name proto.LogName, line []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	log, err := s.open(name)
	if err != nil {
		return err
	}
	if size := log.newest().size; size > 0 && size+int64(len(line)) > s.archive.budget.Sandbox/segmentsPerBudget {
		if err := s.rotate(name, log); err != nil {
			return err
		}
	}
	newest := log.newest()
	if _, err := log.file.WriteAt(line, newest.size); err != nil {
		log.close() // Opening it again cuts off the part that was written.
		return err
	}
	if !slices.Contains(agentLogs, name) {
		log.close() // These logs are seldom written, and also while the sandbox is stopped.
	}
	newest.modified = time.Now()
	s.resize(newest, newest.size+int64(len(line)))
	for s.size > s.archive.budget.Sandbox && s.freeSpaceLocked() {
		continue
	}
	return nil
}

// open makes a log ready to append to, without the half line that a crash or a full disk left.
func (s *sandboxLogs) open(name proto.LogName) (*logFile, error) {
	log := s.logs[name]
	if log == nil {
		log = &logFile{segments: []segment{{}}}
	}
	if log.file != nil {
		return log, nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(segmentPath(s.dir, name, log.newest().start), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	whole, err := wholeLines(file, log.newest().size)
	if err == nil {
		err = file.Truncate(whole)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.resize(log.newest(), whole)
	log.file, s.logs[name] = file, log
	return log, nil
}

// wholeLines is how many of file's first size bytes come before the end of its last line.
func wholeLines(file *os.File, size int64) (int64, error) {
	tail := make([]byte, min(size, 4<<10))
	for size > 0 {
		from := max(size-int64(len(tail)), 0)
		n, err := file.ReadAt(tail[:size-from], from)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if i := bytes.LastIndexByte(tail[:n], '\n'); i >= 0 {
			return from + int64(i) + 1, nil
		}
		size = from
	}
	return 0, nil
}

func (s *sandboxLogs) rotate(name proto.LogName, log *logFile) error {
	next := segment{start: log.newest().end(), modified: log.newest().modified}
	file, err := os.OpenFile(segmentPath(s.dir, name, next.start), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	log.close()
	log.file, log.segments = file, append(log.segments, next)
	return nil
}

// freeSpace drops the oldest segment of the largest log, so that a noisy log cannot push out
// a quiet one. It reports whether it could.
func (s *sandboxLogs) freeSpace() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.freeSpaceLocked()
}

func (s *sandboxLogs) freeSpaceLocked() bool {
	var largest proto.LogName
	var most int64
	for name, log := range s.logs {
		if log.kept() > most {
			largest, most = name, log.kept()
		}
	}
	return most > 0 && s.dropOldest(largest) == nil
}

func (s *sandboxLogs) dropOldest(name proto.LogName) error {
	log := s.logs[name]
	if len(log.segments) == 1 {
		wasOpen := log.file != nil
		if err := s.rotate(name, log); err != nil {
			return err
		}
		if !wasOpen {
			log.close()
		}
	}
	oldest := log.segments[0]
	if err := os.Remove(segmentPath(s.dir, name, oldest.start)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	log.segments = slices.Delete(log.segments, 0, 1)
	s.addSize(-oldest.cost())
	return nil
}

func (s *sandboxLogs) expire(cutoff time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, log := range s.logs {
		for log.kept() > 0 && log.segments[0].modified.Before(cutoff) {
			if err := s.dropOldest(name); err != nil {
				return fmt.Errorf("cannot drop old logs: %w", err)
			}
		}
	}
	return nil
}

func (s *sandboxLogs) closeFiles() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, log := range s.logs {
		log.close()
	}
}

func (s *sandboxLogs) remove() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, log := range s.logs {
		log.close()
	}
	clear(s.logs)
	s.addSize(-s.size)
	if err := os.RemoveAll(s.dir); err != nil {
		return fmt.Errorf("cannot remove logs: %w", err)
	}
	return nil
}

type logsUse struct {
	logs     *sandboxLogs
	size     int64
	modified time.Time
	open     bool
}

func (s *sandboxLogs) use() logsUse {
	s.mu.Lock()
	defer s.mu.Unlock()
	use := logsUse{logs: s, size: s.size}
	for _, log := range s.logs {
		use.open = use.open || log.file != nil
		if modified := log.newest().modified; modified.After(use.modified) {
			use.modified = modified
		}
	}
	return use
}
