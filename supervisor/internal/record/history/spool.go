package history

import (
	"os"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// spoolMemory is how much a spool holds in memory. It moves more than that to a file.
const spoolMemory = 256 << 10

// maxUpload is the most data that is kept for one call. One upload must not push the rest of a history out.
func (h *History) maxUpload() int64 { return min(h.config.MaxUpload, h.config.SandboxBudget/4) }

// Upload describes data that a call sends at once, and keeps it if keep is set and it is small enough.
func (h *History) Upload(data []byte, keep bool) *proto.Upload {
	if size := int64(len(data)); !keep || size > h.maxUpload() {
		return &proto.Upload{Size: size}
	}
	return &proto.Upload{Size: int64(len(data)), Kept: true, Data: data}
}

// A Spool keeps the data that a call streams, if it is small enough to be kept for replay.
// It is safe for concurrent use, and must be given to [Entry.Sent] once it holds any.
type Spool struct {
	dir   string
	limit int64

	mu      sync.Mutex
	size    int64
	dropped bool
	data    []byte
	file    *os.File
}

// Spool returns an empty spool. Unless keep is set, it only counts.
func (h *History) Spool(keep bool) *Spool {
	return &Spool{dir: h.db.Dir(), limit: h.maxUpload(), dropped: !keep}
}

// Write never fails. If the data cannot be kept, the spool goes on counting it.
func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size += int64(len(p)); s.dropped || s.size > s.limit || s.keep(p) != nil {
		s.drop()
	}
	return len(p), nil
}

func (s *Spool) keep(p []byte) (err error) {
	if s.size <= spoolMemory {
		s.data = append(s.data, p...)
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "upload"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // The open file is all that is needed.
	}
	_, err = s.file.Write(p)
	return err
}

// Drop discards the data, and keeps the count.
func (s *Spool) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
}

func (s *Spool) drop() {
	if s.file != nil {
		_ = s.file.Close()
	}
	s.dropped, s.data, s.file = true, nil, nil
}

func (s *Spool) onDisk() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file != nil
}

// take returns all that was written, and leaves the spool empty.
func (s *Spool) take() *proto.Upload {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.drop()
	if s.dropped {
		return &proto.Upload{Size: s.size}
	}
	data := s.data
	if s.file != nil {
		data = make([]byte, s.size)
		if _, err := s.file.ReadAt(data[copy(data, s.data):], 0); err != nil {
			return &proto.Upload{Size: s.size}
		}
	}
	return &proto.Upload{Size: s.size, Kept: true, Data: data}
}
