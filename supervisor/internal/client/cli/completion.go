package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// completionTimeout keeps the Tab key from hanging on a supervisor that does not answer.
const completionTimeout = 2 * time.Second

func (a *app) completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a script that completes verbs, flags and sandbox names",
		Example: `  source <(bulkhead completion bash)
  bulkhead completion zsh > "${fpath[1]}/_bulkhead"
  bulkhead completion fish > ~/.config/fish/completions/bulkhead.fish`,
		Args:      takes("SHELL"),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(a.stdout)
			case "fish":
				return cmd.Root().GenFishCompletion(a.stdout, true)
			}
			return usageErrorf(cmd, "cannot complete for %q, only for bash, zsh and fish", args[0])
		},
	}
}

// completeSandbox completes a verb's first argument with the names of sandboxes.
func (a *app) completeSandbox(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeSandboxes(cmd, args, prefix)
}

// completeSandboxes completes every argument with the names that are not there yet.
func (a *app) completeSandboxes(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		boxes, err := c.Sandboxes(ctx, proto.SandboxQuery{})
		for _, box := range boxes {
			if !slices.Contains(args, box.Name) {
				offer(box.Name, string(box.State))
			}
		}
		return err
	})
}

// completeSandboxAndFile completes NAME FILE.
func (a *app) completeSandboxAndFile(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completeSandbox(cmd, args, prefix)
}

// completeSandboxAndCommand completes NAME ID.
func (a *app) completeSandboxAndCommand(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.completeSandbox(cmd, args, prefix)
	}
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		commands, err := c.Sandbox(args[0]).Commands(ctx)
		for _, command := range commands {
			offer(command.ID, command.Text)
		}
		return err
	})
}

func (a *app) complete(cmd *cobra.Command, prefix string, find func(context.Context, *client.Client, func(word, about string)) error) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	var words []string
	offer := func(word, about string) {
		// A shell may expand what it is offered, and a command's id comes from the sandbox.
		if strings.HasPrefix(word, prefix) && human.Quote(word) == word {
			words = append(words, cobra.CompletionWithDesc(word, human.Escape(about)))
		}
	}
	// A failure only means that there is nothing to offer.
	_ = a.connect(ctx, func(ctx context.Context, c *client.Client, _ []string) error { return find(ctx, c, offer) }, nil)
	return words, cobra.ShellCompDirectiveNoFileComp
}
