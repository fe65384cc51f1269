package record

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Report() *cobra.Command {
	var q proto.ReportQuery
	var html string
	var csv, all bool
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say which failures of many sandboxes were the infrastructure's",
		Long: `Sum up many sandboxes, deleted ones too: whose fault each one's failures were, the
worst images and commands, the infrastructure faults that came together as one
incident, and the limits that would have been enough.

An infrastructure fault cut the episode from outside, so its score means nothing.
A workload fault is the doing of what ran in the sandbox. A command that only
exited with a bad status is nobody's fault.`,
		Example: `  bulkhead report --label run=42
  bulkhead report --since 12h --html night.html
  bulkhead report --label run=42 --csv > run.csv
  bulkhead report -o json | jq -r '.sandboxes[] | select(.fault == "infrastructure").name'`,
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if csv && v.JSON() {
				return cmdline.UsageErrorf(cmd, "--csv and -o json would both write to stdout").WithHint("leave one out")
			}
			return checkPageFlag(cmd, html, csv || v.JSON())
		},
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			if done, err := v.savePage(html, func() (io.ReadCloser, error) { return c.ReportPage(ctx, q) }); done {
				return err
			}
			if csv {
				return v.download(app.StandardStream, func() (io.ReadCloser, error) { return c.ReportCSV(ctx, q) })
			}
			report, err := c.Report(ctx, q)
			if err != nil {
				return err
			}
			return v.Print(report, func() error { return v.ShowReport(report, all) })
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&q.Labels, "label", "l", nil, "cover only those with this `key[=value]` (repeatable)")
	flags.VarP(cmdline.TimeValue(&q.Since), "since", "s", "leave out those deleted before this: 22:00, a date and time, or 12h for that long ago")
	flags.VarP(cmdline.TimeValue(&q.Until), "until", "e", "leave out those created after this")
	flags.BoolVarP(&all, "all", "a", false, "list every sandbox, however many there are")
	flags.BoolVar(&csv, "csv", false, "print a row for each sandbox, for a spreadsheet")
	pageFlag(cmd, &html)
	return cmd
}
