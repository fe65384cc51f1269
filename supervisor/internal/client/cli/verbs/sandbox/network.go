package sandbox

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Network() *cobra.Command {
	return cmdline.Group(&cobra.Command{
		Use:   "network",
		Short: "Change what a sandbox may reach, and see what it has tried",
		Example: `  bulkhead network set box --allow mirror.example.com
  bulkhead network log box`,
	}, v.networkSet(), v.networkLog())
}

func (v Verbs) networkSet() *cobra.Command {
	req := proto.NetworkRequest{Allow: []string{}}
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Replace a sandbox's network rules",
		Long: `Replace all of a sandbox's network rules at once, and reset the connections that
the new ones do not allow. With no --allow, nothing is reachable. A rule is one of:

  HOST, *.DOMAIN                ports 80 and 443 of that name, or of any name below it
  CIDR, *                       every port of those addresses, or of all public ones
  any of those with :PORT       that port alone
  HOST:PORT=ADDR:PORT           that name, served by an address as the supervisor sees it
  HOST:PORT=sandbox/NAME:PORT   that name, served by another sandbox
  HOST=sandbox/NAME             the same for every port
  !CIDR                         not those addresses, whatever else allows them`,
		Example: `  bulkhead network set box --allow '*'
  bulkhead network set box --allow '*.example.com' --allow db:5432=sandbox/db:5432
  bulkhead network set box`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			status, err := box.SetNetwork(ctx, req)
			if err != nil {
				return err
			}
			return v.Print(status, func() error {
				for _, warning := range status.Warnings {
					v.Notef("%s", warning)
				}
				return v.Say("%s may now reach %s.", status.Name, render.Rules(status.Spec.Allow))
			})
		}),
	}
	cmdline.AllowFlag(cmd, &req.Allow)
	return cmd
}

func (v Verbs) networkLog() *cobra.Command {
	return &cobra.Command{
		Use:               "log NAME",
		Short:             "List what a sandbox with rules has reached and been refused",
		Example:           "  bulkhead network log box",
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			entries, err := box.NetworkLog(ctx)
			if err != nil {
				return err
			}
			return v.Print(entries, func() error { return v.ShowNetworkLog(entries) })
		}),
	}
}
