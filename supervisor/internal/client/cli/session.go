package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) sessionCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "session",
		Short: "Manage a sandbox's live shells",
		Long: `A session is a named, live shell that keeps its directory, variables, functions and
jobs. "bulkhead exec --session" runs a command in one, and makes it on first use.`,
		Example: `  bulkhead exec box --session dev -- cd src
  bulkhead session ls box
  bulkhead session close box dev`,
	}, a.sessionLsCommand(), a.sessionCreateCommand(), a.sessionInterruptCommand(), a.sessionCloseCommand())
}

func (a *app) sessionLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "ls NAME",
		Aliases:           []string{"list"},
		Short:             "List sessions",
		Example:           "  bulkhead session ls box",
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			sessions, err := box.Sessions(ctx)
			if err != nil {
				return err
			}
			return a.print(sessions, func() error {
				t := a.table("SESSION", "STATE", "COMMAND", "SHELL", "USER", "AGE", "DIRECTORY")
				for i := range sessions {
					s := &sessions[i]
					t.row(s.Name, sessionState(s), s.CommandID, s.Shell, s.User, span(time.Since(s.CreatedAt)), s.Cwd)
				}
				return t.flush()
			})
		}),
	}
}

func sessionState(s *proto.Session) styled {
	switch {
	case s.CommandID != "":
		return green.of("busy")
	case s.PID == 0:
		return faint.of("no shell")
	}
	return plain.of("idle")
}

func (a *app) sessionCreateCommand() *cobra.Command {
	var req proto.SessionRequest
	cmd := &cobra.Command{
		Use:               "create NAME SESSION",
		Short:             "Start a session, with startup files",
		Example:           "  bulkhead session create box dev --cwd src --source .venv/bin/activate",
		Args:              takes("NAME", "SESSION"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			req.Name = args[0]
			made, err := box.CreateSession(ctx, req)
			if err != nil {
				return err
			}
			return a.print(made, func() error {
				_, err := io.WriteString(a.stdout, made.StartupOutput)
				if made.Notice != "" {
					a.notef("%s", made.Notice)
				}
				return err
			})
		}),
	}
	cwdFlag(cmd, &req.Cwd)
	envFlag(cmd, &req.Env)
	userFlag(cmd, &req.User)
	cmd.Flags().StringArrayVar(&req.StartupFiles, "source", nil, "source this `file` of the sandbox first (repeatable)")
	cmd.Flags().Var(millisValue(&req.StartupTimeout), "timeout", "how long those files may take (default 30s)")
	return cmd
}

func (a *app) sessionInterruptCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "interrupt NAME SESSION",
		Short:             "End the command that a session is running, and keep the shell",
		Example:           "  bulkhead session interrupt box dev",
		Args:              takes("NAME", "SESSION"),
		ValidArgsFunction: a.completeSandboxAndSession,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			interrupted, err := box.InterruptSession(ctx, args[0])
			if err != nil {
				return err
			}
			return a.printQuietly(interrupted)
		}),
	}
}

func (a *app) sessionCloseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "close NAME SESSION",
		Short:             "End a session's shell, and its jobs unless they are under nohup",
		Example:           "  bulkhead session close box dev",
		Args:              takes("NAME", "SESSION"),
		ValidArgsFunction: a.completeSandboxAndSession,
	}
	cmd.RunE = a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
		if err := box.CloseSession(ctx, args[0]); err != nil {
			return err
		}
		return a.printQuietly(closedSession{args[0], true})
	})
	return cmd
}

// completeSandboxAndSession completes NAME SESSION.
func (a *app) completeSandboxAndSession(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.completeSandbox(cmd, args, prefix)
	}
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		sessions, err := c.Sandbox(args[0]).Sessions(ctx)
		for i := range sessions {
			offer(sessions[i].Name, sessions[i].Cwd)
		}
		return err
	})
}
