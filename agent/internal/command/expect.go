package command

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxPatterns    = 64
	maxPatternSize = 1 << 10
	// maxInstructions bounds the compiled patterns, which a repeat count can make a thousand times their text.
	maxInstructions = 20000
	// expectWindow is the most output that one reply holds.
	expectWindow = 1 << 20
	// maxMatchSize is how far back a pattern is tried again when more output comes.
	maxMatchSize = 32 << 10
)

// Expect reads a command's output until a pattern matches, the command ends or the time is up.
func (r *Registry) Expect(ctx context.Context, id string, req proto.ExpectRequest) (*proto.ExpectReply, error) {
	patterns, err := compile(&req)
	if err != nil {
		return nil, err
	}
	c, err := r.Hold(id)
	if err != nil {
		return nil, err
	}
	defer r.Release(c, false)
	ctx, cancel := context.WithTimeout(ctx, req.Timeout.Duration())
	defer cancel()

	s := &search{patterns: patterns, offset: req.Offset, budget: r.budget}
	defer func() { r.budget.Return(int64(cap(s.text))) }()
	ended, err := s.run(ctx, c.output.StreamReader(req.Stream, req.Offset))
	if err != nil {
		return nil, err
	}
	reply := s.reply(req.Encoding, ended)
	if ended {
		reply.Result = c.Describe().Result
	}
	return reply, nil
}

func compile(req *proto.ExpectRequest) ([]*regexp.Regexp, error) {
	switch {
	case req.Stream != "" && req.Stream != proto.Stdout && req.Stream != proto.Stderr:
		return nil, invalid("cannot read the stream %.40q", req.Stream).WithHint("use stdout or stderr")
	case req.Offset < 0 || req.Timeout < 0:
		return nil, invalid("cannot read output with a negative offset or timeout").WithHint("leave it out for zero")
	case len(req.Patterns) > maxPatterns || slices.ContainsFunc(req.Patterns, func(p string) bool { return len(p) > maxPatternSize }):
		return nil, proto.CodeTooLarge.Errorf("cannot wait for more than %d patterns, or for one of more than %d bytes", maxPatterns, maxPatternSize)
	}
	patterns := make([]*regexp.Regexp, len(req.Patterns))
	size := 0
	for i, text := range req.Patterns {
		parsed, err := syntax.Parse(text, syntax.Perl)
		if err == nil {
			if size += instructions(parsed); size > maxInstructions {
				return nil, proto.CodeTooLarge.Errorf("cannot wait for patterns as large as %.100q", text).WithHint("use smaller repeat counts")
			}
			patterns[i], err = regexp.Compile(text)
		}
		if err != nil {
			return nil, invalid("cannot read the pattern %.100q: %w", text, err).WithHint(`use RE2 syntax, and \Q...\E for plain text`)
		}
	}
	return patterns, CheckEncoding(req.Encoding)
}

// instructions is about the size of a pattern once it is compiled.
func instructions(pattern *syntax.Regexp) int {
	size := 1 + len(pattern.Rune)
	for _, part := range pattern.Sub {
		size += instructions(part)
	}
	return size * max(1, pattern.Min, pattern.Max)
}

// A search is a stretch of one stream, and what was found in it.
type search struct {
	patterns []*regexp.Regexp
	budget   *memory.Share
	// text starts at offset, after skipped bytes that it does not hold.
	text            []byte
	offset, skipped int64
	// pattern matched text[start:end], unless it is nil.
	pattern    *int
	start, end int
}

// run reports whether the command has ended and all its output is read.
func (s *search) run(ctx context.Context, reader *output.Reader) (ended bool, err error) {
	// What is there already is read even when the time is up, but a flood is not followed for ever.
	for overtime := 0; overtime < 4*expectWindow; {
		if len(s.text) == expectWindow {
			if len(s.patterns) == 0 {
				return false, nil
			}
			s.drop(expectWindow / 4)
		}
		if !s.grow() {
			return false, proto.CodeBusy.Errorf("cannot read output: the agent holds too much already").WithHint("try again, or attach to the command")
		}
		had := len(s.text)
		chunk, err := reader.Read(ctx, s.text[had:cap(s.text)])
		switch {
		case err != nil:
			return errors.Is(err, io.EOF), nil
		case chunk.Gap != nil && had > 0 && len(s.patterns) == 0:
			return false, nil
		case chunk.Gap != nil:
			s.drop(had)
			s.offset, s.skipped = s.offset+chunk.Gap.Bytes, s.skipped+chunk.Gap.Bytes
			continue
		}
		if s.text = s.text[:had+chunk.N]; s.match(max(0, had-maxMatchSize)) {
			return false, nil
		}
		if ctx.Err() != nil {
			overtime += chunk.N
		}
	}
	return false, nil
}

func (s *search) grow() bool {
	if len(s.text) < cap(s.text) {
		return true
	}
	size := min(max(4<<10, 4*cap(s.text)), expectWindow)
	if !s.budget.Take(int64(size - cap(s.text))) {
		return false
	}
	s.text = append(make([]byte, 0, size), s.text...)
	return true
}

func (s *search) drop(n int) {
	s.text = s.text[:copy(s.text, s.text[n:])]
	s.offset, s.skipped = s.offset+int64(n), s.skipped+int64(n)
}

// match finds the earliest match from an index on. Of two that start together, the pattern listed first wins.
func (s *search) match(from int) bool {
	for i, pattern := range s.patterns {
		if at := pattern.FindIndex(s.text[from:]); at != nil && (s.pattern == nil || from+at[0] < s.start) {
			s.pattern, s.start, s.end = &i, from+at[0], from+at[1]
		}
	}
	return s.pattern != nil
}

func (s *search) reply(encoding proto.Encoding, ended bool) *proto.ExpectReply {
	encode := func(p []byte) string { return string(p) }
	if encoding == proto.EncodingBase64 {
		encode = base64.StdEncoding.EncodeToString
	}
	if s.pattern == nil {
		s.start = len(s.text)
		if encoding != proto.EncodingBase64 && !ended {
			s.start = len(output.WholeRunes(string(s.text))) // the rest of the character is for the next read
		}
		s.end = s.start
	}
	return &proto.ExpectReply{
		Output: encode(s.text[:s.start]), Pattern: s.pattern, Match: encode(s.text[s.start:s.end]),
		NextOffset: s.offset + int64(s.end), Skipped: s.skipped,
	}
}
