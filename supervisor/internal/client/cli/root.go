package cli

import (
	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
)

// Commands returns the tree of verbs, for documentation and for tests of the surface.
func Commands() *cobra.Command { return new(app).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "bulkhead",
		Short: "Run untrusted commands in sandboxes that survive them",
		Long: `Bulkhead runs untrusted commands in containers. No mistake takes a sandbox down,
no crash loses a workspace, and every failure names its cause.

It talks to the supervisor at BULKHEAD_HOST, with BULKHEAD_TOKEN, or else to the
local one. Sizes are written like 512m or 1.5G, and durations like 90s or 1h30m.

It exits with 0, with 1 after a failure, and with 2 after a mistake in the command
line. A verb that runs a command exits with that command's status.`,
		Example: `  bulkhead create box --image python:3.13 --memory 512m
  bulkhead exec box -- python -c 'print(6 * 7)'
  bulkhead diagnose box`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.PersistentFlags().StringVarP(&a.host, "host", "H", "", "`address` of the supervisor, in place of BULKHEAD_HOST")
	choiceVarP(root, root.PersistentFlags(), &a.format, "output", "o", "print for people or for programs (default table)", formatTable, formatJSON)
	root.SetVersionTemplate("bulkhead {{.Version}}\n")

	section := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, verb := range verbs {
			verb.GroupID = title
			root.AddCommand(verb)
		}
	}
	section("Sandboxes",
		a.createCommand(),
		a.lsCommand(),
		a.statusCommand(),
		a.topCommand(),
		a.startCommand(),
		a.stopCommand(),
		a.pauseCommand(),
		a.rebuildCommand(),
		a.extendCommand(),
		a.rmCommand(),
		a.operationCommand(),
	)
	section("Commands and files",
		a.execCommand(),
		a.runCommand(),
		a.psCommand(),
		a.attachCommand(),
		a.killCommand(),
		a.commandCommand(),
		a.shellCommand(),
		a.sessionCommand(),
		a.cpCommand(),
		a.fileCommand(),
		a.portForwardCommand(),
	)
	section("Workspaces",
		a.backupCommand(),
		a.restoreCommand(),
		a.commitCommand(),
	)
	section("Finding out why",
		a.diagnoseCommand(),
		a.eventsCommand(),
		a.logCommand(),
		a.historyCommand(),
		a.replayCommand(),
	)
	section("Bulkhead itself",
		a.doctorCommand(),
		a.mcpCommand(),
		a.versionCommand(),
		a.completionCommand(),
	)
	root.SetHelpCommandGroupID("Bulkhead itself")
	return group(root)
}
