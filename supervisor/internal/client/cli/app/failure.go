package app

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

// Exit statuses of a verb that does not exit with a command's status.
const (
	ExitFailed = 1
	exitUsage  = 2
)

const exitsAsCommandKey = "stands-in"

// ExitsAsCommand marks a verb that exits with a command's status. Its own failures exit
// with 125, so that a script can tell the two apart.
func ExitsAsCommand(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{exitsAsCommandKey: "yes"}
	return cmd
}

// An ExitStatus ends a verb that has already printed its result or its failure. Zero is success.
type ExitStatus int //nolint:errname // it need not be a failure

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// InterruptError is the cause of a context that a signal ended.
type InterruptError struct{ Signal syscall.Signal }

func InterruptedBy(s os.Signal) InterruptError {
	number, _ := s.(syscall.Signal)
	return InterruptError{number}
}

func (i InterruptError) Error() string { return "interrupted" }

func (i InterruptError) status() int { return 128 + int(i.Signal) }

// A WaitError is a wait that ran out of time, which exits as timeout(1) does.
type WaitError struct{ Cause *proto.Error }

func (g WaitError) Error() string { return g.Cause.Error() }

func (g WaitError) Unwrap() error { return g.Cause }

// Fail renders err and returns the status to exit with.
func (a *App) Fail(cmd *cobra.Command, args []string, err error) int {
	if status, ok := errors.AsType[ExitStatus](err); ok {
		return int(status)
	}
	if stopped, ok := errors.AsType[InterruptError](err); ok {
		return stopped.status()
	}
	_, misused := errors.AsType[cmdline.UsageError](err)
	if a.JSON() || misused && asksForJSON(args) {
		_ = a.PrintJSON(proto.ErrorReply{Error: proto.ErrorOf(err)}) // there is nowhere left to report to
	} else {
		a.ShowError(proto.ErrorOf(err))
	}
	_, late := errors.AsType[WaitError](err)
	switch {
	case late:
		return proto.ExitTimedOut
	case cmd.Annotations[exitsAsCommandKey] != "":
		return proto.ExitFailure
	case misused:
		return exitUsage
	}
	return ExitFailed
}

// WithListHint names the verb that lists what was not found. The agent cannot, because it does
// not know the sandbox's name.
func WithListHint(err error, sandbox string) error {
	switch {
	case errors.Is(err, proto.CodeCommandNotFound):
		list := proto.Step{Action: proto.ActionListCommands, Sandbox: sandbox}
		history := proto.Step{Action: proto.ActionHistory, Sandbox: sandbox}
		return listing(err, list, "the ids, and `"+hint.Command(history)+"` earlier commands")
	case errors.Is(err, proto.CodeSessionNotFound):
		return listing(err, proto.Step{Action: proto.ActionListSessions, Sandbox: sandbox}, "those that exist")
	}
	return err
}

func listing(err error, list proto.Step, shows string) error {
	hinted := proto.ErrorOf(err).WithHint("`%s` shows %s", hint.Command(list), shows)
	hinted.Step = &list
	return hinted
}

// asksForJSON finds -o json in a command line whose parsing stopped short of it.
func asksForJSON(args []string) bool {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	output := flags.StringP("output", "o", "", "")
	_ = flags.Parse(args) // the line is already known to be wrong
	return render.Format(*output) == render.FormatJSON
}
