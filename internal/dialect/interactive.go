package dialect

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// maxNativeWait is how long one native call waits on behalf of a request with no limit.
	maxNativeWait = time.Hour
	// quitGrace is how long an interactive program has to end before a command for the shell is refused.
	quitGrace = 2 * time.Second
)

// A reading is what a program printed up to a match, its end or a time limit.
type reading struct {
	output  string
	pattern *int
	match   string
	result  *proto.Result
	cut     bool
}

// runInteractive sends a line to the program in the foreground, or starts one with it.
func (c Call) runInteractive(ctx context.Context, a action) (*RunReply, error) {
	note := c.note(a.session)
	if note.command != "" {
		// A trailing newline would send an empty second line, which the next reader would get.
		err := c.Backend.SendInput(ctx, note.command, proto.InputRequest{Data: strings.TrimSuffix(a.command, "\n") + "\n"})
		if commandGone(err) {
			note = sessionNote{}
		} else if err != nil {
			return nil, err
		}
	}
	if note.command == "" {
		var err error
		if note, err = c.startWithOpenStdin(ctx, a); err != nil {
			return nil, err
		}
	}
	if a.quit {
		a.expect = nil
	}
	note.interactive = true
	read, err := c.read(ctx, a, note)
	if err != nil {
		return nil, err
	}
	reply := c.replyForReading(a, read)
	if read.pattern == nil && read.result == nil {
		return nil, timedOut(a.timeout, a.command, ExtraInfo{Output: reply.Output})
	}
	if read.result != nil && read.result.Error != nil {
		return nil, read.result.Error
	}
	reply.Output = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(reply.Output), strings.TrimSpace(a.command)+c.Dialect.newline()))
	reply.ExitCode = new(0)
	return reply, nil
}

// runUntilMatch runs a shell command, and replies at the first match while the command keeps running.
func (c Call) runUntilMatch(ctx context.Context, a action) (*RunReply, error) {
	note, err := c.startWithOpenStdin(ctx, a)
	if err != nil {
		return nil, err
	}
	read, err := c.read(ctx, a, note)
	switch {
	case err != nil:
		return nil, err
	case read.pattern != nil:
		return c.replyForReading(a, read), nil
	case read.result != nil:
		read.result.Truncated = read.cut
		return c.replyForResult(a, read.result, read.output)
	}
	if _, err := c.interrupt(ctx, a); err != nil {
		return nil, err
	}
	return nil, timedOut(a.timeout, a.command, ExtraInfo{Output: c.Dialect.sessionText(read.output)})
}

// interrupt ends what the session is running, and returns its unread output.
func (c Call) interrupt(ctx context.Context, a action) (*RunReply, error) {
	session, err := c.Backend.InterruptSession(ctx, a.session)
	if err != nil {
		return nil, err
	}
	var read reading
	if note := c.note(a.session); note.command != "" {
		if session.CommandID == note.command {
			return nil, raise(classShellTimeout, "cannot interrupt session %s: its command does not end", repr(a.session))
		}
		if read, err = c.read(ctx, action{session: a.session, timeout: proto.MillisOf(quitGrace)}, note); err != nil && !commandGone(err) {
			return nil, err
		}
	}
	reply := c.replyForReading(a, read)
	reply.ExitCode = new(0)
	return reply, nil
}

// awaitPrompt waits for an interactive program that kept running after its reply, and refuses
// if it does not end. The real servers would type the next command into that program.
func (c Call) awaitPrompt(ctx context.Context, a action) error {
	note := c.note(a.session)
	if note.command == "" || !note.interactive {
		c.setNote(a.session, sessionNote{})
		return nil // the agent queues the command behind any that still runs
	}
	command, err := c.Backend.Command(ctx, note.command, proto.CommandQuery{WaitQuery: proto.WaitQuery{Wait: proto.MillisOf(quitGrace)}})
	switch {
	case commandGone(err) || err == nil && command.Result != nil:
		c.setNote(a.session, sessionNote{})
		return nil
	case err != nil:
		return err
	}
	return raise(classRuntime, "session %s is still running %s: end it with is_interactive_quit or an interrupt", repr(a.session), repr(command.Text))
}

func (c Call) startWithOpenStdin(ctx context.Context, a action) (sessionNote, error) {
	req := c.sessionRequest(a)
	req.OpenStdin, req.Timeout = true, 0 // the limit is on the reply, not on the program
	command, err := c.Backend.Detach(ctx, req)
	if err != nil {
		return sessionNote{}, err
	}
	return sessionNote{command: command.ID}, nil
}

// read collects the command's output until a pattern matches, the command ends or the time
// limit passes. It saves the offset that it reached, for the next request.
func (c Call) read(ctx context.Context, a action, note sessionNote) (reading, error) {
	req := proto.ExpectRequest{Encoding: proto.EncodingBase64}
	for _, pattern := range a.expect {
		req.Patterns = append(req.Patterns, "(?s)"+pattern) // as pexpect compiles them
	}
	deadline := time.Now().Add(a.timeout.Duration())
	var kept []byte
	var missing int64
	c.setNote(a.session, note)
	for {
		req.Offset, req.Timeout = note.offset, proto.MillisOf(maxNativeWait)
		if a.timeout > 0 {
			req.Timeout = proto.MillisOf(min(max(time.Until(deadline), 0), maxNativeWait))
		}
		reply, err := c.Backend.Expect(ctx, note.command, req)
		if err != nil {
			return reading{}, err
		}
		kept = append(kept, decodeBase64(reply.Output)...)
		missing += reply.Skipped
		if over := len(kept) - proto.DefaultMaxOutput; over > 0 {
			kept, missing = kept[over:], missing+int64(over)
		}
		note.offset = reply.NextOffset
		if reply.Pattern == nil && reply.Result == nil && (a.timeout == 0 || time.Now().Before(deadline)) {
			continue
		}
		if reply.Result != nil {
			note = sessionNote{}
		}
		c.setNote(a.session, note)
		output := joinCut(nil, kept, missing+int64(len(kept)))
		return reading{output: output, pattern: reply.Pattern, match: escapeInvalid(decodeBase64(reply.Match)), result: reply.Result, cut: missing > 0}, nil
	}
}

func (c Call) replyForReading(a action, read reading) *RunReply {
	reply := &RunReply{Output: c.Dialect.sessionText(read.output), ExpectString: promptMarker, SessionType: bashSession}
	if read.result != nil {
		reply.Report = reportOf(read.result)
	}
	reply.Truncated = &read.cut
	if read.pattern != nil {
		reply.ExpectString = read.match
		if i := *read.pattern; c.Dialect == SWEReX && i >= 0 && i < len(a.expect) {
			reply.ExpectString = a.expect[i]
		}
	}
	return reply
}

func (d Dialect) newline() string {
	if d == Rocklet {
		return "\r\n"
	}
	return "\n"
}

func commandGone(err error) bool {
	return errors.Is(err, proto.CodeCommandEnded) || errors.Is(err, proto.CodeCommandNotFound) || errors.Is(err, proto.CodeStdinClosed)
}
