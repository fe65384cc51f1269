package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) replayCommand() *cobra.Command {
	var q proto.ReplayQuery
	var file string
	cmd := &cobra.Command{
		Use:   "replay NAME | --file FILE",
		Short: "Run a sandbox's history again, in a fresh one",
		Long: `Run a sandbox's commands, sessions and uploads again, in order, in a fresh sandbox
with the same settings, and name the first step whose status or output differs.
The original is never touched, and the fresh one is left for you to look at.

A difference is a finding, not a failure: it exits with 0 unless --check is given.`,
		Example: `  bulkhead replay box --dry-run
  bulkhead replay box --until 42 --into before-the-crash
  bulkhead replay --file box.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error {
			if file != "" {
				return takes()(cmd, args)
			}
			return takes("NAME")(cmd, args)
		},
		ValidArgsFunction: a.completeSandbox,
	}
	check := cmd.Flags().Bool("check", false, "exit with 1 if a step differs")
	cmd.RunE = a.run(func(ctx context.Context, c *client.Client, args []string) error {
		report, err := a.replay(ctx, c, args, file, q)
		if ctx.Err() != nil && !q.DryRun {
			a.notef("the replay was cut short; `bulkhead ls` shows the sandbox that was made for it")
		}
		if err != nil {
			return err
		}
		err = a.print(report, func() error { return a.showReplay(report) })
		if err == nil && *check && report.FirstDifference != nil {
			return exitStatus(exitFailed)
		}
		return err
	})
	flags := cmd.Flags()
	flags.StringVarP(&file, "file", "f", "", "replay this exported `file`, or - for stdin")
	flags.StringVar(&q.Into, "into", "", "`name` of the fresh sandbox (default: a new one)")
	flags.Var(parsedInto("call", &q.Until, parseLastCall), "until", "stop after this `call`: a sequence number, a request or command id, or a time")
	flags.BoolVar(&q.DryRun, "dry-run", false, "list the steps and run nothing")
	flags.BoolVar(&q.WithMounts, "with-mounts", false, "give the fresh sandbox the original's host mounts")
	return cmd
}

// parseLastCall settles a date or a time of day here, since the supervisor may be in another zone.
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

func (a *app) replay(ctx context.Context, c *client.Client, args []string, file string, q proto.ReplayQuery) (*proto.Replay, error) {
	line := a.progress()
	defer line.clear()
	line.show("replaying")
	if file == "" {
		return c.Sandbox(args[0]).Replay(ctx, q)
	}
	source, err := a.openLocal(file)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	export, err := gunzipped(source)
	if err != nil {
		return nil, localError("cannot read the history, which is empty or damaged: %w", err).WithHint("use a file that `bulkhead history --export` wrote")
	}
	return c.Replay(ctx, export, q)
}

func (a *app) showReplay(report *proto.Replay) error {
	for _, warning := range report.Warnings {
		a.notef("warning: %s", warning)
	}
	styles := map[proto.Verdict]style{proto.VerdictSame: green, proto.VerdictDiffers: red, proto.VerdictSkipped: yellow}
	t := a.table("SEQ", "VERDICT", "CALL")
	for _, step := range report.Steps {
		call := human.Cut(step.Summary, textWidth)
		if step.Detail != "" {
			call += "  (" + step.Detail + ")"
		}
		t.row(step.Seq, styles[step.Verdict].of(string(step.Verdict)), call)
	}
	if err := t.flush(); err != nil || report.Sandbox == "" {
		return err
	}
	if first := report.FirstDifference; first != nil {
		return a.say("Replayed in %s. The first difference is at step %d: %s", report.Sandbox, first.Seq, first.Detail)
	}
	return a.say("Replayed in %s. No step that ran differs.", report.Sandbox)
}
