package command

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Command is one that is queued, is running or has ended.
type Command struct {
	registry  *Registry
	id        string
	requestID string
	text      string
	label     monitor.Label
	session   string
	tag       string
	terminal  bool
	noRecord  bool
	encoding  proto.Encoding
	digest    uint64
	mark      process.Mark
	output    *output.Log
	// done is closed once result is set.
	done   chan struct{}
	result proto.Result

	// The registry's lock guards these.
	holders   int
	collected bool
	keptIn    *endedList
	element   *list.Element
	// outputElement is its place among the commands of its list that hold output, and size how much.
	outputElement *list.Element
	size          int64

	mu        sync.Mutex
	startedAt time.Time
	pid       int
	// live is nil once the command has ended, so that a record holds little.
	live *live
}

// live is a command's state until it ends.
type live struct {
	// accepted is closed once the command is queued or has started, or could not. For the last two, started is closed first.
	accepted, started chan struct{}
	// exited is closed when its execution has returned, after which nobody else can end it.
	exited chan struct{}
	// cancelStart makes its runner give up starting it.
	cancelStart context.CancelFunc
	// invocation is nil if it is not to be shown.
	invocation *proto.Invocation

	// The command's lock guards these.
	execution Execution
	ending    *ending
	sentKill  bool
}

// ID is the command's id.
func (c *Command) ID() string { return c.id }

// Done is closed once the command has ended.
func (c *Command) Done() <-chan struct{} { return c.done }

// Output is what the command has printed.
func (c *Command) Output() *output.Log { return c.output }

// Describe returns the command as it stands. Its result has no output.
func (c *Command) Describe() *proto.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	described := &proto.Command{
		ID: c.id, State: proto.CommandQueued, Text: c.text, Session: c.session, Terminal: c.terminal, PID: c.pid, StartedAt: c.startedAt.UTC(), Tag: c.tag,
	}
	switch {
	case c.live == nil:
		described.State, described.Result = proto.CommandEnded, new(c.result)
	case c.live.execution != nil:
		described.State = proto.CommandRunning
	}
	return described
}

// invocation returns what a command that has not ended was started with, or nil.
func (c *Command) invocation() *proto.Invocation {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live == nil {
		return nil
	}
	return c.live.invocation
}

// fullResult is for a command that has ended. The output is as it was written, whatever Encoding says.
func (c *Command) fullResult(encoding proto.Encoding) *proto.Result {
	result := c.result
	c.output.Fill(&result)
	if c.output.Discarded() && result.Truncated {
		result.Message = joinClauses(result.Message, "its output is no longer kept")
	}
	if encoding == "" {
		encoding = c.encoding
	}
	if encoding == proto.EncodingBase64 {
		result.Encoding = encoding
	}
	return &result
}

func joinClauses(first, second string) string {
	if first == "" {
		return second
	}
	return first + "; " + second
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// await waits for c to close, which counts even if ctx has ended too.
func await(ctx context.Context, c <-chan struct{}) error {
	if isClosed(c) {
		return nil
	}
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
