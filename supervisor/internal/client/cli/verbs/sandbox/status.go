package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Status() *cobra.Command {
	return &cobra.Command{
		Use:     "status NAME",
		Aliases: []string{"inspect"},
		Short:   "Show where a sandbox stands, why, and what to do next",
		Example: `  bulkhead status box
  bulkhead status box -o json | jq -r .state`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			status, err := box.Status(ctx)
			if err != nil {
				return err
			}
			return v.Print(status, func() error { return v.ShowStatus(status) })
		}),
	}
}
