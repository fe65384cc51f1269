package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Rm() *cobra.Command {
	var yes bool
	cmd := v.fleetCommand(&cobra.Command{
		Use:     "rm NAME... | --label KEY=VALUE",
		Aliases: []string{"delete"},
		Short:   "Remove a sandbox and its workspace",
		Long:    "Remove a sandbox and its workspace. Its history, events and logs stay readable until retention ends.",
		Example: `  bulkhead rm box
  bulkhead rm --yes box1 box2
  bulkhead rm --yes --label run=42`,
	}, &change{kind: proto.OpDelete, done: "Removed", submit: (*client.Sandbox).Delete, confirm: func(ctx context.Context, which string) error {
		return v.Confirm(ctx, yes, "remove "+which, "All files go, the workspace too.")
	}})
	cmdline.YesFlag(cmd, &yes)
	return cmd
}
