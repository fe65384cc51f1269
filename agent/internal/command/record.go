package command

import (
	"cmp"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// loggedFirst and loggedLast are how much of each stream's two ends goes into command.log.
	loggedFirst = 2 << 10
	loggedLast  = 1 << 10
)

// excerpt returns the two ends of a stream, as copies that hold no secret.
func excerpt(secrets secret.Set, first, tail string, total int64) (head, end string) {
	head = first[:min(len(first), loggedFirst)]
	cut := int64(len(head)) != total
	if cut && int64(len(first)+len(tail)) == total {
		tail = first[max(len(head), len(first)-loggedLast):] + tail
	}
	head, end = secrets.MaskOutput(head, tail[max(0, len(tail)-loggedLast):], cut)
	return strings.Clone(head), strings.Clone(end)
}

// maskLines returns the mask for the lines of one of the main command's streams.
func maskLines(secrets secret.Set) func(string) string {
	var lines secret.Lines
	return func(line string) string { return lines.Mask(secrets, line) }
}

func (c *Command) record(message string) *proto.LogRecord {
	return &proto.LogRecord{
		Log: proto.LogCommand, RequestID: c.requestID, CommandID: c.id, Session: c.session, Command: c.label.Text, Message: message,
	}
}

// resultRecord takes a result with its output.
func (c *Command) resultRecord(result proto.Result, secrets secret.Set) *proto.LogRecord {
	if c.noRecord {
		result = secret.Withheld(result)
	}
	result.Stdout, result.StdoutTail = excerpt(secrets, result.Stdout, result.StdoutTail, result.StdoutBytes)
	result.Stderr, result.StderrTail = excerpt(secrets, result.Stderr, result.StderrTail, result.StderrBytes)
	result.Truncated = result.Truncated || max(result.StdoutBytes, result.StderrBytes) > loggedFirst
	result.Message = secrets.Mask(result.Message)
	if result.Error != nil {
		result.Error = &proto.Error{Code: result.Error.Code, Message: result.Message, Hint: result.Error.Hint}
	}
	record := c.record(human.Cut(cmp.Or(result.Message, "command ended"), loggedFirst))
	record.Command, record.Result, record.Duration = secrets.MaskShortened(record.Command), &result, result.Duration
	if result.Message != "" {
		record.Level = proto.LevelWarn
	}
	return record
}
