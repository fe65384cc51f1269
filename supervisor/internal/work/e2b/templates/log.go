package templates

import (
	"bytes"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	// maxOutput bounds the output of commands in one build's log. lineCost counts what an entry takes beyond its text.
	maxOutput = 256 << 10
	lineCost  = 64
	maxLine   = 2 << 10
	// lastLines of a failed command are repeated in the error.
	lastLines = 5
)

// A Level is the severity of a log's entry.
type Level string

// Levels.
const (
	LevelInfo  Level = "info"
	LevelWarn  Level = "warn"
	LevelError Level = "error"
)

// A LogEntry is one line of a build's log.
type LogEntry struct {
	Time    time.Time `json:"time"`
	Level   Level     `json:"level"`
	Step    string    `json:"step,omitempty"`
	Message string    `json:"message"`
}

// A Log only grows, because clients read it by offset.
type Log struct {
	Entries []LogEntry `json:"entries,omitempty"`
	output  int
}

func (l *Log) add(level Level, step, message string) {
	l.Entries = append(l.Entries, LogEntry{Time: time.Now().UTC(), Level: level, Step: step, Message: message})
}

func (l *Log) addOutput(step, line string) {
	if l.output > maxOutput {
		return
	}
	l.add(LevelInfo, step, line)
	if l.output += len(line) + lineCost; l.output > maxOutput {
		l.add(LevelWarn, step, "further output is left out of this log")
	}
}

// A lineWriter is a [calls.Peer] that passes a command's output on line by line, and remembers its end.
type lineWriter struct {
	emit    func(string)
	partial []byte
	last    []string
}

func (*lineWriter) Input() <-chan calls.Message { return nil }

func (w *lineWriter) Send(m calls.Message) error {
	if m.Control != nil {
		return nil
	}
	_, data, err := proto.ParseFrame(m.Frame)
	for line := range bytes.Lines(data) {
		if len(w.partial) <= maxLine {
			w.partial = append(w.partial, line...)
		}
		if bytes.HasSuffix(line, []byte("\n")) {
			w.flush()
		}
	}
	return err
}

func (w *lineWriter) flush() {
	line := human.Cut(strings.ToValidUTF8(strings.TrimRight(string(w.partial), "\r\n"), "\uFFFD"), maxLine)
	if w.partial = w.partial[:0]; line != "" {
		w.emit(line)
		w.last = append(w.last[max(len(w.last)+1-lastLines, 0):], line)
	}
}
