package cli

import (
	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v verbs) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script that completes verbs, flags and sandbox names",
		Example: `  source <(bulkhead completion bash)
  bulkhead completion zsh > "${fpath[1]}/_bulkhead"
  bulkhead completion fish > ~/.config/fish/completions/bulkhead.fish`,
		Args:      cmdline.Takes("SHELL"),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(v.Stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(v.Stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(v.Stdout, true)
			}
			return cmdline.UsageErrorf(cmd, "cannot complete for %q, only for bash, zsh and fish", args[0])
		},
	}
}
