// Package output keeps what a command prints: the first bytes of each stream, up to
// a cap, and a window of the latest. Results, streams and late readers all read
// that one log, by byte offset.
package output

import (
	"io"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// Window is how many of a stream's latest bytes are kept beyond its first.
	Window = 512 << 10
	// leastWindow is what a stream gets when the budget is spent.
	leastWindow = 4 * proto.TailSize
	// mostWindow has room for a full window and the largest pipe behind it.
	mostWindow = 4 * Window
)

// Streams lists the streams in the order that arrays of two are indexed by.
var Streams = [2]proto.Stream{proto.Stdout, proto.Stderr}

// A Log is the output of one command.
type Log struct {
	budget *memory.Share
	limit  int64

	mu      sync.Mutex
	streams [2]stream
	// changed, if anyone waits, is closed when bytes are added or read, or a flag is set.
	changed   chan struct{}
	pacers    []*Reader
	ending    bool
	closed    bool
	shortage  bool
	discarded bool
}

// NewLog returns a log whose result holds at most limit bytes.
func NewLog(limit int64, budget *memory.Share) *Log { return &Log{limit: limit, budget: budget} }

// Writer returns the writer of a stream, for one goroutine at a time. It never fails, and blocks only for a pacing reader.
func (l *Log) Writer(name proto.Stream) io.Writer { return writer{l, index(name)} }

func index(name proto.Stream) int {
	if name == proto.Stderr {
		return 1
	}
	return 0
}

type writer struct {
	log   *Log
	index int
}

func (w writer) Write(p []byte) (int, error) {
	l := w.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for rest := p; len(rest) > 0 && !l.closed; {
		n := l.keepFirst(w.index, rest)
		if n == 0 {
			n = l.keepLatest(w.index, rest)
		}
		if n == 0 {
			l.await(nil)
			continue
		}
		rest = rest[n:]
		l.notify()
	}
	return len(p), nil
}

// share is how many of its first bytes a stream may have in the result: half of
// the limit, and what the other stream leaves of its half.
func (l *Log) share(i int) int64 {
	halves := [2]int64{l.limit - l.limit/2, l.limit / 2}
	return max(halves[i], l.limit-l.streams[1-i].total)
}

func (l *Log) keepFirst(i int, p []byte) int {
	s := &l.streams[i]
	n := min(int64(len(p)), l.share(i)-s.total)
	if n <= 0 || s.ring != nil {
		return 0
	}
	if had := int64(cap(s.head)); s.total+n > had {
		need := s.total + n
		size := min(max(need, 4*had), l.share(i))
		// Reclaiming takes other locks. The stream stays as it is meanwhile, having one writer.
		l.mu.Unlock()
		granted := l.budget.Take(size - had)
		// Output that fits is not cut for want of room to grow fourfold.
		if most := had + l.budget.Limit() - l.budget.Used(); !granted && need <= most && most < size {
			size, granted = most, l.budget.Take(most-had)
		}
		l.mu.Lock()
		if !granted {
			l.shortage = true
			return 0
		}
		s.head = append(make([]byte, 0, size), s.head...)
	}
	s.appendHead(p[:n])
	return int(n)
}

func (l *Log) keepLatest(i int, p []byte) int {
	s := &l.streams[i]
	if s.ring == nil {
		size := int64(Window)
		// Windows leave half of the budget to first bytes, which results are made of.
		if l.budget.Used()+size > l.budget.Limit()/2 {
			size = leastWindow
		}
		l.budget.Overdraw(size)
		s.ring = make([]byte, size)
	}
	if len(l.pacers) > 0 {
		var unread int64
		for _, pacer := range l.pacers {
			unread = max(unread, s.total-max(pacer.offsets[i], s.start))
		}
		size := int64(len(s.ring))
		switch need := unread + int64(len(p)); {
		case !l.ending:
			p = p[:min(int64(len(p)), size-unread)]
		case need > size && size < mostWindow:
			s.growRing(min(max(need, size+size/4), mostWindow))
			l.budget.Overdraw(int64(len(s.ring)) - size)
		}
	}
	s.appendRing(p)
	return len(p)
}

// await releases the lock until the log changes or done is closed.
func (l *Log) await(done <-chan struct{}) {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	changed := l.changed
	l.mu.Unlock()
	defer l.mu.Lock()
	select {
	case <-changed:
	case <-done:
	}
}

func (l *Log) notify() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Ending says that the command is gone and only what it left in its pipes is to
// come. From then on writers make room instead of waiting, so that a stalled
// reader loses nothing and still cannot hold up the result.
func (l *Log) Ending() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ending = true
	l.notify()
}

// Close ends the log. Later writes are dropped.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.notify()
}

// Size is the memory that the log holds.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.streams[0].size() + l.streams[1].size()
}

// Discard frees a closed log's bytes. Its totals stay.
func (l *Log) Discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discarded = true
	for i, s := range l.streams {
		l.budget.Return(s.size())
		l.streams[i] = stream{start: s.total, total: s.total}
	}
}

// Discarded reports whether Discard has been called.
func (l *Log) Discarded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.discarded
}

// Short reports whether the budget ran out before the log had its share.
func (l *Log) Short() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shortage
}

// Fill sets a result's output fields. They hold the bytes as they were written.
func (l *Log) Fill(r *proto.Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.Stdout, r.StdoutTail, r.StdoutBytes = l.capped(0)
	r.Stderr, r.StderrTail, r.StderrBytes = l.capped(1)
	r.Truncated = int64(len(r.Stdout)+len(r.Stderr)) < r.StdoutBytes+r.StderrBytes
}

func (l *Log) capped(i int) (first, tail string, total int64) {
	s := &l.streams[i]
	first = s.first(l.share(i))
	return first, s.last(max(int64(len(first)), s.total-proto.TailSize)), s.total
}
