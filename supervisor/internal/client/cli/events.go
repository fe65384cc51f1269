package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) eventsCommand() *cobra.Command {
	var q proto.TimelineQuery
	cmd := &cobra.Command{
		Use:   "events NAME",
		Short: "Show what happened to a sandbox",
		Long: `Show a sandbox's timeline, oldest first: changes of state and health, operations,
recoveries, pressure, and limits that were hit.`,
		Example: `  bulkhead events box --since 1h
  bulkhead events box --follow --kind limit.hit,sandbox.preempted`,
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			if q.Follow {
				return a.followEvents(ctx, box, q)
			}
			events, err := box.Events(ctx, q)
			if err != nil {
				return err
			}
			return a.print(events, func() error {
				// An agent's events may have been collected long after they happened.
				slices.SortStableFunc(events, func(x, y proto.Event) int { return x.Time.Compare(y.Time) })
				t := a.table("TIME", "EVENT", "BY", "WHAT")
				for _, event := range events {
					t.row(clock(event.Time), eventStyle(&event).of(string(event.Type)), event.Who, eventText(&event))
				}
				return t.flush()
			})
		}),
	}
	timelineFlags(cmd, &q, "a type such as limit.hit, or a family such as operation")
	cmd.Flags().BoolVarP(&q.Follow, "follow", "f", false, "go on with each new event, until Ctrl-C")
	return cmd
}

func (a *app) followEvents(ctx context.Context, box *client.Sandbox, q proto.TimelineQuery) error {
	for event, err := range box.FollowEvents(ctx, q) {
		switch {
		case err != nil:
		case a.json():
			err = a.printJSONLine(event)
		default:
			kind := eventStyle(&event).of(fmt.Sprintf("%-22s", event.Type))
			_, err = fmt.Fprintf(a.stdout, "%s  %s  %s\n", clock(event.Time), kind.on(a.stdout), plain.of(eventText(&event)).text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func eventStyle(event *proto.Event) style {
	switch event.Type {
	case proto.EventPreempted, proto.EventOperationFailed, proto.EventLimitHit:
		return red
	case proto.EventPressureRaised:
		return yellow
	case proto.EventRecovered:
		return green
	default:
		return plain
	}
}

func eventText(event *proto.Event) string {
	if event.Type != proto.EventStateChanged {
		return event.Message
	}
	text := string(event.To)
	if event.From != "" && event.From != event.To {
		text = fmt.Sprintf("%s -> %s", event.From, event.To)
	}
	if event.Reason != nil {
		text += ": " + event.Reason.Message
	}
	return text
}
