package output

import "unsafe"

// A stream keeps the first bytes of one output and the latest.
//
// Offsets below len(head) are in head. Offset n from start up to total is at
// ring[n%len(ring)]. Any between the two are gone.
type stream struct {
	head  []byte
	ring  []byte
	start int64
	total int64
}

func (s *stream) size() int64 { return int64(cap(s.head) + len(s.ring)) }

// first returns the first n bytes without a copy. That is safe since head is only ever appended to.
func (s *stream) first(n int64) string {
	return unsafe.String(unsafe.SliceData(s.head), min(n, int64(len(s.head))))
}

// last returns the latest bytes that are kept, going back no further than offset.
func (s *stream) last(offset int64) string {
	if s.start > int64(len(s.head)) {
		offset = max(offset, s.start)
	}
	tail := make([]byte, max(0, s.total-offset))
	for n := 0; n < len(tail); {
		n += s.readAt(tail[n:], offset+int64(n))
	}
	return string(tail)
}

// gap is how many bytes from offset on are gone.
func (s *stream) gap(offset int64) int64 {
	if offset < int64(len(s.head)) {
		return 0
	}
	return max(0, s.start-offset)
}

// readAt copies some bytes from offset, which is not in a gap.
func (s *stream) readAt(p []byte, offset int64) int {
	switch {
	case offset >= s.total:
		return 0
	case offset < int64(len(s.head)):
		return copy(p, s.head[offset:])
	}
	at := offset % int64(len(s.ring))
	return copy(p, s.ring[at:min(int64(len(s.ring)), at+s.total-offset)])
}

func (s *stream) appendHead(p []byte) {
	s.head = append(s.head, p...)
	s.total += int64(len(p))
	s.start = s.total
}

func (s *stream) appendRing(p []byte) {
	for len(p) > 0 {
		n := copy(s.ring[s.total%int64(len(s.ring)):], p)
		s.total += int64(n)
		p = p[n:]
	}
	s.start = max(s.start, s.total-int64(len(s.ring)))
}

// growRing moves the ring's content into a larger one.
func (s *stream) growRing(size int64) {
	kept := s.last(s.start)
	s.ring, s.total = make([]byte, size), s.start
	s.appendRing([]byte(kept))
}
