package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// loggedFirst and loggedLast are how much of each stream's two ends goes into command.log.
	loggedFirst = 2 << 10
	loggedLast  = 1 << 10
	// shortestSecret keeps values such as 1 and on, which are everywhere, from making the log unreadable.
	shortestSecret = 4
	// mostSecrets bounds the work that one record takes.
	mostSecrets = 1024
	stars       = "***"
)

// secrets are values that must not reach a log, the longest first.
type secrets []string

func (s secrets) with(env map[string]string) secrets {
	if len(env) == 0 {
		return s
	}
	s = slices.Clone(s)
	for _, value := range env {
		if len(value) >= shortestSecret {
			s = append(s, value)
		}
	}
	slices.SortFunc(s, func(a, b string) int { return len(b) - len(a) })
	return s[:min(len(s), mostSecrets)]
}

// mask hides each secret in text.
func (s secrets) mask(text string) string {
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, stars)
	}
	return text
}

// maskHead is mask for the start of a longer text, which may end inside a secret.
func (s secrets) maskHead(text string) string {
	text = s.mask(text)
	for _, secret := range s {
		for n := min(len(text), len(secret)); n >= shortestSecret; n-- {
			if before, found := strings.CutSuffix(text, secret[:n]); found {
				return before + stars
			}
		}
	}
	return text
}

// maskTail is mask for the end of a longer text, which may start inside a secret.
func (s secrets) maskTail(text string) string {
	text = s.mask(text)
	for _, secret := range s {
		for n := min(len(text), len(secret)); n >= shortestSecret; n-- {
			if after, found := strings.CutPrefix(text, secret[len(secret)-n:]); found {
				return stars + after
			}
		}
	}
	return text
}

// maskCommand is mask for a command's text, which says so if it was cut.
func (s secrets) maskCommand(text string) string {
	if head, wasCut := strings.CutSuffix(text, "…"); wasCut {
		return s.maskHead(head) + "…"
	}
	return s.mask(text)
}

// excerpt returns the two ends of a stream, as copies that hold no secret.
func (s secrets) excerpt(first, tail string, total int64) (head, end string) {
	head = first[:min(len(first), loggedFirst)]
	if int64(len(head)) == total {
		return strings.Clone(s.mask(head)), ""
	}
	if int64(len(first)+len(tail)) == total {
		tail = first[max(len(head), len(first)-loggedLast):] + tail
	}
	return strings.Clone(s.maskHead(head)), strings.Clone(s.maskTail(tail[max(0, len(tail)-loggedLast):]))
}

func (c *Command) record(message string) *proto.LogRecord {
	return &proto.LogRecord{
		Log: proto.LogCommand, RequestID: c.requestID, CommandID: c.id, Session: c.session, Command: c.label.Text, Message: message,
	}
}

// resultRecord takes a result with its output.
func (c *Command) resultRecord(result proto.Result, hidden secrets) *proto.LogRecord {
	result.Stdout, result.StdoutTail = hidden.excerpt(result.Stdout, result.StdoutTail, result.StdoutBytes)
	result.Stderr, result.StderrTail = hidden.excerpt(result.Stderr, result.StderrTail, result.StderrBytes)
	result.Truncated = result.Truncated || max(result.StdoutBytes, result.StderrBytes) > loggedFirst
	result.Message = hidden.mask(result.Message)
	if result.Error != nil {
		result.Error = &proto.Error{Code: result.Error.Code, Message: result.Message, Hint: result.Error.Hint}
	}
	record := c.record(human.Cut(cmp.Or(result.Message, "command ended"), loggedFirst))
	record.Command, record.Result, record.Duration = hidden.maskCommand(record.Command), &result, result.Duration
	if result.Message != "" {
		record.Level = proto.LevelWarn
	}
	return record
}
