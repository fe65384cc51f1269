package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) extendCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "extend NAME DURATION",
		Short:             "Move a sandbox's TTL and idle deadlines later",
		Example:           "  bulkhead extend box 1h30m",
		Args:              takes("NAME", "DURATION"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, args []string) error {
			by, err := human.ParseDuration(args[0])
			if err != nil {
				return usageError{proto.ErrorOf(err)}
			}
			status, err := box.Extend(ctx, by)
			if err != nil {
				return err
			}
			return a.print(status, func() error {
				if status.ExpiresAt.IsZero() {
					return a.say("%s has no deadline.", status.Name)
				}
				return a.say("%s now expires at %s.", status.Name, moment(status.ExpiresAt))
			})
		}),
	}
}
