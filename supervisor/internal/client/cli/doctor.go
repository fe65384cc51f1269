package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v verbs) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host can run sandboxes, and name each fix",
		Long: `Check the supervisor, the engine, the agent binary, permissions, free disk, and the limits
of the host that cap the number of sandboxes. Then make a throwaway sandbox with no pull,
run commands in it, restart it and try each limit. It exits with 1 if a check failed.`,
		Example:           "  bulkhead doctor",
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			checks := runChecks(ctx, c)
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			err := v.Print(checks, func() error { return v.ShowChecks(checks) })
			if err == nil && slices.ContainsFunc(checks, func(c proto.Check) bool { return c.Status == proto.CheckFailed }) {
				return app.ExitStatus(app.ExitFailed)
			}
			return err
		}),
	}
}

// runChecks checks the way to the supervisor from here, and has the supervisor check the rest.
func runChecks(ctx context.Context, c *client.Client) []proto.Check {
	probe, cancel := app.WithShortTimeout(ctx)
	defer cancel()
	health, err := c.Health(probe)
	if err != nil {
		return []proto.Check{failedCheck("connection", err)}
	}
	connection := proto.Check{Name: "connection", Status: proto.CheckOK, Message: "the supervisor answers at " + c.Address()}
	if health.Version != version.String() {
		connection.Status = proto.CheckWarning
		connection.Message += fmt.Sprintf(", but is version %s while this program is %s", health.Version, version.String())
		connection.Hint = "install one release of both, then run `sudo systemctl restart bulkhead`"
	}
	checks, err := c.Doctor(ctx)
	if err != nil {
		checks = []proto.Check{failedCheck("supervisor", err)}
	}
	return append([]proto.Check{connection}, checks...)
}

func failedCheck(name string, err error) proto.Check {
	cause := proto.ErrorOf(err)
	return proto.Check{Name: name, Status: proto.CheckFailed, Message: cause.Message, Hint: cause.Hint}
}
