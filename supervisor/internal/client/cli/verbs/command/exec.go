package command

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

const exitStatusHelp = `It exits with the command's status: 128+N after signal N, 126 or 127 as a shell
does, 124 for a timeout, 130 if it was canceled, and 125 for a failure of Bulkhead's own.`

// execOptions are the flags that exec and run share.
type execOptions struct {
	req      proto.ExecRequest
	terminal bool
	shell    bool
}

func (o *execOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	// Flags end at the command's first word, so that its own are never taken for ours.
	flags.SetInterspersed(false)
	flags.BoolVarP(&o.req.OpenStdin, "interactive", "i", false, "pass stdin on; without this the command reads /dev/null")
	flags.BoolVarP(&o.terminal, "tty", "t", false, "give the command a terminal")
	flags.BoolVar(&o.shell, "shell", false, "join the words as shell text, for a shell of its own")
	flags.StringVarP(&o.req.Session, "session", "s", "", "join the words as shell text, for the live shell of this `name`")
	cmdline.CwdFlag(cmd, &o.req.Cwd)
	flags.StringVar(&o.req.ID, "id", "", "name the command; asking twice with one `id` runs it once")
	flags.BoolVar(&o.req.NoRecord, "no-record", false, "keep the command's text, input and output out of history and logs")
	flags.Var(cmdline.MillisValue(&o.req.Timeout), "timeout", "end the command and all its descendants after this long")
	flags.Var(cmdline.SizeValue(&o.req.MaxOutput), "max-output", "collect the output and keep this much of it (default: all, or 1m with -o json)")
	cmdline.EncodingFlag(cmd, &o.req.Encoding)
}

func (o *execOptions) request(cmd *cobra.Command, words []string, size *proto.WindowSize) (proto.ExecRequest, error) {
	req := o.req
	switch {
	case len(words) == 0:
		return req, cmdline.UsageErrorf(cmd, "the command is missing: put it after --")
	case o.shell || req.Session != "":
		req.Script = strings.Join(words, " ")
	default:
		req.Argv = words
	}
	if o.terminal {
		req.Terminal = size
	}
	return req, nil
}

func (v Verbs) Exec() *cobra.Command {
	var options execOptions
	var detach bool
	cmd := &cobra.Command{
		Use:   "exec NAME [flags] -- COMMAND...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox, and print its output as it comes, byte for byte.

No shell reads the words, unless --shell or --session asks for one. A session is
made on first use, keeps its directory, variables and jobs, and merges both streams.

Ctrl-C goes to the command. Three in a row kill it and all its descendants.

` + exitStatusHelp,
		Example: `  bulkhead exec box -- pytest -x
  bulkhead exec box -- tar c . > work.tar
  bulkhead exec -i box -- wc -l < big.txt
  bulkhead exec -it box -- vim notes.md
  bulkhead exec box --session dev -- 'cd src && . .venv/bin/activate'
  bulkhead exec box --detach --id web -- python -m http.server
  bulkhead exec box --timeout 90s -o json -- make test`,
		Args:              cmdline.Takes("NAME", "[COMMAND...]"),
		ValidArgsFunction: v.CompleteSandbox,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Parsing stopped at NAME, and more of our flags may follow it.
		words := args[1:]
		if cmd.ArgsLenAtDash() == 0 && len(words) == 0 {
			return cmdline.UsageErrorf(cmd, "NAME is missing from `%s NAME -- COMMAND...`", cmd.CommandPath())
		}
		if cmd.ArgsLenAtDash() < 0 {
			if err := cmd.Flags().Parse(words); err != nil {
				return cmdline.FlagError(cmd, err)
			}
			words = cmd.Flags().Args()
		}
		if cmd.Flags().Changed("help") {
			return cmd.Help()
		}
		req, err := options.request(cmd, words, v.WindowSize())
		if err != nil {
			return err
		}
		if detach {
			return v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
				return v.detach(ctx, box, req)
			})(cmd, args)
		}
		return v.AttachedAction(func(ctx context.Context, c *client.Client, _ []string) error {
			return v.execute(ctx, c.Sandbox(args[0]), req)
		})(cmd, args)
	}
	options.addFlags(cmd)
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print the command's id and leave it running; with -i, its stdin stays open")
	cmdline.EnvFlag(cmd, &options.req.Env)
	cmdline.UserFlag(cmd, &options.req.User)
	return app.ExitsAsCommand(cmd)
}

func (v Verbs) detach(ctx context.Context, box *client.Sandbox, req proto.ExecRequest) error {
	command, err := box.Detach(ctx, req)
	if err != nil {
		return err
	}
	suggestShell(req, command.Result)
	failed := command.Result != nil && command.Result.ExitCode == nil
	err = v.Print(command, func() error {
		if failed {
			v.ShowNotices(box.Name(), command.Result)
			return nil
		}
		return v.Say("%s", command.ID)
	})
	if err == nil && failed {
		return app.ExitStatus(command.Result.ExitStatus())
	}
	return err
}
