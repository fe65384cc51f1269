package docker

import (
	"context"
	"time"

	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	rewatchPause = 250 * time.Millisecond
	// sinceEver asks for all the past events that the engine still holds, which is 256 at most.
	sinceEver = "1"
)

// Watch implements [driver.Engine].
func (d *Driver) Watch(ctx context.Context, changed func(sandbox string)) {
	for ctx.Err() == nil {
		if _, err := d.engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err == nil {
			d.sweepHelpers(ctx)
			d.follow(ctx, changed)
		}
		select {
		case <-time.After(rewatchPause):
		case <-ctx.Done():
		}
	}
}

func (d *Driver) follow(ctx context.Context, changed func(sandbox string)) {
	filter := d.names.filter("").Add("type", string(events.ContainerEventType)).
		Add("event", "create", "start", "kill", "oom", "die", "pause", "unpause", "rename", "update", "destroy")
	stream := d.engine.Events(ctx, client.EventsListOptions{Since: sinceEver, Filters: filter})
	d.memory.setWatching(true)
	changed("")
	for {
		select {
		case event := <-stream.Messages:
			d.memory.note(event)
			// A kill or an OOM is evidence for later. If it changes the state, another event says so.
			sandbox := event.Actor.Attributes[driver.LabelSandbox]
			if sandbox != "" && event.Action != events.ActionKill && event.Action != events.ActionOOM {
				changed(sandbox)
			}
		case <-stream.Err: //nolint:errcheck // the look that follows finds the cause, and reports it
			d.memory.setWatching(false)
			if ctx.Err() == nil {
				changed("")
			}
			return
		}
	}
}
