package command

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Session() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:   "session",
		Short: "Manage a sandbox's live shells",
		Long: `A session is a named, live shell that keeps its directory, variables, functions and
jobs. "bulkhead exec --session" runs a command in one, and makes it on first use.`,
		Example: `  bulkhead exec box --session dev -- cd src
  bulkhead session ls box
  bulkhead session close box dev`,
	}, v.sessionLsCommand(), v.sessionCreateCommand(), v.sessionInterruptCommand(), v.sessionCloseCommand())
}

func (v Verbs) sessionLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "ls NAME",
		Aliases:           []string{"list"},
		Short:             "List sessions",
		Example:           "  bulkhead session ls box",
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			sessions, err := box.Sessions(ctx)
			if err != nil {
				return err
			}
			return v.Print(sessions, func() error { return v.ShowSessions(sessions) })
		}),
	}
}

func (v Verbs) sessionCreateCommand() *cobra.Command {
	var req proto.SessionRequest
	cmd := &cobra.Command{
		Use:   "create NAME SESSION",
		Short: "Start a session, with startup files",
		Long: `Start a session. Its settings hold until it is closed: after a restart or a rebuild of
the sandbox, the next command gets a fresh shell with the same ones.

With --no-terminal, programs print what they print under a plain exec: no colour,
quoted names, columns or pager.`,
		Example: `  bulkhead session create box dev --cwd src --source .venv/bin/activate
  bulkhead session create box model --no-terminal --source '~/.bashrc'`,
		Args:              cmdline.Takes("NAME", "SESSION"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			req.Name = args[0]
			made, err := box.CreateSession(ctx, req)
			if err != nil {
				return err
			}
			return v.Print(made, func() error {
				_, err := io.WriteString(v.Stdout, made.StartupOutput)
				if made.Notice != "" {
					v.Notef("%s", made.Notice)
				}
				return err
			})
		}),
	}
	cmdline.CwdFlag(cmd, &req.Cwd)
	cmdline.EnvFlag(cmd, &req.Env)
	cmdline.UserFlag(cmd, &req.User)
	cmd.Flags().StringArrayVar(&req.StartupFiles, "source", nil, "source this `file` of the sandbox first (repeatable)")
	cmdline.NoTerminalFlag(cmd, &req.NoTerminal, "give commands pipes instead of a terminal (default: as the sandbox was created)")
	cmd.Flags().Var(cmdline.MillisValue(&req.StartupTimeout), "timeout", "how long those files may take (default 30s)")
	return cmd
}

func (v Verbs) sessionInterruptCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "interrupt NAME SESSION",
		Short:             "End the command that a session is running, and keep the shell",
		Example:           "  bulkhead session interrupt box dev",
		Args:              cmdline.Takes("NAME", "SESSION"),
		ValidArgsFunction: v.CompleteSandboxAndSession,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			interrupted, err := box.InterruptSession(ctx, args[0])
			if err != nil {
				return err
			}
			return v.PrintQuietly(interrupted)
		}),
	}
}

func (v Verbs) sessionCloseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "close NAME SESSION",
		Short:             "End a session's shell, and its jobs unless they are under nohup",
		Example:           "  bulkhead session close box dev",
		Args:              cmdline.Takes("NAME", "SESSION"),
		ValidArgsFunction: v.CompleteSandboxAndSession,
	}
	cmd.RunE = v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
		if err := box.CloseSession(ctx, args[0]); err != nil {
			return err
		}
		return v.PrintQuietly(render.ClosedSession{Name: args[0], Closed: true})
	})
	return cmd
}
