package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program, and of the supervisor if it answers",
		Example: "  bulkhead version",
		Args:    takes(),
		RunE: a.run(func(ctx context.Context, c *client.Client, _ []string) error {
			ctx, cancel := withinProbe(ctx)
			defer cancel()
			found := versions{Version: version.String()}
			if health, err := c.Health(ctx); err == nil {
				found.Supervisor = health.Version
			}
			return a.print(found, func() error {
				t := a.table()
				t.row("bulkhead", found.Version)
				if found.Supervisor != "" {
					t.row("bulkhead-supervisor", found.Supervisor)
				}
				return t.flush()
			})
		}),
	}
}
