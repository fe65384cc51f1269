package record

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) History() *cobra.Command {
	var q proto.TimelineQuery
	var export string
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List the calls made on a sandbox",
		Long: `List the calls made on a sandbox, oldest first, even if it has crashed or was
removed. A call is recorded before it is forwarded, so the one that ended the
sandbox is there, as lost. -o json adds each request and its capped response.`,
		Example: `  bulkhead history box --kind exec --since 30m
  bulkhead history box --last 1 -o json
  bulkhead history box --export box.jsonl --with-secrets`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			if export != "" {
				content, err := box.ExportHistory(ctx, q)
				if err != nil {
					return err
				}
				defer content.Close()
				return v.Save(box, "the history", export, content)
			}
			calls, err := box.History(ctx, q)
			if err != nil {
				return err
			}
			return v.Print(calls, func() error { return v.ShowCalls(calls) })
		}),
	}
	cmdline.TimelineFlags(cmd, &q, "lifecycle, exec, command, session, file, port or inspect")
	cmd.Flags().BoolVar(&q.WithSecrets, "with-secrets", false, "leave environment values unmasked")
	cmd.Flags().StringVar(&export, "export", "", "write it to this `file`, or - for stdout, in the form that replay reads")
	return cmd
}
