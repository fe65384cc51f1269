// Package secret masks environment values in text. The agent uses it for its logs, and
// the supervisor for history, logs and what a read-only caller sees.
package secret

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// minLength leaves out values such as 1 and off, which occur in any output by chance.
	minLength = 4
	// longLine is the length from which a log line may be a part of a longer one.
	longLine = 4 << 10
)

// A Set holds the values to mask. The zero Set is empty, and no method changes one.
type Set struct{ values []string }

// Values returns the values of env that are masked in text.
func Values(env map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Values(env)), tooCommon)
}

func tooCommon(value string) bool {
	return len(value) < minLength || strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}

// WithEnv returns a set that also has the values of env.
func (s Set) WithEnv(env map[string]string) Set {
	if len(env) == 0 {
		return s
	}
	return s.With(Values(env)...)
}

// With returns a set that also has the given values. Each is matched as it is, as JSON
// escapes it, and line by line, since logs and terminals split text at line ends.
func (s Set) With(values ...string) Set {
	all := slices.Clone(s.values)
	for _, value := range values {
		all = append(all, value, escaped(value))
		for line := range strings.Lines(value) {
			all = append(all, strings.TrimSpace(line))
		}
	}
	slices.Sort(all)
	return Set{slices.DeleteFunc(slices.Compact(all), tooCommon)}
}

func escaped(value string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A string always encodes.
	return text.String()[len(`"`) : text.Len()-len("\"\n")]
}

// Empty reports whether there is nothing to mask.
func (s Set) Empty() bool { return len(s.values) == 0 }

// Mask replaces each secret in text with [proto.Masked].
func (s Set) Mask(text string) string { return s.MaskPart(text, false, false) }

// MaskShortened is Mask for a text that ends with "…" if it was cut.
func (s Set) MaskShortened(text string) string {
	if head, cut := strings.CutSuffix(text, "…"); cut {
		return s.MaskPart(head, false, true) + "…"
	}
	return s.Mask(text)
}

// MaskPart is Mask for a part of a longer text. Where the part was cut from what came
// before or after it, whatever could be a piece of a secret is masked too, down to one byte.
func (s Set) MaskPart(text string, cutBefore, cutAfter bool) string {
	if s.Empty() || text == "" {
		return text
	}
	// A cut inside a character leaves replacement characters once the text has been through JSON.
	const replacement = "\uFFFD"
	fromStart, toEnd := strings.TrimLeft(text, replacement), strings.TrimRight(text, replacement)
	// Matches are found in the original text, so that secrets that overlap are all masked whole.
	var spans []span
	for _, value := range s.values {
		for from := 0; ; {
			at := strings.Index(text[from:], value)
			if at < 0 {
				break
			}
			spans, from = addSpan(spans, span{from + at, from + at + len(value)}), from+at+1
		}
		if cutBefore && cutAfter && strings.Contains(value, strings.Trim(text, replacement)) {
			return proto.Masked
		}
		if cutBefore {
			if n := overlap(value, fromStart); n > 0 {
				spans = append(spans, span{0, len(text) - len(fromStart) + n})
			}
		}
		if cutAfter {
			if n := overlap(toEnd, value); n > 0 {
				spans = append(spans, span{len(toEnd) - n, len(text)})
			}
		}
	}
	return replace(text, spans)
}

// overlap is the length of the longest end of first that is also the start of second.
func overlap(first, second string) int {
	n := min(len(first), len(second))
	for n > 0 && first[len(first)-n:] != second[:n] {
		n--
	}
	return n
}

type span struct{ start, end int }

// addSpan joins next to the last span if it starts inside it, which keeps the list short.
func addSpan(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].start <= next.start && next.start < spans[last].end {
		spans[last].end = max(spans[last].end, next.end)
		return spans
	}
	return append(spans, next)
}

func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var masked strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			masked.WriteString(text[done:s.start])
			masked.WriteString(proto.Masked)
		}
		done = max(done, s.end)
	}
	masked.WriteString(text[done:])
	return masked.String()
}

// MaskOutput masks what is kept of one of a command's streams: its start, and its end if it was cut.
func (s Set) MaskOutput(head, tail string, cut bool) (maskedHead, maskedTail string) {
	cut = cut || tail != ""
	return s.MaskPart(head, false, cut), s.MaskPart(tail, true, false)
}

// A Lines masks the lines of one stream, in which a long line may go on in the next.
type Lines struct{ continued bool }

// Mask masks the stream's next line.
func (l *Lines) Mask(secrets Set, line string) string {
	cutBefore := l.continued
	l.continued = len(line) >= longLine
	return secrets.MaskPart(line, cutBefore, l.continued)
}

// MaskEnv returns a copy of env with every value masked, whatever its length.
func MaskEnv(env map[string]string) map[string]string {
	masked := maps.Clone(env)
	for name := range masked {
		masked[name] = proto.Masked
	}
	return masked
}

// Withheld returns what may be recorded of the result of a command that was started with
// NoRecord. That is all but its output, and the messages that can quote the command.
func Withheld(r proto.Result) proto.Result {
	r.Stdout, r.StdoutTail, r.Stderr, r.StderrTail, r.Encoding = "", "", "", "", ""
	r.Truncated = r.StdoutBytes+r.StderrBytes > 0
	if r.Outcome != proto.OutcomeLost && r.Message != "" {
		r.Message = proto.NotRecorded
	}
	if r.Error != nil {
		r.Error = &proto.Error{Code: r.Error.Code, Message: proto.NotRecorded}
	}
	return r
}
