package record

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

var logNames = []string{
	string(proto.LogCommand), string(proto.LogAccess), string(proto.LogAgent), string(proto.LogConsole), string(proto.LogSupervisor),
}

func (v Verbs) Log() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:     "log",
		Aliases: []string{"logs"},
		Short:   "List, search, follow and download a sandbox's logs",
		Long: `The supervisor keeps five logs of each sandbox, also once it is stopped or deleted:

  command.log     each command's start and result
  access.log      each request to the agent
  agent.log       the agent itself, pressure, and the main command's output
  console.log     what the agent printed, such as a panic
  supervisor.log  the supervisor's lines about the sandbox`,
		Example: `  bulkhead log search box -k 'error|killed' -m 30
  bulkhead log tail box`,
	}, v.logLsCommand(), v.logSearchCommand(), v.logTailCommand(), v.logDownloadCommand())
}

func (v Verbs) logLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "ls NAME",
		Aliases:           []string{"list"},
		Short:             "List a sandbox's logs",
		Example:           "  bulkhead log ls box",
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			logs, err := box.Logs(ctx)
			if err != nil {
				return err
			}
			return v.Print(logs, func() error { return v.ShowLogs(logs) })
		}),
	}
}

func (v Verbs) logSearchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search NAME",
		Short: "Search a sandbox's logs",
		Long: `Search a sandbox's logs, or with --all those of every sandbox, oldest first.

A keyword is a regular expression, matched in any case against the values in a
record. Both a|b and a\|b mean either. A filter compares a field that --raw shows,
at any depth, with = != < <= > or >=. All keywords and filters must match.

Where records were lost, a line marked GAP says so, whatever the filters.`,
		Example: `  bulkhead log search box -k 'error|killed' -C 2 -m 30
  bulkhead log search box -f 'status>=500' --log-file access.log
  bulkhead log search --all -f outcome=oom_killed -s 14:00 -e 14:05`,
	}
	search := v.searchFlags(cmd)
	cmdline.UntilFlag(cmd, &search.query.Until)
	cmd.Flags().IntVarP(&search.query.Last, "last", "n", 0, "show only the newest `N` matches")
	cmd.RunE = v.Action(search.run)
	return cmd
}

func (v Verbs) logTailCommand() *cobra.Command {
	const defaultLines = 10
	var noFollow bool
	cmd := &cobra.Command{
		Use:   "tail NAME",
		Short: "Show the end of a sandbox's logs, and follow them",
		Long: `Show the newest lines of a sandbox's logs, then each new one until Ctrl-C. It
follows across rotation and restarts of the sandbox, and filters as search does.`,
		Example: `  bulkhead log tail box
  bulkhead log tail box --log-file command.log -f 'exit_code!=0'`,
	}
	search := v.searchFlags(cmd)
	cmd.Flags().IntVarP(&search.query.Last, "last", "n", defaultLines, "start with the newest `N` lines")
	cmd.Flags().BoolVar(&noFollow, "no-follow", false, "end once those are shown")
	cmd.RunE = v.Action(func(ctx context.Context, c *client.Client, args []string) error {
		q := &search.query
		q.Follow = !noFollow
		if q.Last == 0 {
			q.Since = time.Now()
		} else if !q.Since.IsZero() && !cmd.Flags().Changed("last") {
			q.Last = 0
		}
		return search.run(ctx, c, args)
	})
	return cmd
}

// A logSearch is what search and tail share.
type logSearch struct {
	app      *app.App
	query    proto.LogQuery
	all, raw bool
}

func (v Verbs) searchFlags(cmd *cobra.Command) *logSearch {
	s := &logSearch{app: v.App}
	flags := cmd.Flags()
	flags.StringArrayVarP(&s.query.Keywords, "keyword", "k", nil, "a regular `expression` that must match (repeatable)")
	flags.StringArrayVarP(&s.query.Filters, "filter", "f", nil, "a `comparison` such as 'status>=500' or level=ERROR (repeatable)")
	flags.IntVarP(&s.query.Context, "context", "C", 0, "also show `N` lines of the same log before and after a match")
	flags.StringSliceVar(&s.query.Logs, "log-file", nil, "look only in this `log` (repeatable)")
	cmdline.SinceFlag(cmd, &s.query.Since)
	flags.VarP(cmdline.ParsedInto("minutes", &s.query.Since, minutesAgo), "minutes", "m", "look only this many minutes back")
	flags.BoolVar(&s.raw, "raw", false, "print each record as it is stored, a line of JSON")
	flags.BoolVar(&s.all, "all", false, "look at every sandbox, in place of NAME")
	_ = cmd.RegisterFlagCompletionFunc("log-file", cobra.FixedCompletions(logNames, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	cmd.ValidArgsFunction = v.CompleteSandbox
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if s.all {
			return cmdline.Takes()(cmd, args)
		}
		return cmdline.Takes("NAME")(cmd, args)
	}
	return s
}

func minutesAgo(text string) (time.Time, error) {
	if _, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		text += "m"
	}
	d, err := human.ParseDuration(text)
	return time.Now().Add(-d), err
}

func (s *logSearch) run(ctx context.Context, c *client.Client, args []string) error {
	search := c.SearchLogs
	if !s.all {
		search = c.Sandbox(args[0]).SearchLogs
	}
	out := s.app.StartLog(render.LogLayout{Follow: s.query.Follow, Context: s.query.Context > 0, Names: s.all, Raw: s.raw})
	for match, err := range search(ctx, s.query) {
		if err == nil {
			err = out.Print(&match)
		}
		if err != nil {
			_ = out.Finish(false) // the first failure is the one to report
			return err
		}
	}
	return out.Finish(true)
}
