package logs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// chunkSize is one read. It holds the longest line.
const chunkSize = 2 * maxLine

// A Hit is a record that a search found.
type Hit struct {
	// Line is a proto.LogRecord as JSON, with no newline.
	Line []byte
	// Context is true for a record that is only near a match.
	Context bool

	time time.Time
	gap  bool
}

// Record decodes the hit.
func (h Hit) Record() (record proto.LogRecord, err error) {
	err = json.Unmarshal(h.Line, &record)
	return record, err
}

// AppendMatch appends the hit as a line of a reply: a proto.LogMatch and a newline.
func (h Hit) AppendMatch(reply []byte) []byte {
	if h.Context {
		return append(append(reply, h.Line[:len(h.Line)-1]...), `,"context":true}`+"\n"...)
	}
	return append(append(reply, h.Line...), '\n')
}

// A reader searches one log. It holds no file and little memory between calls, so that a
// search can merge thousands.
type reader struct {
	*search
	id  string
	log proto.LogName

	// offset is the next byte to read, and end the last of this round.
	offset, end int64
	// Lines before from are only context.
	from int64
	// dropped counts bytes that were gone when the reader came to them.
	dropped int64

	before [][]byte
	after  int
	hits   []Hit
}

// fill reads until there are hits or the round is over.
func (r *reader) fill(ctx context.Context) error {
	for len(r.hits) == 0 && r.offset < r.end {
		if err := ctx.Err(); err != nil {
			return err
		}
		lines, err := r.read()
		if err != nil {
			return err
		}
		r.scan(lines)
	}
	if len(r.hits) == 0 && r.dropped > 0 {
		segments := r.archive.segments(r.id, r.log)
		if len(segments) > 0 {
			r.reportDropped(&proto.LogRecord{Time: segments[0].modified, Log: r.log})
		}
	}
	if r.offset >= r.end && !r.query.Follow {
		r.before = nil
	}
	return nil
}

// read returns the next whole lines, and moves the offset past anything else.
func (r *reader) read() ([]byte, error) {
	segments := r.archive.segments(r.id, r.log)
	i := slices.IndexFunc(segments, func(s segment) bool { return s.end() > r.offset })
	if i < 0 {
		r.end = r.offset // The sandbox's logs have been removed.
		return nil, nil
	}
	current := segments[i]
	if current.start > r.offset {
		r.skipDropped(current.start)
		return nil, nil
	}
	// No record is later than its writing. The margin is for the file system's coarser clock.
	if current.modified.Add(2*time.Second).Before(r.query.Since) && r.query.Context == 0 {
		r.offset, r.dropped = current.end(), 0
		return nil, nil
	}
	lines, err := r.readSegment(r.id, r.log, current, r.offset, min(current.end(), r.end))
	if errors.Is(err, fs.ErrNotExist) {
		r.skipDropped(current.end())
		return nil, nil
	}
	if len(lines) == 0 && i == len(segments)-1 && current.end()-r.offset < chunkSize {
		r.end = r.offset // This is half a line, which the next write replaces.
	} else if len(lines) == 0 {
		r.offset = min(r.offset+chunkSize, current.end())
	}
	return lines, err
}

func (r *reader) skipDropped(to int64) {
	r.dropped += to - r.offset
	r.offset, r.before, r.after = to, nil, 0
}

func (r *reader) scan(lines []byte) {
	for room := r.batch; len(lines) > 0 && room > 0; {
		end := bytes.IndexByte(lines, '\n')
		line, counts := lines[:end], r.offset >= r.from
		lines, r.offset = lines[end+1:], r.offset+int64(end)+1
		if r.dropped > 0 {
			next, _ := Hit{Line: line}.Record()
			next.Log = r.log
			r.reportDropped(&next)
		}
		switch {
		case counts && isGap(line):
			// What was lost may have matched, so no filter hides a gap.
			if t, ok := lineTime(line); ok && r.query.covers(t) {
				r.before = r.before[:0]
				r.keep(line, false)
			}
		case counts && r.query.matches(line):
			for _, earlier := range r.before {
				r.keep(earlier, true)
			}
			r.keep(line, false)
			r.before, r.after = r.before[:0], r.query.Context
		case r.after > 0:
			r.after--
			r.keep(line, true)
		case r.query.Context > 0:
			r.before = append(r.before[max(len(r.before)+1-r.query.Context, 0):], line)
			continue
		default:
			continue
		}
		room -= len(line)
	}
	for i, line := range r.before {
		r.before[i] = bytes.Clone(line) // The next read reuses the chunk.
	}
}

func (r *reader) keep(line []byte, context bool) {
	if t, ok := lineTime(line); ok {
		r.hits = append(r.hits, Hit{Line: bytes.Clone(line), Context: context, time: t, gap: isGap(line)})
	}
}

func (r *reader) reportDropped(next *proto.LogRecord) {
	if !next.Time.Before(r.query.Since) {
		r.keep(bytes.TrimSpace(encode(gapRecord(next, &proto.LogGap{Bytes: r.dropped},
			"%s of %s was dropped to stay within the log budget and retention", human.Size(r.dropped), r.log))), false)
	}
	r.dropped = 0
}

// readSegment returns the whole lines from one offset up to another, a chunk at most.
// They are valid until the next read.
func (s *search) readSegment(id string, log proto.LogName, seg segment, from, to int64) ([]byte, error) {
	file, err := os.Open(segmentPath(filepath.Join(s.archive.dir, id), log, seg.start))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", log, err)
	}
	defer file.Close()
	size := int(min(to-from, chunkSize))
	s.chunk = slices.Grow(s.chunk[:0], size)[:size]
	n, err := file.ReadAt(s.chunk, from-seg.start)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot read %s: %w", log, err)
	}
	return s.chunk[:bytes.LastIndexByte(s.chunk[:n], '\n')+1], nil
}
