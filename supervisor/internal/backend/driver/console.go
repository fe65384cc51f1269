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

// ConsoleLimit bounds the text that one call of Console returns.
const ConsoleLimit = 256 << 10

// A Console keeps the last lines of an engine's log that came after a time.
type Console struct {
	After time.Time
	Lines []ConsoleLine
	size  int
}

// Add takes a line as engines give it: an RFC 3339 time, a space and the text.
func (c *Console) Add(stream proto.Stream, line string) {
	stamp, text, _ := strings.Cut(line, " ")
	at, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil || !at.After(c.After) {
		return
	}
	c.Lines = append(c.Lines, ConsoleLine{Time: at, Stream: stream, Text: strings.TrimSuffix(text, "\n")})
	c.size += len(c.Lines[len(c.Lines)-1].Text) + 1
	for c.size > ConsoleLimit {
		c.size -= len(c.Lines[0].Text) + 1
		c.Lines = c.Lines[1:]
	}
}
