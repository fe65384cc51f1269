package logs

import (
	"bytes"
	"container/heap"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// followPeriod is how often a followed search looks for new lines.
	followPeriod = 100 * time.Millisecond
	// searchMemory is about the most that a search holds in hits that wait for their turn.
	searchMemory = 8 << 20
)

// Everyone, in place of a sandbox's id, searches all sandboxes.
const Everyone = ""

// A Sink takes what a search finds.
type Sink interface {
	Add(Hit) error
	// Flush is called each time a followed search has caught up.
	Flush() error
}

type search struct {
	archive *Archive
	query   *Query
	readers map[logKey]*reader
	chunk   []byte
	// batch is how many bytes of hits one reader may hold.
	batch int
}

type logKey struct {
	id  string
	log proto.LogName
}

// Search gives sink the records of a sandbox that match, oldest first, and the gaps among
// them. If the query follows, it ends only with ctx or an error.
func (a *Archive) Search(ctx context.Context, id string, q *Query, sink Sink) error {
	s := &search{archive: a, query: q, readers: map[logKey]*reader{}}
	unread := s.unread(id)
	if q.Last > 0 {
		if err := s.seekLast(ctx, unread); err != nil {
			return err
		}
	}
	for {
		if err := s.merge(ctx, unread, sink); err != nil || !q.Follow {
			return err
		}
		if err := sink.Flush(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followPeriod):
			unread = s.unread(id)
		}
	}
}

// Records returns the first records that a search finds, without gaps.
func (a *Archive) Records(ctx context.Context, id string, q proto.LogQuery, most int) ([]proto.LogRecord, error) {
	parsed, err := ParseQuery(q)
	if err != nil {
		return nil, err
	}
	sink := &recordSink{most: most}
	if err := a.Search(ctx, id, parsed, sink); !errors.Is(err, errEnough) && err != nil {
		return nil, err
	}
	return sink.records, nil
}

var errEnough = errors.New("enough records")

type recordSink struct {
	records []proto.LogRecord
	most    int
}

func (s *recordSink) Add(hit Hit) error {
	if record, err := hit.Record(); err == nil && record.Gap == nil {
		s.records = append(s.records, record)
	}
	if len(s.records) >= s.most {
		return errEnough
	}
	return nil
}

func (*recordSink) Flush() error { return nil }

// unread starts a round: it returns the readers that have something to read, each bound
// to where its log ends now.
func (s *search) unread(id string) []*reader {
	ids := []string{id}
	if id == Everyone {
		s.archive.mu.Lock()
		ids = slices.Sorted(maps.Keys(s.archive.sandboxes))
		s.archive.mu.Unlock()
	}
	var unread []*reader
	for _, id := range ids {
		for _, log := range s.query.logs {
			segments, key := s.archive.segments(id, log), logKey{id, log}
			if len(segments) == 0 {
				continue
			}
			if s.readers[key] == nil {
				s.readers[key] = &reader{search: s, id: id, log: log}
			}
			r := s.readers[key]
			if r.end = segments[len(segments)-1].end(); r.offset < r.end {
				unread = append(unread, r)
			}
		}
	}
	s.batch = min(max(searchMemory/max(len(unread), 1), 1), chunkSize)
	return unread
}

func (s *search) merge(ctx context.Context, readers []*reader, sink Sink) error {
	var queue readerQueue
	for _, r := range readers {
		if err := r.fill(ctx); err != nil {
			return err
		}
		if len(r.hits) > 0 {
			heap.Push(&queue, r)
		}
	}
	lastGap := map[string][]byte{}
	for len(queue) > 0 {
		r := queue[0]
		hit := r.hits[0]
		r.hits = r.hits[1:]
		// An agent's loss is noted in each of its logs, and worth reading once.
		repeated := false
		if hit.gap {
			loss := bytes.Replace(hit.Line, []byte(`"log":"`+r.log), nil, 1)
			repeated, lastGap[r.id] = bytes.Equal(loss, lastGap[r.id]), loss
		}
		if !repeated {
			if err := sink.Add(hit); err != nil {
				return err
			}
		}
		if err := r.fill(ctx); err != nil {
			return err
		}
		if len(r.hits) > 0 {
			heap.Fix(&queue, 0)
		} else {
			heap.Pop(&queue)
			r.hits = nil
		}
	}
	return nil
}

// A readerQueue is a heap of readers, by the time of their next hit.
type readerQueue []*reader

func (q readerQueue) Len() int           { return len(q) }
func (q readerQueue) Less(i, j int) bool { return q[i].hits[0].time.Before(q[j].hits[0].time) }
func (q readerQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *readerQueue) Push(r any)        { *q = append(*q, r.(*reader)) } //nolint:errcheck // Only merge pushes, and it pushes readers.

func (q *readerQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// A place is where a match was found.
type place struct {
	reader *reader
	offset int64
	time   time.Time
}

// seekLast moves the readers to the newest matches of them all. Its cost follows how far
// back those lie, not the size of the logs.
func (s *search) seekLast(ctx context.Context, readers []*reader) error {
	var newest []place
	trim := func() {
		slices.SortStableFunc(newest, func(a, b place) int { return a.time.Compare(b.time) })
		newest = slices.Delete(newest, 0, max(len(newest)-s.query.Last, 0))
	}
	for _, r := range readers {
		places, err := r.lastMatches(ctx)
		if err != nil {
			return err
		}
		if newest = append(newest, places...); len(newest) > 2*s.query.Last {
			trim()
		}
	}
	if trim(); len(newest) < s.query.Last {
		return nil // All matches are wanted, and so is a gap before them.
	}
	for _, r := range readers {
		r.from = r.end
	}
	for _, p := range newest {
		p.reader.from = min(p.reader.from, p.offset)
	}
	for _, r := range readers {
		r.offset = r.from
		if s.query.Context > 0 {
			r.offset = r.contextStart()
		}
	}
	return nil
}

// contextStart is the start of the segment before the one that holds r.from.
func (r *reader) contextStart() int64 {
	segments := r.archive.segments(r.id, r.log)
	if i := slices.IndexFunc(segments, func(s segment) bool { return s.end() >= r.from }); i >= 0 {
		return min(segments[max(i-1, 0)].start, r.from)
	}
	return r.from
}

// lastMatches reads the log backwards until it has the query's number of matches.
func (r *reader) lastMatches(ctx context.Context) ([]place, error) {
	var places []place
	err := r.backwards(ctx, r.id, r.log, r.end, func(line []byte, offset int64) bool {
		if !isGap(line) && r.query.matches(line) {
			t, _ := lineTime(line)
			places = append(places, place{r, offset, t})
		}
		return len(places) < r.query.Last
	})
	slices.Reverse(places)
	return places, err
}

// backwards visits a log's lines before the offset end, newest first, while visit returns true.
func (s *search) backwards(ctx context.Context, id string, log proto.LogName, end int64, visit func(line []byte, offset int64) bool) error {
	for _, seg := range slices.Backward(s.archive.segments(id, log)) {
		for to := min(seg.end(), end); to > seg.start; {
			if err := ctx.Err(); err != nil {
				return err
			}
			from := max(to-chunkSize, seg.start)
			lines, err := s.readSegment(id, log, seg, from, to)
			if errors.Is(err, fs.ErrNotExist) {
				return nil // The segment has been dropped meanwhile, and so have all before it.
			} else if err != nil {
				return err
			}
			for len(lines) > 0 {
				start := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
				if start == 0 && from > seg.start {
					break // The line's start may lie in the chunk before.
				}
				if !visit(lines[start:len(lines)-1], from+int64(start)) {
					return nil
				}
				lines = lines[:start]
			}
			if next := from + int64(len(lines)); next < to {
				to = next
			} else {
				to = from // This is longer than any line, so it is damage and is skipped.
			}
		}
	}
	return nil
}
