package journal

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// longestLine is well above any record's. A longer line is not ours.
const longestLine = 128 << 10

// A position orders records.
type position struct {
	boot string
	seq  int64
}

func (p position) before(other position) bool {
	return p.boot < other.boot || p.boot == other.boot && p.seq < other.seq
}

// positionOf reads the two fields from a line. They come before any that a command can influence.
func positionOf(line []byte) (position, bool) {
	_, rest, _ := bytes.Cut(line, []byte(`"boot":"`))
	boot, rest, _ := bytes.Cut(rest, []byte(`","seq":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.ParseInt(string(digits), 10, 64)
	return position{string(boot), seq}, err == nil
}

// Read writes the records after q's position to w, in order. If q follows, it goes
// on until ctx ends or the journal has closed. It calls flush before it waits.
func (j *Journal) Read(ctx context.Context, q proto.JournalQuery, w io.Writer, flush func() error) error {
	at := position{q.Boot, q.After}
	if at.boot > j.boot {
		at = position{boot: j.boot} // the clock went back, and the record of boots was lost
	}
	j.mu.Lock()
	newest := j.seq
	if len(j.queue) > 0 {
		signal(j.flushNow)
	}
	j.mu.Unlock()
	for {
		view := j.view(at)
		if at.before(view.edge) {
			if err := j.readFiles(at, view.edge, w); err != nil {
				return err
			}
			at = view.edge
		}
		for _, b := range view.batches {
			if _, err := w.Write(b.after(at.seq)); err != nil {
				return err
			}
			at.seq = b.last
		}
		if view.done || !q.Follow && (at.seq >= newest || view.idle) {
			return nil
		}
		if err := flush(); err != nil {
			return err
		}
		select {
		case <-view.changed:
		case <-ctx.Done():
			if !j.view(at).done {
				return context.Cause(ctx)
			}
		}
	}
}

// A view is what the journal holds in memory beyond some position.
type view struct {
	// edge is the last position that only the files can have.
	edge    position
	batches []batch
	changed <-chan struct{}
	// idle is true if no record is on its way, and done if none ever will be.
	idle, done bool
}

func (j *Journal) view(at position) view {
	j.mu.Lock()
	defer j.mu.Unlock()
	v := view{edge: position{boot: j.boot}, changed: j.published, done: j.done, idle: j.accepted == 0}
	if len(j.recent) > 0 {
		v.edge.seq = j.recent[0].first - 1
		v.idle = j.recent[len(j.recent)-1].last == j.accepted
	}
	from := len(j.recent)
	for from > 0 && at.before(position{j.boot, j.recent[from-1].last}) {
		from--
	}
	v.batches = slices.Clone(j.recent[from:])
	return v
}

func (b batch) after(seq int64) []byte {
	rest := b.lines
	if seq < b.first {
		return rest
	}
	for line := range bytes.Lines(b.lines) {
		if at, _ := positionOf(line); at.seq > seq {
			break
		}
		rest = rest[len(line):]
	}
	return rest
}

// readFiles merges the three logs, from after one position up to another.
func (j *Journal) readFiles(at, last position, w io.Writer) error {
	logs, closeAll := j.files.snapshot()
	defer closeAll()
	var cursors []*cursor
	for _, log := range logs {
		cursors = append(cursors, &cursor{lines: bufio.NewReaderSize(log, longestLine)})
	}
	for {
		var next *cursor
		for _, c := range cursors {
			if c.seek(at, last) && (next == nil || c.at.before(next.at)) {
				next = c
			}
		}
		if next == nil {
			return nil
		}
		if _, err := w.Write(next.line); err != nil {
			return err
		}
		at = next.at
	}
}

// A cursor is at one line of a log.
type cursor struct {
	lines *bufio.Reader
	line  []byte
	at    position
	ended bool
}

// seek moves to the first valid line after one position and not after another, and reports whether there is one.
func (c *cursor) seek(after, last position) bool {
	for !c.ended && !after.before(c.at) {
		line, err := c.lines.ReadSlice('\n')
		if err != nil {
			c.ended = !errors.Is(err, bufio.ErrBufferFull)
		} else if at, ok := positionOf(line); ok && after.before(at) && !last.before(at) && json.Valid(line) {
			c.line, c.at = line, at
		}
	}
	return !c.ended
}
