package record

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Replay() *cobra.Command {
	var q proto.ReplayQuery
	var file string
	cmd := &cobra.Command{
		Use:   "replay NAME | --file FILE",
		Short: "Run a sandbox's history again, in a fresh one",
		Long: `Run a sandbox's commands, sessions and uploads again, in order, in a fresh sandbox
with the exact image and the limits that held at each step, and name the first
step whose status or output differs.
The original is never touched, and the fresh one is left for you to look at.

A difference is a finding, not a failure: it exits with 0 unless --check is given.`,
		Example: `  bulkhead replay box --dry-run
  bulkhead replay box --until 42 --into before-the-crash
  bulkhead replay box --ignore 'in [0-9.]+s' --check
  bulkhead replay --file box.jsonl --compare status`,
		Args: func(cmd *cobra.Command, args []string) error {
			if file != "" {
				return cmdline.Takes()(cmd, args)
			}
			return cmdline.Takes("NAME")(cmd, args)
		},
		ValidArgsFunction: v.CompleteSandbox,
	}
	check := cmd.Flags().Bool("check", false, "exit with 1 if a step differs")
	cmd.RunE = v.Action(func(ctx context.Context, c *client.Client, args []string) error {
		report, err := v.replay(ctx, c, args, file, q)
		if ctx.Err() != nil && !q.DryRun {
			v.Notef("the replay was cut short; `bulkhead ls` shows the sandbox that was made for it")
		}
		if err != nil {
			return err
		}
		err = v.Print(report, func() error { return v.ShowReplay(report) })
		if err == nil && *check && report.FirstDifference != nil {
			return app.ExitStatus(app.ExitFailed)
		}
		return err
	})
	flags := cmd.Flags()
	flags.StringVarP(&file, "file", "f", "", "replay this exported `file`, or - for stdin")
	flags.StringVar(&q.Into, "into", "", "`name` of the fresh sandbox (default: a new one)")
	flags.Var(cmdline.ParsedInto("call", &q.Until, parseLastCall), "until", "stop after this `call`: a sequence number, a request or command id, or a time")
	flags.BoolVar(&q.DryRun, "dry-run", false, "list the steps and run nothing")
	flags.BoolVar(&q.WithMounts, "with-mounts", false, "give the fresh sandbox the original's host mounts")
	cmdline.ChoiceVar(cmd, &q.Compare, "compare", "compare each command's status and output, or its status alone (default output)", proto.CompareOutput, proto.CompareStatus)
	flags.StringArrayVar(&q.Ignore, "ignore", nil, "leave what this `regex` matches out of both outputs, such as a timing (repeatable)")
	return cmd
}

// parseLastCall resolves a date or a time of day here, since the supervisor may be in another zone.
func parseLastCall(text string) (string, error) {
	_, notDate := time.Parse(time.DateOnly, text)
	if notDate != nil && !strings.Contains(text, ":") {
		return text, nil
	}
	if at, err := human.ParseTime(text, time.Now()); err == nil {
		return at.Format(time.RFC3339Nano), nil
	}
	return text, nil
}

func (v Verbs) replay(ctx context.Context, c *client.Client, args []string, file string, q proto.ReplayQuery) (*proto.Replay, error) {
	line := v.StartProgress()
	defer line.Clear()
	line.Show("replaying")
	if file == "" {
		return c.Sandbox(args[0]).Replay(ctx, q)
	}
	source, err := v.OpenLocal(file)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	export, err := app.Gunzipped(source)
	if err != nil {
		return nil, cmdline.LocalError("cannot read the history, which is empty or damaged: %w", err).WithHint("use a file that `bulkhead history --export` wrote")
	}
	return c.Replay(ctx, export, q)
}
