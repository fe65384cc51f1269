package record

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Diagnose() *cobra.Command {
	var q proto.DiagnoseQuery
	var all bool
	var html string
	cmd := &cobra.Command{
		Use:        "diagnose NAME",
		SuggestFor: []string{"why", "describe"},
		Short:      "Say why a sandbox, or a call in it, failed",
		Long: `Say what happened to a sandbox and when, with the evidence, the commands that are
suspect, and the next command to run. Evidence is what was recorded. Suspects are
inferred: first from what commands measurably used, then from their text.

It changes nothing, and works on a sandbox that is stopped, crashed or deleted.`,
		Example: `  bulkhead diagnose box
  bulkhead diagnose box --at 14:02
  bulkhead diagnose box --html box.html`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return checkPageFlag(cmd, html, v.JSON()) },
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			if done, err := v.savePage(html, func() (io.ReadCloser, error) { return box.DiagnosisPage(ctx, q) }); done {
				return err
			}
			diagnosis, err := box.Diagnose(ctx, q)
			if err != nil {
				return err
			}
			return v.Print(diagnosis, func() error { return v.ShowDiagnosis(diagnosis, all) })
		}),
	}
	cmd.Flags().Var(cmdline.TimeValue(&q.At), "at", "explain a failure at this time: 14:02, a date and time, or 30m for that long ago")
	cmd.Flags().BoolVarP(&all, "all", "a", false, "show the earlier incidents in full too")
	pageFlag(cmd, &html)
	return cmd
}
