package cli

import (
	"github.com/spf13/cobra"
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
local one. Sizes are written like 512m or 1.5G, and durations like 90s or 1h30m.`,
		Example: `  bulkhead create box --image python:3.13 --memory 512m
  bulkhead exec box -- python -c 'print(6 * 7)'
  bulkhead diagnose box`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.PersistentFlags().StringVarP(&a.host, "host", "H", "", "`address` of the supervisor, in place of BULKHEAD_HOST")
	choiceVarP(root, root.PersistentFlags(), &a.format, "output", "o", "print for people or for programs", formatTable, formatJSON)
	root.SetFlagErrorFunc(flagError)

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

// group makes cmd a verb that only holds others. Unlike cobra's default, it fails on a word that is none of them.
func group(cmd *cobra.Command, verbs ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(verbs...)
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		err := usageErrorf(cmd, "%q is not a %s command", args[0], cmd.CommandPath())
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			err.cause = err.cause.WithHint("did you mean `%s %s`?", cmd.CommandPath(), near[0])
		}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}
