package history

import (
	"encoding/base64"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An Output is what a result holds of one of a command's streams.
type Output struct {
	// Head is the first bytes. Tail is the last, if any were dropped.
	Head, Tail []byte
	Total      int64
}

// OutputsOf returns a result's stdout and stderr, decoded.
func OutputsOf(r *proto.Result) (stdout, stderr Output) {
	decode := func(text string) []byte {
		if r.Encoding != proto.EncodingBase64 {
			return []byte(text)
		}
		data, _ := base64.StdEncoding.DecodeString(text) // A stored or checked result is valid.
		return data
	}
	return Output{decode(r.Stdout), decode(r.StdoutTail), r.StdoutBytes}, Output{decode(r.Stderr), decode(r.StderrTail), r.StderrBytes}
}

// WithOutputs returns a copy of r that holds the given output: in base64 if asked or if
// it is not UTF-8, so that no byte is altered.
func WithOutputs(r *proto.Result, stdout, stderr Output, encoding proto.Encoding) *proto.Result {
	parts := [...][]byte{stdout.Head, stdout.Tail, stderr.Head, stderr.Tail}
	for _, part := range parts {
		if !utf8.Valid(part) {
			encoding = proto.EncodingBase64
		}
	}
	c := *r
	c.Encoding = ""
	for i, field := range [...]*string{&c.Stdout, &c.StdoutTail, &c.Stderr, &c.StderrTail} {
		if *field = string(parts[i]); encoding == proto.EncodingBase64 {
			*field, c.Encoding = base64.StdEncoding.EncodeToString(parts[i]), encoding
		}
	}
	return &c
}

// Trim returns a copy of r with at most limit bytes from the start of each stream, and its tail.
func Trim(r *proto.Result, limit int) *proto.Result {
	stdout, stderr := OutputsOf(r)
	cut := len(stdout.Head) > limit || len(stderr.Head) > limit
	kept := WithOutputs(r, stdout.trim(limit), stderr.trim(limit), proto.EncodingText)
	kept.Truncated = kept.Truncated || cut
	return kept
}

// trim cuts between characters, so that text stays text.
func (o Output) trim(limit int) Output {
	if len(o.Head) > limit {
		for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(o.Head[limit]); back++ {
			limit--
		}
		if len(o.Tail) == 0 {
			o.Tail = o.Head[limit:]
		}
		o.Head = o.Head[:limit]
	}
	o.Tail = o.Tail[max(len(o.Tail)-proto.TailSize, 0):]
	for skipped := 1; skipped < utf8.UTFMax && len(o.Tail) > 0 && !utf8.RuneStart(o.Tail[0]); skipped++ {
		o.Tail = o.Tail[1:]
	}
	return o
}

// A Transcript keeps as much of a streamed command's output as history does.
type Transcript struct {
	limit   int
	streams [2]Output
}

// Transcript returns an empty transcript.
func (h *History) Transcript() *Transcript {
	// One more character than is kept shows where the last one ends.
	return &Transcript{limit: int(h.config.MaxOutput) + utf8.UTFMax}
}

// Add appends the data of a frame.
func (t *Transcript) Add(channel proto.Channel, data []byte) {
	o := &t.streams[channel-proto.ChannelStdout]
	o.Total += int64(len(data))
	o.Head = append(o.Head, data[:min(len(data), t.limit-len(o.Head))]...)
	data = data[max(len(data)-proto.TailSize, 0):]
	o.Tail = append(append(o.Tail[:0], o.Tail[max(len(o.Tail)+len(data)-proto.TailSize, 0):]...), data...)
}

// Into returns a copy of r with the transcript as its output.
func (t *Transcript) Into(r *proto.Result) *proto.Result {
	streams := t.streams
	for i, o := range streams {
		if o.Total == int64(len(o.Head)) {
			streams[i].Tail = nil
		}
	}
	c := WithOutputs(r, streams[0], streams[1], proto.EncodingText)
	c.StdoutBytes, c.StderrBytes = max(c.StdoutBytes, streams[0].Total), max(c.StderrBytes, streams[1].Total)
	return c
}
