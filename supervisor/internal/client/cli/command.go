package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) commandCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "command",
		Short: "List, wait for and drive commands that run in the background",
		Example: `  bulkhead exec box --detach -it --id repl -- python
  bulkhead command send box repl '6 * 7'
  bulkhead command expect box repl 42
  bulkhead command send box repl --close
  bulkhead command wait box repl`,
	}, a.commandLsCommand(), a.commandWaitCommand(), a.commandSendCommand(), a.commandSignalCommand(), a.commandExpectCommand())
}

func (a *app) commandLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "ls NAME",
		Aliases:           []string{"list"},
		Short:             "List the commands that run or ended recently",
		Example:           "  bulkhead command ls box",
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			commands, err := box.Commands(ctx)
			if err != nil {
				return err
			}
			return a.print(commands, func() error {
				t := a.table("ID", "STATE", "STARTED", "DURATION", "SESSION", "COMMAND")
				for _, command := range commands {
					ran := time.Since(command.StartedAt)
					if command.Result != nil {
						ran = command.Result.Duration.Duration()
					}
					t.row(command.ID, standing(&command), clock(command.StartedAt), human.Duration(ran), command.Session, human.Cut(command.Text, textWidth))
				}
				return t.flush()
			})
		}),
	}
}

func (a *app) commandWaitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait NAME ID",
		Short: "Wait for a command to end, and print its result",
		Long: `Wait for a command to end, and print its output, capped as it was asked to be.
Giving up, by --timeout or Ctrl-C, leaves it running.

` + exitStatusHelp,
		Example:           "  bulkhead command wait box build --timeout 10m -o json",
		Args:              takes("NAME", "ID"),
		ValidArgsFunction: a.completeSandboxAndCommand,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			return a.wait(ctx, box, args[0], timeout)
		}),
	}
	cmd.Flags().Var(durationValue(&timeout), "timeout", "give up after this long")
	return standIn(cmd)
}

func (a *app) wait(ctx context.Context, box *client.Sandbox, id string, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, waitError{
			proto.CodeDeadline.Errorf("%s has not ended after %s", id, human.Duration(timeout)).
				WithHint("wait again, or end it with `bulkhead kill %s %s`", box.Name(), id),
		})
		defer cancel()
	}
	result, err := box.Wait(ctx, id)
	if err == nil && !a.json() && result.Encoding != proto.EncodingBase64 {
		// Text has lost the bytes that are not UTF-8.
		var command *proto.Command
		if command, err = box.Command(ctx, id, proto.CommandQuery{Encoding: proto.EncodingBase64}); err == nil && command.Result != nil {
			result = command.Result
		}
	}
	if err != nil {
		return err
	}
	return a.showResult(box, result)
}

func (a *app) commandSignalCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "signal NAME ID SIGNAL",
		Short: "Send a signal to a command's process group",
		Example: `  bulkhead command signal box web HUP
  bulkhead command signal box build INT`,
		Args:              takes("NAME", "ID", "SIGNAL"),
		ValidArgsFunction: a.completeSandboxAndCommand,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			command, err := box.Signal(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return a.printQuietly(command)
		}),
	}
}
