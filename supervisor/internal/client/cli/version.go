package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v verbs) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program, and of the supervisor if it answers",
		Example: "  bulkhead version",
		Args:    cmdline.Takes(),
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			ctx, cancel := app.WithShortTimeout(ctx)
			defer cancel()
			found := render.Versions{Version: version.String()}
			if health, err := c.Health(ctx); err == nil {
				found.Supervisor = health.Version
			}
			return v.Print(found, func() error { return v.ShowVersions(found) })
		}),
	}
}
