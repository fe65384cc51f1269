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
	// A secret is known by its first bytes, and so many secrets are looked for.
	secretPrefix = 16
	mostSecrets  = 1024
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

// mask hides each secret in text, even one that a cut has left only a part of.
func (s secrets) mask(text string) string {
	const stars = "***"
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, stars)
		if len(secret) <= secretPrefix {
			continue
		}
		if i := strings.LastIndex(text, secret[:secretPrefix]); i >= 0 && strings.HasPrefix(secret, strings.TrimSuffix(text[i:], "…")) {
			text = text[:i] + stars
		}
		if i := strings.Index(text, secret[len(secret)-secretPrefix:]); i >= 0 && strings.HasSuffix(secret, text[:i+secretPrefix]) {
			text = stars + text[i+secretPrefix:]
		}
	}
	return text
}

// excerpt returns the two ends of a stream, as copies that hold no secret.
func (s secrets) excerpt(first, tail string, total int64) (head, end string) {
	if total <= loggedFirst {
		return strings.Clone(s.mask(first)), strings.Clone(s.mask(tail))
	}
	// Masking a little more than is kept catches a short secret that the cut would split.
	head = s.mask(first[:min(len(first), loggedFirst+secretPrefix)])
	if int64(len(first)+len(tail)) == total && len(tail) < loggedLast {
		tail = first[max(min(len(first), loggedFirst), len(first)-loggedLast-secretPrefix):] + tail
	}
	end = s.mask(tail[max(0, len(tail)-loggedLast-secretPrefix):])
	return strings.Clone(head[:min(len(head), loggedFirst)]), strings.Clone(end[max(0, len(end)-loggedLast):])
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
	record.Command, record.Result, record.Duration = hidden.mask(record.Command), &result, result.Duration
	if result.Message != "" {
		record.Level = proto.LevelWarn
	}
	return record
}
