package output

import (
	"context"
	"io"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Reader reads a log from an offset in each stream. It is for one goroutine.
type Reader struct {
	log     *Log
	offsets [2]int64
	skip    [2]bool
	turn    int
}

// A Chunk says what one read found: N bytes of Stream, or else a gap in it.
type Chunk struct {
	Stream proto.Stream
	N      int
	Gap    *proto.Gap
}

// Reader returns a reader that never slows the writers, and is told what it missed.
func (l *Log) Reader(stdout, stderr int64) *Reader {
	return &Reader{log: l, offsets: [2]int64{stdout, stderr}}
}

// StreamReader is Reader for one stream alone.
func (l *Log) StreamReader(name proto.Stream, offset int64) *Reader {
	r := l.Reader(offset, offset)
	r.skip[1-index(name)] = true
	return r
}

// Pacer returns a reader that gets every byte written from now on: writers wait for it until it is closed.
func (l *Log) Pacer() *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.Reader(l.streams[0].total, l.streams[1].total)
	l.pacers = append(l.pacers, r)
	return r
}

// Read waits for output and copies some into p. What is there already is returned
// even if ctx has ended. The error is io.EOF once the log is closed and all is read.
func (r *Reader) Read(ctx context.Context, p []byte) (Chunk, error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		if chunk, ok := r.next(p); ok {
			if slices.Contains(l.pacers, r) {
				l.notify()
			}
			return chunk, nil
		}
		if l.closed {
			return Chunk{}, io.EOF
		}
		if ctx.Err() != nil {
			return Chunk{}, context.Cause(ctx)
		}
		l.await(ctx.Done())
	}
}

// next takes the streams in turn, so that a flood on one does not hide the other.
func (r *Reader) next(p []byte) (Chunk, bool) {
	for _, i := range [2]int{r.turn, 1 - r.turn} {
		s, offset := &r.log.streams[i], r.offsets[i]
		if r.skip[i] || offset >= s.total {
			continue
		}
		r.turn = 1 - i
		if gap := s.gap(offset); gap > 0 {
			r.offsets[i] += gap
			return Chunk{Stream: Streams[i], Gap: &proto.Gap{Stream: Streams[i], Offset: offset, Bytes: gap}}, true
		}
		n := s.readAt(p, offset)
		r.offsets[i] += int64(n)
		return Chunk{Stream: Streams[i], N: n}, true
	}
	r.turn = 0
	return Chunk{}, false
}

// Close lets go of the writers, if r paces them.
func (r *Reader) Close() {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.pacers, r); i >= 0 {
		l.pacers = slices.Delete(l.pacers, i, i+1)
		l.notify()
	}
}
