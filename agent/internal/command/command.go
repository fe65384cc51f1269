package command

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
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
	shelf     *shelf
	place     *list.Element
	// stocked is its place among the commands on its shelf that hold output, and size how much.
	stocked *list.Element
	size    int64

	mu        sync.Mutex
	startedAt time.Time
	pid       int
	// live is nil once the command has ended, so that a record holds little.
	live *live
}

// live is a command's state until it ends.
type live struct {
	// placed is closed once the command is queued or has started, or could not. For the last two, started is closed first.
	placed, started chan struct{}
	// exited is closed when its execution has returned, which settles who ended it.
	exited chan struct{}
	// abandon makes its runner give up starting it.
	abandon context.CancelFunc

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
		ID: c.id, State: proto.CommandQueued, Text: c.text, Session: c.session, Terminal: c.terminal, PID: c.pid, StartedAt: c.startedAt.UTC(),
	}
	switch {
	case c.live == nil:
		described.State, described.Result = proto.CommandEnded, new(c.result)
	case c.live.execution != nil:
		described.State = proto.CommandRunning
	}
	return described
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

// A launch is a command that has been admitted and has yet to run.
type launch struct {
	*Command
	live   *live
	ctx    context.Context
	runner Runner
	job    *Job
	hidden secret.Set
	weight int64
}

// run takes a command from its start to its result.
func (l *launch) run() {
	r := l.registry
	r.journal.Add(l.record("command started"))
	watch := r.monitor.Begin(l.mark)
	var e evidence
	var err error
	if e.exit, err = l.execute(watch); err != nil {
		if e.refusal = proto.ErrorOf(err); errors.Is(err, proto.CodePIDLimit) {
			e.refusal = r.monitor.ExplainPIDLimit(e.refusal)
		}
	}

	l.mu.Lock()
	close(l.live.exited)
	e.ended, e.sentKill = l.live.ending, l.live.sentKill
	duration := time.Since(l.startedAt)
	l.mu.Unlock()
	if e.ended != nil {
		<-e.ended.done
	}

	var printed proto.Result
	l.output.Ending()
	l.output.Fill(&printed)
	e.report = watch.End(monitor.End{Usage: e.exit.Usage, Failed: e.failed(), Complained: complains(&printed)})
	e.short = l.output.Short()
	result := judge(&e)
	result.ID, result.Duration = l.id, proto.MillisOf(duration)
	result.StdoutBytes, result.StderrBytes = printed.StdoutBytes, printed.StderrBytes
	if err == nil {
		result.Usage.PeakProcesses = max(1, result.Usage.PeakProcesses)
	}
	l.finish(result, l.hidden.WithEnv(e.exit.Env))
}

// execute starts the job and waits for it. A panic in a runner fails this command alone.
func (l *launch) execute(watch *monitor.Watch) (exit Exit, err error) {
	place := sync.OnceFunc(func() { close(l.live.placed) })
	settle := sync.OnceFunc(func() {
		close(l.live.started)
		place()
	})
	defer func() {
		if cause := recover(); cause != nil {
			l.registry.journal.Printf(proto.LevelError, "panic while running command %s: %v\n%s", l.id, cause, debug.Stack())
			err = fmt.Errorf("cannot run the command: the agent has a bug: %v", cause)
		}
		settle()
	}()

	// A command may wait for its turn as long as it may then run.
	timeout, disarm, queued := l.job.Request.Timeout.Duration(), func() bool { return true }, false
	defer func() { disarm() }()
	arm := func(format string) {
		if disarm(); timeout > 0 {
			disarm = time.AfterFunc(timeout, func() {
				l.end(proto.OutcomeTimedOut, fmt.Sprintf(format, human.Duration(timeout)), DefaultGrace)
			}).Stop
		}
	}
	l.job.Queued = func() {
		queued = true
		arm("the command timed out after %s, while it waited for its session's earlier command")
		place()
	}
	if err := l.registry.monitor.Admit(); err != nil {
		return Exit{}, err
	}
	execution, err := l.runner.Start(l.ctx, l.job)
	if err != nil {
		return Exit{}, err
	}
	l.mu.Lock()
	l.live.execution, l.pid = execution, execution.PID()
	if queued {
		l.startedAt = time.Now()
	}
	l.mu.Unlock()
	if queued {
		watch.Reset()
	}
	arm("the command timed out after %s")
	settle()
	return execution.Wait(), nil
}

func (l *launch) finish(result proto.Result, hidden secret.Set) {
	logged := result
	l.output.Fill(&logged)
	l.registry.journal.Add(l.resultRecord(logged, hidden))
	l.mu.Lock()
	l.result, l.Command.live = result, nil
	l.mu.Unlock()
	l.live.abandon()
	l.registry.retire(l.Command, l.weight)
	close(l.done)
	l.output.Close()
}
