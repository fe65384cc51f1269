package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

// fleetCommand is changeCommand for a verb that also takes --label in place of names.
func (v Verbs) fleetCommand(cmd *cobra.Command, ch *change) *cobra.Command {
	var labels []string
	v.changeCommand(cmd, ch)
	cmd.Flags().StringArrayVarP(&labels, "label", "l", nil, "act on every sandbox with this `key[=value]`; if repeated, all must match")
	checkNames, byName := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, names []string) error {
		if len(labels) == 0 {
			return checkNames(cmd, names)
		}
		if len(names) > 0 {
			return cmdline.UsageErrorf(cmd, "give names or --label, not both")
		}
		for _, label := range labels {
			// An unset shell variable must not pass for a run that has nothing left.
			if key, _, _ := strings.Cut(label, "="); strings.TrimSpace(key) == "" {
				return cmdline.UsageErrorf(cmd, "--label: %q has no key", label).WithHint("write it like --label run=42")
			}
			if strings.HasSuffix(strings.TrimSpace(label), "=") && strings.Count(label, "=") == 1 {
				return cmdline.UsageErrorf(cmd, "--label: %q has no value", label).WithHint("write it like --label run=42, or give the key alone for any value")
			}
		}
		return nil
	}
	byLabel := v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
		return v.applyByLabel(ctx, c, ch, labels)
	})
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if len(labels) == 0 {
			return byName(cmd, names)
		}
		return byLabel(cmd, names)
	}
	return cmd
}

// applyByLabel changes every sandbox that has the labels. With -o json it always prints an array.
func (v Verbs) applyByLabel(ctx context.Context, c *client.Client, ch *change, labels []string) error {
	boxes, err := c.Sandboxes(ctx, proto.SandboxQuery{Labels: labels})
	if err != nil {
		return err
	}
	wanted := strings.Join(labels, " and ")
	if len(boxes) == 0 {
		return v.Print([]proto.Operation{}, func() error { return v.Say("No sandbox has the label %s.", wanted) })
	}
	which := boxes[0].Name
	if len(boxes) > 1 {
		which = fmt.Sprintf("the %d sandboxes with the label %s", len(boxes), wanted)
	}
	if err := ch.ask(ctx, which); err != nil {
		return err
	}
	// A name may pass to another sandbox meanwhile, and an id cannot.
	ids := make([]string, len(boxes))
	for i := range boxes {
		ids[i] = boxes[i].ID
	}
	all, err := v.attemptAll(ctx, c, ch, ids)
	if err != nil {
		return err
	}
	var names []string
	var attempts []attempt
	for i, at := range all {
		// One that was deleted after it was listed no longer matches.
		if !errors.Is(at.err, proto.CodeSandboxNotFound) {
			names, attempts = append(names, boxes[i].Name), append(attempts, at)
		}
	}
	return v.showAttempts(ch, names, attempts)
}
