package journal

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// longestMessage is where a line is split.
	longestMessage = 8 << 10
	// Output is logged at this many bytes of records a second, after a burst. More would take a core.
	outputRate  = 4 << 20
	outputBurst = 64 << 20
	// outputTimeout is how long output waits for the disk before it is dropped.
	outputTimeout = time.Second
	// lingerDelay is how long half a line, or the record of a loss, waits for more output.
	lingerDelay = 500 * time.Millisecond
)

// Lines turns one stream of a command into records of agent.log, a line each. What
// it cannot keep up with becomes a gap record, and never crowds out other records.
type Lines struct {
	journal   *Journal
	commandID string
	stream    proto.Stream
	mask      func(string) string
	limiter   *rate.Limiter
	linger    *time.Timer

	mu      sync.Mutex
	partial []byte
	lost    proto.LogGap
	// resume is when to try again after a loss, so that a flood leaves few gaps.
	resume time.Time
}

// Lines returns a writer for one stream. Each line passes through mask.
func (j *Journal) Lines(commandID string, stream proto.Stream, mask func(string) string) *Lines {
	l := &Lines{journal: j, commandID: commandID, stream: stream, mask: mask, limiter: rate.NewLimiter(outputRate, outputBurst)}
	l.linger = background.AfterFunc(lingerDelay, l.Flush)
	return l
}

// Write never fails.
func (l *Lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := p
	for len(rest) > 0 && !time.Now().Before(l.resume) {
		n := min(len(rest), longestMessage-len(l.partial))
		if end := bytes.IndexByte(rest[:n], '\n'); end >= 0 {
			n = end + 1
		}
		l.partial, rest = append(l.partial, rest[:n]...), rest[n:]
		if len(l.partial) == longestMessage || bytes.HasSuffix(l.partial, []byte("\n")) {
			l.emit()
		}
	}
	l.lose(rest)
	if len(l.partial) > 0 || l.lost.Bytes > 0 {
		l.linger.Reset(lingerDelay)
	}
	return len(p), nil
}

// Flush logs a line that has no end yet, and any loss.
func (l *Lines) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.partial) > 0 {
		l.emit()
	}
	l.logGap()
}

func (l *Lines) emit() {
	record := l.record(l.mask(string(bytes.TrimSuffix(l.partial, []byte("\n")))))
	if l.limiter.AllowN(time.Now(), weight(record)) && l.journal.awaitQueue() {
		l.logGap()
		l.journal.Add(record)
	} else {
		l.lose(l.partial)
		l.resume = time.Now().Add(outputTimeout)
	}
	l.partial = l.partial[:0]
}

func (l *Lines) record(message string) *proto.LogRecord {
	return &proto.LogRecord{Log: proto.LogAgent, CommandID: l.commandID, Stream: l.stream, Message: message}
}

func (l *Lines) lose(output []byte) {
	lines := int64(bytes.Count(output, []byte("\n")))
	l.lost.Records += lines
	l.lost.Bytes += int64(len(output))
	l.journal.dropped.Add(lines)
}

func (l *Lines) logGap() {
	if l.lost.Bytes == 0 {
		return
	}
	record := l.record(fmt.Sprintf("%d bytes of output came faster than they could be logged", l.lost.Bytes))
	record.Level, record.Gap = proto.LevelWarn, new(l.lost)
	l.journal.Add(record)
	l.lost = proto.LogGap{}
}

// awaitQueue waits until the queue is nearly empty, and reports whether it came to be.
// After one wait has timed out, it does not wait again until a batch has been written.
func (j *Journal) awaitQueue() bool {
	for {
		j.mu.Lock()
		short, changed, stuck := j.queued < j.config.MaxQueued/8, j.published, j.stuckAt == j.published
		j.mu.Unlock()
		if short || stuck {
			return short
		}
		select {
		case <-changed:
		case <-time.After(outputTimeout):
			j.mu.Lock()
			j.stuckAt = changed
			j.mu.Unlock()
		}
	}
}
