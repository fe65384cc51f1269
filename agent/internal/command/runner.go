// Package command is the registry of commands. It gives each an id, capped output,
// a deadline, a result that names what happened, and its lines in the log.
package command

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Runner starts commands: as processes of their own, or in a session's shell.
// The registry does all the rest, in the same way for both.
type Runner interface {
	// Start returns once the job runs. An error makes its outcome not_started. Ctx
	// ends if the command is killed or times out before that.
	Start(ctx context.Context, job *Job) (Execution, error)
}

// A Job is a command as its runner sees it.
type Job struct {
	ID string
	// Request has been checked. Its Stdin is empty, having been decoded into the field below.
	Request *proto.ExecRequest
	Stdin   []byte
	// Mark is for every process that the job starts.
	Mark process.Mark
	// Output takes what it prints.
	Output *output.Log
	// Queued must be called by a runner that has given the job its place in a queue
	// and is about to wait for its turn.
	Queued func()
}

// An Execution is a job that has started. Its methods may be called at any time, even after its end.
type Execution interface {
	// PID is that of the process or the shell.
	PID() int
	// Wait returns once the command has ended and all its output is written. It calls
	// Output.Ending before it drains what is left, so as not to wait for a stalled reader.
	Wait() Exit
	// Interrupt does what ending the command takes beyond signals to its marked
	// processes, which follow. It is called before TERM, and with force before KILL
	// if Wait has not returned by then. After that, Wait must return soon.
	Interrupt(force bool)
	// Signal signals the command as a terminal would.
	Signal(signal unix.Signal) error
	// Input returns the command's input, or nil if it takes none.
	Input() *process.Input
	// Resize sets the size of its terminal, if it has one.
	Resize(size proto.WindowSize) error
}

// An Exit is how an execution ended.
type Exit struct {
	process.Exit
	// Canceled, if not empty, makes the outcome canceled and is the result's message.
	Canceled string
	// Session goes into the result.
	Session *proto.SessionReport
	// Env is what earlier requests gave the command's shell. Its values are kept out of the logs.
	Env map[string]string
}
