package command

import (
	"context"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Main is the command that the sandbox runs from its start. Its output goes to agent.log.
type Main struct {
	Argv []string
	// Stdin is what it reads, and Stdout and Stderr get its output too. Each may be nil.
	Stdin          *os.File
	Stdout, Stderr io.Writer
	// Console hands it the agent's own terminal instead, and logs none of its output.
	Console bool
}

// StartMain starts the main command, which is never forgotten.
func (r *Registry) StartMain(main Main) (*Command, error) {
	l, err := r.prepare(context.Background(), proto.ExecRequest{Argv: main.Argv}, nil)
	if err != nil {
		return nil, err
	}
	stdout := r.journal.Lines(proto.MainCommandID, proto.Stdout, maskLines(r.secrets))
	stderr := r.journal.Lines(proto.MainCommandID, proto.Stderr, maskLines(r.secrets))
	main.Stdout, main.Stderr = tee(stdout, main.Stdout), tee(stderr, main.Stderr)
	l.runner = forker{spawner: r.spawner, main: main, flushed: func() { stdout.Flush(); stderr.Flush() }}
	l.id, l.label.ID, l.job.ID = proto.MainCommandID, proto.MainCommandID, proto.MainCommandID
	r.mu.Lock()
	r.main = l.Command
	r.mu.Unlock()
	c, _, err := r.start(l, false)
	return c, err
}

// Main returns the main command as it stands, or nil.
func (r *Registry) Main() *proto.Command {
	r.mu.Lock()
	main := r.main
	r.mu.Unlock()
	if main == nil {
		return nil
	}
	return main.Describe()
}

// Stop refuses new commands and ends every process: TERM, and after grace, KILL.
// Commands are canceled, but the main command keeps the status that it ends with.
func (r *Registry) Stop(grace time.Duration) {
	r.mu.Lock()
	r.stopping = true
	running, main := slices.Collect(maps.Keys(r.running)), r.main
	r.mu.Unlock()

	var decided []*ending
	for _, c := range running {
		if c == main {
			continue
		}
		if _, e := c.decide(ending{outcome: proto.OutcomeCanceled, sandboxStopped: true, message: "the command was canceled because the sandbox is stopping"}); e != nil {
			decided = append(decided, e)
		}
	}
	for _, c := range running {
		c.output.Ending()
		c.mu.Lock()
		state := c.live
		c.mu.Unlock()
		c.interrupt(state, false)
	}
	r.tree.Terminate(process.Everything)
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	r.tree.Await(ctx, process.Everything)
	r.tree.Kill(process.Everything)

	for _, e := range decided {
		close(e.done)
	}
	ctx, cancel = context.WithTimeout(context.Background(), resultTimeout)
	defer cancel()
	for _, c := range running {
		_ = await(ctx, c.done) // the agent exits either way
	}
}
