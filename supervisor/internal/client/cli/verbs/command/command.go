package command

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Command() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:   "command",
		Short: "List, wait for and drive commands that run in the background",
		Example: `  bulkhead exec box --detach -it --id repl -- python
  bulkhead command send box repl '6 * 7'
  bulkhead command expect box repl 42
  bulkhead command send box repl --close
  bulkhead command wait box repl`,
	}, v.commandLsCommand(), v.commandWaitCommand(), v.commandSendCommand(), v.commandSignalCommand(), v.commandExpectCommand())
}

func (v Verbs) commandLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "ls NAME",
		Aliases:           []string{"list"},
		Short:             "List the commands that run or ended recently",
		Example:           "  bulkhead command ls box",
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			commands, err := box.Commands(ctx)
			if err != nil {
				return err
			}
			return v.Print(commands, func() error { return v.ShowCommands(commands) })
		}),
	}
}

func (v Verbs) commandWaitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait NAME ID",
		Short: "Wait for a command to end, and print its result",
		Long: `Wait for a command to end, and print its output, capped as it was asked to be.
Giving up, by --timeout or Ctrl-C, leaves it running.

` + exitStatusHelp,
		Example:           "  bulkhead command wait box build --timeout 10m -o json",
		Args:              cmdline.Takes("NAME", "ID"),
		ValidArgsFunction: v.CompleteSandboxAndCommand,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			return v.wait(ctx, box, args[0], timeout)
		}),
	}
	cmd.Flags().Var(cmdline.DurationValue(&timeout), "timeout", "give up after this long")
	return app.ExitsAsCommand(cmd)
}

func (v Verbs) wait(ctx context.Context, box *client.Sandbox, id string, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, app.WaitError{
			Cause: proto.CodeDeadline.Errorf("%s has not ended after %s", id, human.Duration(timeout)).
				WithHint("wait again, or end it with `bulkhead kill %s %s`", box.Name(), id),
		})
		defer cancel()
	}
	result, err := box.Wait(ctx, id)
	if err == nil && !v.JSON() && result.Encoding != proto.EncodingBase64 {
		// Text has lost the bytes that are not UTF-8.
		var command *proto.Command
		if command, err = box.Command(ctx, id, proto.CommandQuery{Encoding: proto.EncodingBase64}); err == nil && command.Result != nil {
			result = command.Result
		}
	}
	if err != nil {
		return err
	}
	return v.showResult(box, result)
}

func (v Verbs) commandSignalCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "signal NAME ID SIGNAL",
		Short: "Send a signal to a command's process group",
		Example: `  bulkhead command signal box web HUP
  bulkhead command signal box build INT`,
		Args:              cmdline.Takes("NAME", "ID", "SIGNAL"),
		ValidArgsFunction: v.CompleteSandboxAndCommand,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			command, err := box.Signal(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return v.PrintQuietly(command)
		}),
	}
}
