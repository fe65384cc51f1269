package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// A comparison says what of a command's result counts. The zero value compares all of it.
type comparison struct {
	statusOnly bool
	ignore     []*regexp.Regexp
}

func newComparison(q proto.ReplayQuery) (c comparison, err error) {
	switch q.Compare {
	case "", proto.CompareOutput:
	case proto.CompareStatus:
		c.statusOnly = true
	default:
		return c, proto.CodeInvalidRequest.Errorf("cannot compare by %.40q", q.Compare).WithHint("use %s or %s", proto.CompareOutput, proto.CompareStatus)
	}
	for _, text := range q.Ignore {
		if _, err := regexp.Compile(text); err != nil {
			return c, proto.CodeInvalidRequest.Errorf("cannot ignore %.200q: %.200s", text, err.Error()).WithHint(`write a regular expression such as 'in [0-9.]+s'`)
		}
		c.ignore = append(c.ignore, regexp.MustCompile("(?m)"+text)) // ^ and $ match at each line, as in grep.
	}
	return c, nil
}

// results says how now differs from was, or returns nothing.
func (c comparison) results(was, now *proto.Result) string {
	if before, after := ending(was), ending(now); before != after {
		return fmt.Sprintf("it %s, and in the record it %s", after, before)
	}
	// What a command had printed when it was cut short depends on timing alone.
	if c.statusOnly || was.Outcome != proto.OutcomeExited {
		return ""
	}
	wasOut, wasErr := history.OutputsOf(was)
	nowOut, nowErr := history.OutputsOf(now)
	return cmp.Or(compareOutputs(proto.Stdout, c.masked(wasOut), c.masked(nowOut)), compareOutputs(proto.Stderr, c.masked(wasErr), c.masked(nowErr)))
}

// masked removes what is ignored. The size of the whole is then unknown if its middle was not kept, so no size is
// compared. Nor are the lines at that gap, since a match there may be cut in two.
func (c comparison) masked(o history.Output) history.Output {
	if len(c.ignore) == 0 {
		return o
	}
	cut := len(o.Tail) > 0
	if end := bytes.LastIndexByte(o.Head, '\n'); cut && end >= 0 {
		o.Head = o.Head[:end+1]
	}
	if _, whole, _ := bytes.Cut(o.Tail, []byte("\n")); len(whole) > 0 {
		o.Tail = whole
	}
	for _, pattern := range c.ignore {
		o.Head, o.Tail = pattern.ReplaceAll(o.Head, nil), pattern.ReplaceAll(o.Tail, nil)
	}
	o.Total = 0
	return o
}

func ending(r *proto.Result) string {
	switch {
	case r.Outcome == proto.OutcomeOOMKilled:
		return "was killed for memory"
	case r.ExitCode != nil:
		return "exited " + strconv.Itoa(*r.ExitCode)
	case r.Outcome == proto.OutcomeTimedOut:
		return "timed out"
	case r.Error != nil:
		return fmt.Sprintf("could not start (%s)", r.Error.Code)
	}
	return "was " + string(r.Outcome)
}

// compareOutputs compares what both sides have: the starts, the sizes and the ends. Either
// side may have been through text, so bytes that are not UTF-8 count as alike if one has.
func compareOutputs(stream proto.Stream, was, now history.Output) string {
	wasEnd, nowEnd := end(was), end(now)
	if bytes.ContainsRune(was.Head, utf8.RuneError) && utf8.Valid(was.Head) {
		now.Head, nowEnd = []byte(string(bytes.Runes(now.Head))), []byte(string(bytes.Runes(nowEnd)))
	}
	if len(was.Tail) > 0 {
		was.Head, wasEnd = bytes.TrimRight(was.Head, "\uFFFD"), bytes.TrimLeft(wasEnd, "\uFFFD")
	}
	same := 0
	for same < min(len(was.Head), len(now.Head)) && was.Head[same] == now.Head[same] {
		same++
	}
	wasCut, nowCut := same == len(was.Head) && len(was.Tail) > 0, same == len(now.Head) && len(now.Tail) > 0
	shared := min(len(wasEnd), len(nowEnd))
	switch {
	case !wasCut && !nowCut && !bytes.Equal(was.Head, now.Head):
		line := 1 + bytes.Count(was.Head[:same], []byte("\n"))
		return fmt.Sprintf("line %d of %s is %s, and in the record %s", line, stream, excerpt(now.Head, same), excerpt(was.Head, same))
	case was.Total != now.Total:
		return fmt.Sprintf("%s has %d bytes, and in the record %d", stream, now.Total, was.Total)
	case !bytes.Equal(wasEnd[len(wasEnd)-shared:], nowEnd[len(nowEnd)-shared:]):
		return fmt.Sprintf("%s differs near its end", stream)
	}
	return ""
}

func end(o history.Output) []byte {
	if len(o.Tail) > 0 {
		return o.Tail
	}
	return o.Head
}

// excerpt quotes the line that holds the byte at, or the part of a long line around it.
func excerpt(text []byte, at int) string {
	const before, length = 20, 60
	start := max(bytes.LastIndexByte(text[:at], '\n')+1, at-before)
	if start == len(text) {
		return "missing"
	}
	line := text[start:min(start+length, len(text))]
	if i := bytes.IndexByte(line, '\n'); i >= 0 {
		line = line[:i+1]
	}
	return strconv.Quote(string(line))
}

// compareErrors says how the answer to a call that starts no command differs from its record, or returns nothing.
func compareErrors(call *proto.Call, err error) string {
	now := proto.ErrorOf(err)
	switch was := call.Error; {
	case was == nil && now == nil, was != nil && now != nil && was.Code == now.Code:
		return ""
	case now == nil:
		return fmt.Sprintf("it succeeded, and in the record it failed (%s)", was.Code)
	case was == nil:
		return "it failed, and in the record it did not: " + now.Message
	default:
		return fmt.Sprintf("it failed with %s, and in the record with %s", now.Code, was.Code)
	}
}
