package driver

import (
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A ConsoleLine is one line of the agent's own stdout or stderr.
type ConsoleLine struct {
	Time   time.Time
	Stream proto.Stream
	Text   string
}

const (
	// ConsoleLimit bounds the text that one call of Console returns.
	ConsoleLimit = 256 << 10
	// ConsoleLineLimit is the length past which a line goes on in another.
	ConsoleLineLimit = 16 << 10
)

// A Console keeps the last lines of an engine's log that came after a time.
type Console struct {
	After time.Time
	Lines []ConsoleLine
	size  int
	// latest is the time that the last piece was given, and unfinished is set if that piece did not end its line.
	latest     time.Time
	unfinished bool
}

// Since is where to start reading the engine's log. It is a whole second, so
// that every read counts that second's pieces from the first, and dates them alike.
func (c *Console) Since() time.Time { return c.After.Truncate(time.Second) }

// Add takes a piece as engines give it: an RFC 3339 time, a space and the text. Podman
// gives whole seconds, and a piece for each write, of which a crash makes many in one line.
func (c *Console) Add(stream proto.Stream, piece string) {
	stamp, text, _ := strings.Cut(piece, " ")
	at, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil {
		return
	}
	if !at.After(c.latest) {
		at = c.latest.Add(time.Nanosecond)
	}
	if c.latest = at; !at.After(c.After) {
		return
	}
	text, finished := strings.CutSuffix(text, "\n")
	if last := len(c.Lines) - 1; c.unfinished && c.Lines[last].Stream == stream && len(c.Lines[last].Text)+len(text) <= ConsoleLineLimit {
		c.Lines[last].Time = at
		c.Lines[last].Text += text
	} else {
		c.Lines = append(c.Lines, ConsoleLine{Time: at, Stream: stream, Text: text})
		c.size++
	}
	for c.size += len(text); c.size > ConsoleLimit; c.Lines = c.Lines[1:] {
		c.size -= len(c.Lines[0].Text) + 1
	}
	c.unfinished = !finished && len(c.Lines) > 0
}
