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
	// sinceStart asks for all the past events that the engine still holds, which is keptEvents at most.
	sinceStart = "1"
	keptEvents = 256
)

// Watch implements [driver.Engine].
func (d *Driver) Watch(ctx context.Context, changed func(sandbox string)) {
	for ctx.Err() == nil {
		var facts engineFacts
		_, err := d.engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
		if err == nil {
			facts, err = d.facts(ctx)
		}
		if err == nil {
			d.sweepHelpers(ctx)
			d.follow(ctx, facts, changed)
		}
		select {
		case <-time.After(rewatchPause):
		case <-ctx.Done():
		}
	}
}

func (d *Driver) follow(ctx context.Context, facts engineFacts, changed func(sandbox string)) {
	filter := d.names.filter("").Add("type", string(events.ContainerEventType)).
		Add("event", "create", "start", "kill", "oom", "die", "pause", "unpause", "rename", "update", "destroy").
		Add("event", "died", "remove") // These are Podman's.
	options := client.EventsListOptions{Since: sinceStart, Filters: filter}
	if facts.Daemonless {
		options.Since = time.Now().Add(-shutdownTime).Format(time.RFC3339) // Its events may go back for months.
	}
	stream := d.engine.Events(ctx, options)
	d.events.setWatching(true)
	changed("")
	for {
		select {
		case event := <-stream.Messages:
			if !d.names.selects("", event.Actor.Attributes) {
				continue
			}
			if event.Action == "remove" {
				event.Action = events.ActionDestroy
			}
			d.events.note(event)
			// A kill or an OOM only helps to explain an end. If it changes the state, another event follows.
			sandbox := event.Actor.Attributes[driver.LabelSandbox]
			if sandbox != "" && event.Action != events.ActionKill && event.Action != events.ActionOOM {
				changed(sandbox)
				for _, guest := range d.guests.of(event.Actor.ID) {
					changed(guest)
				}
			}
			if event.Action == events.ActionDie {
				d.guests.note(sandbox, "")
			}
		case <-stream.Err: //nolint:errcheck // The List that follows reports the cause.
			d.events.setWatching(false)
			d.knownFacts.Store(nil)
			if ctx.Err() == nil {
				changed("")
			}
			return
		}
	}
}
