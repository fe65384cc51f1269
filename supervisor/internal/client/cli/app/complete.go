package app

import (
	"cmp"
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

// CompleteSandbox completes a verb's first argument with the names of sandboxes.
func (a *App) CompleteSandbox(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.CompleteSandboxes(cmd, args, prefix)
}

// CompleteSandboxes completes every argument with the names that are not there yet.
func (a *App) CompleteSandboxes(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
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

// CompleteSandboxAndFile completes NAME FILE.
func (a *App) CompleteSandboxAndFile(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.CompleteSandbox(cmd, args, prefix)
}

// CompleteSandboxAndCommand completes NAME ID.
func (a *App) CompleteSandboxAndCommand(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.CompleteSandbox(cmd, args, prefix)
	}
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		commands, err := c.Sandbox(args[0]).Commands(ctx)
		for _, command := range commands {
			offer(command.ID, command.Text)
		}
		return err
	})
}

func (a *App) complete(cmd *cobra.Command, prefix string, find func(context.Context, *client.Client, func(word, about string)) error) ([]string, cobra.ShellCompDirective) {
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
	_ = a.Connect(ctx, func(ctx context.Context, c *client.Client, _ []string) error { return find(ctx, c, offer) }, nil)
	return words, cobra.ShellCompDirectiveNoFileComp
}

// CompleteSandboxAndSession completes NAME SESSION.
func (a *App) CompleteSandboxAndSession(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.CompleteSandbox(cmd, args, prefix)
	}
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		sessions, err := c.Sandbox(args[0]).Sessions(ctx)
		for i := range sessions {
			offer(sessions[i].Name, sessions[i].Cwd)
		}
		return err
	})
}

// CompleteSnapshots completes every argument with the names of snapshots.
func (a *App) CompleteSnapshots(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		snapshots, err := c.Snapshots(ctx)
		for _, s := range snapshots {
			offer(cmp.Or(s.Name, s.ID), "of "+s.Sandbox)
		}
		return err
	})
}

// CompleteSandboxAndSnapshot completes NAME SNAPSHOT.
func (a *App) CompleteSandboxAndSnapshot(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return a.CompleteSnapshots(cmd, args, prefix)
	}
	return a.CompleteSandbox(cmd, args, prefix)
}

// CompletePool completes a verb's first argument with the names of pools.
func (a *App) CompletePool(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(word, about string)) error {
		pools, err := c.Pools(ctx)
		for i := range pools {
			offer(pools[i].Name, pools[i].Spec.Image)
		}
		return err
	})
}
