package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) lsCommand() *cobra.Command {
	var q proto.SandboxQuery
	var quiet bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List sandboxes",
		Example: `  bulkhead ls
  bulkhead rm --yes $(bulkhead ls --quiet --label run=42)`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, c *client.Client, _ []string) error {
			boxes, err := c.Sandboxes(ctx, q)
			if err != nil {
				return err
			}
			return a.print(boxes, func() error { return a.showSandboxes(boxes, quiet, q.All) })
		}),
	}
	cmd.Flags().BoolVarP(&q.All, "all", "a", false, "include deleted sandboxes whose records are still kept")
	cmd.Flags().StringArrayVarP(&q.Labels, "label", "l", nil, "list only those with this `key[=value]` (repeatable)")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only names")
	return cmd
}

// showSandboxes adds the ids where deleted ones are listed, since those may share a name.
func (a *app) showSandboxes(boxes []proto.Sandbox, quiet, withIDs bool) error {
	if quiet {
		t := a.table()
		for _, box := range boxes {
			t.row(box.Name)
		}
		return t.flush()
	}
	heading := []string{"NAME", "STATE", "HEALTH", "REASON", "RESTARTS", "AGE", "IMAGE"}
	if withIDs {
		heading = append(heading, "ID")
	}
	t := a.table(heading...)
	for _, box := range boxes {
		var reason proto.ReasonCode
		if box.StateReason != nil {
			reason = box.StateReason.Code
		}
		cells := []any{box.Name, stateText(box.State), healthText(box.Health), reason, box.Restarts, span(time.Since(box.CreatedAt)), box.Image, box.ID}
		t.row(cells[:len(heading)]...)
	}
	return t.flush()
}

func stateText(state proto.State) styled {
	switch state {
	case proto.StateRunning:
		return green.of(string(state))
	case proto.StateCrashed, proto.StateQuarantined, proto.StateFailed, proto.StateMissing:
		return red.of(string(state))
	case proto.StateStopped, proto.StateDeleted:
		return faint.of(string(state))
	default:
		return yellow.of(string(state))
	}
}

func healthText(health proto.Health) styled {
	switch health {
	case proto.Healthy:
		return green.of(string(health))
	case proto.Unresponsive:
		return red.of(string(health))
	default:
		return yellow.of(string(health))
	}
}
