package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Extend() *cobra.Command {
	return &cobra.Command{
		Use:               "extend NAME DURATION",
		Short:             "Move a sandbox's TTL and idle deadlines later",
		Example:           "  bulkhead extend box 1h30m",
		Args:              cmdline.Takes("NAME", "DURATION"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, args []string) error {
			by, err := human.ParseDuration(args[0])
			if err != nil {
				return cmdline.UsageError{Cause: proto.ErrorOf(err)}
			}
			status, err := box.Extend(ctx, by)
			if err != nil {
				return err
			}
			return v.Print(status, func() error {
				if status.ExpiresAt.IsZero() {
					return v.Say("%s has no deadline.", status.Name)
				}
				return v.Say("%s now expires at %s.", status.Name, render.TimeAndAge(status.ExpiresAt))
			})
		}),
	}
}
