package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Exit statuses of a verb that does not stand in for a command.
const (
	exitFailed = 1
	exitUsage  = 2
)

const standInKey = "stands-in"

// standIn marks a verb that exits with a command's status. Its own failures exit
// with 125, so that a script can tell the two apart.
func standIn(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{standInKey: "yes"}
	return cmd
}

// An exitStatus ends a verb that has already said all there is to say. Zero is success.
type exitStatus int //nolint:errname // it need not be a failure

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// interrupted is the cause of a context that a signal ended.
type interrupted struct{ signal syscall.Signal }

func interruptedBy(s os.Signal) interrupted {
	number, _ := s.(syscall.Signal)
	return interrupted{number}
}

func (i interrupted) Error() string { return "interrupted" }
func (i interrupted) status() int   { return 128 + int(i.signal) }

// A waitError is a wait that ran out of time, which exits as timeout(1) does.
type waitError struct{ cause *proto.Error }

func (g waitError) Error() string { return g.cause.Error() }
func (g waitError) Unwrap() error { return g.cause }

// localError explains a failure on this side, such as a file that cannot be opened.
func localError(format string, args ...any) *proto.Error {
	return proto.CodeInvalidRequest.Errorf(format, args...)
}

// fail renders err and returns the status to exit with.
func (a *app) fail(cmd *cobra.Command, args []string, err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if stopped, ok := errors.AsType[interrupted](err); ok {
		return stopped.status()
	}
	_, misused := errors.AsType[usageError](err)
	if a.json() || misused && asksForJSON(args) {
		_ = a.printJSON(proto.ErrorReply{Error: proto.ErrorOf(err)}) // there is nowhere left to report to
	} else {
		a.explain(proto.ErrorOf(err))
	}
	_, late := errors.AsType[waitError](err)
	switch {
	case late:
		return proto.ExitTimedOut
	case cmd.Annotations[standInKey] != "":
		return proto.ExitFailure
	case misused:
		return exitUsage
	}
	return exitFailed
}

// explain tells a person of a failure: the cause, then the next step.
func (a *app) explain(err *proto.Error) {
	fmt.Fprintf(a.stderr, "%s %s\n", red.of("bulkhead:").on(a.stderr), human.Escape(err.Message))
	if err.Hint != "" {
		a.hint(err.Hint)
	}
}

func (a *app) hint(next string) {
	fmt.Fprintln(a.stderr, bold.of("hint:").on(a.stderr), human.Escape(next))
}
