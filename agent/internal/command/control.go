package command

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// DefaultGrace is the time between TERM and KILL.
const DefaultGrace = 1500 * time.Millisecond

const (
	// resultTimeout is how long a kill waits for the result of a command whose own process has survived it.
	resultTimeout = 2 * time.Second
	// maxKilledListed is how many processes the reply to a kill describes.
	maxKilledListed = 32
)

// decide fixes the outcome of a command that the agent is about to end. It returns no
// ending if the command has exited, or if its ending has been decided before.
func (c *Command) decide(e ending) (*live, *ending) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.live
	if l == nil || isClosed(l.exited) || l.ending != nil {
		return l, nil
	}
	e.done = make(chan struct{})
	l.ending = &e
	l.cancelStart()
	return l, l.ending
}

// interrupt passes on to the execution, once it is known whether there is one.
func (c *Command) interrupt(l *live, force bool) {
	if l == nil {
		return
	}
	<-l.started
	if l.execution != nil && !isClosed(l.exited) {
		l.execution.Interrupt(force)
	}
}

// end ends the command and all its descendants: TERM, and after grace, KILL. It
// returns once they are gone, with the PIDs of any that are not.
func (c *Command) end(e ending, grace time.Duration) (survivors []int) {
	tree := c.registry.tree
	l, decided := c.decide(e)
	if decided != nil {
		defer func() {
			decided.survivors = survivors
			close(decided.done)
		}()
	}
	c.interrupt(l, false)
	tree.Terminate(c.mark)

	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if l != nil && await(ctx, l.exited) != nil || !tree.Await(ctx, c.mark) {
		c.output.Ending()
		c.interrupt(l, true)
		survivors = tree.Kill(c.mark)
	}
	return survivors
}

// Kill ends the command and all its descendants, even if it has ended itself. It returns
// once they are gone, with the command as it then stands and the processes that were ended.
func (c *Command) Kill(req proto.KillRequest) (*proto.Command, error) {
	switch {
	case req.Grace < 0:
		return nil, invalid("cannot kill with a negative grace period").WithHint("leave it out for %v", DefaultGrace)
	case !slices.Contains([]proto.Limit{"", proto.LimitMemory, proto.LimitPIDs, proto.LimitDisk}, req.Limit):
		return nil, invalid("cannot kill for the limit %.40q", req.Limit).WithHint("use memory, pids or disk, or leave it out")
	}
	c.registry.tree.Suspend(c.mark)
	killed, count := c.registry.monitor.ProcessesOf(c.mark, maxKilledListed)
	if err := c.kill(req); err != nil {
		return nil, err
	}
	described := c.Describe()
	described.Killed, described.KilledCount = killed, count
	return described, nil
}

func (c *Command) kill(req proto.KillRequest) error {
	grace, message := DefaultGrace, "the command was killed on request"
	if req.Grace > 0 {
		grace = req.Grace.Duration()
	}
	if req.Reason != "" {
		message = "the command was killed: " + human.Cut(req.Reason, 500)
	}
	survivors := c.end(ending{outcome: proto.OutcomeCanceled, message: message, limit: req.Limit}, grace)
	if len(survivors) == 0 {
		<-c.done
		return nil
	}
	select {
	case <-c.done:
	case <-time.After(resultTimeout):
	}
	return proto.CodeDeadline.Errorf("cannot kill command %s: %s", c.id, survivorsMessage(survivors)).
		WithHint("they are stuck in the kernel or belong to another user; stop and start the sandbox")
}

// running waits for a queued command's turn, and returns its execution.
func (c *Command) running(ctx context.Context) (*live, error) {
	c.mu.Lock()
	l := c.live
	c.mu.Unlock()
	if l != nil {
		if err := await(ctx, l.started); err != nil {
			return nil, err
		}
		if l.execution != nil && !isClosed(l.exited) {
			return l, nil
		}
	}
	return nil, proto.CodeCommandEnded.Errorf("command %s has ended", c.id).WithHint("get its result, or kill it to end what it left running")
}

// Signal signals the command as a terminal would. One that is still queued is canceled instead.
func (c *Command) Signal(ctx context.Context, signal unix.Signal) error {
	if c.Describe().State == proto.CommandQueued && c.session != "" {
		return c.kill(proto.KillRequest{Reason: "it was sent " + signalName(signal) + " before its turn came"})
	}
	l, err := c.running(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	l.sentKill = l.sentKill || signal == unix.SIGKILL
	c.mu.Unlock()
	return l.execution.Signal(signal)
}

// Input returns the command's input.
func (c *Command) Input(ctx context.Context) (*process.Input, error) {
	l, err := c.running(ctx)
	if err != nil {
		return nil, err
	}
	if input := l.execution.Input(); input != nil {
		return input, nil
	}
	return nil, process.ErrStdinClosed
}

// Resize sets the size of the command's terminal, if it has one.
func (c *Command) Resize(ctx context.Context, size proto.WindowSize) error {
	l, err := c.running(ctx)
	if err != nil {
		return err
	}
	return l.execution.Resize(size)
}
