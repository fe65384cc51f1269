package record

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

func (v Verbs) Events() *cobra.Command {
	var q proto.TimelineQuery
	cmd := &cobra.Command{
		Use:   "events NAME",
		Short: "Show what happened to a sandbox",
		Long: `Show a sandbox's timeline, oldest first: changes of state and health, operations,
recoveries, pressure, and limits that were hit.`,
		Example: `  bulkhead events box --since 1h
  bulkhead events box --follow --kind limit.hit,sandbox.preempted`,
		Args:              cmdline.Takes("NAME"),
		ValidArgsFunction: v.CompleteSandbox,
		RunE: v.SandboxAction(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			if q.Follow {
				return v.followEvents(ctx, box, q)
			}
			events, err := box.Events(ctx, q)
			if err != nil {
				return err
			}
			return v.Print(events, func() error { return v.ShowEvents(events) })
		}),
	}
	cmdline.TimelineFlags(cmd, &q, "a type such as limit.hit, or a family such as operation")
	cmd.Flags().BoolVarP(&q.Follow, "follow", "f", false, "go on with each new event, until Ctrl-C")
	return cmd
}

func (v Verbs) followEvents(ctx context.Context, box *client.Sandbox, q proto.TimelineQuery) error {
	for event, err := range box.FollowEvents(ctx, q) {
		switch {
		case err != nil:
		case v.JSON():
			err = v.PrintJSONLine(event)
		default:
			err = v.ShowEvent(&event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
