package envd

import (
	"context"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// A watch that its stream could not close ends after streamedIdle. One that is polled lasts as long as a sandbox usually can.
	streamedIdle = 10 * time.Minute
	polledIdle   = 24 * time.Hour
	// watchPoll is the longest that one read waits.
	watchPoll = time.Minute
)

type (
	watchRequest struct {
		Path         string `json:"path"`
		Recursive    bool   `json:"recursive"`
		IncludeEntry bool   `json:"includeEntry"`
	}
	watcher struct {
		ID string `json:"watcherId"`
	}
	// A watchMessage has one of its fields.
	watchMessage struct {
		Start     *empty     `json:"start,omitempty"`
		Event     *fileEvent `json:"filesystem,omitempty"`
		Keepalive *empty     `json:"keepalive,omitempty"`
	}
	eventList struct {
		Events []*fileEvent `json:"events"`
	}
	fileEvent struct {
		Name  string `json:"name"`
		Type  string `json:"type"`
		Entry *entry `json:"entry,omitempty"`
	}
)

var eventTypes = map[proto.FileChange]string{
	proto.FileCreated: "EVENT_TYPE_CREATE", proto.FileWritten: "EVENT_TYPE_WRITE", proto.FileRemoved: "EVENT_TYPE_REMOVE",
	proto.FileMoved: "EVENT_TYPE_RENAME", proto.FileChanged: "EVENT_TYPE_CHMOD",
}

func (x *exchange) createWatch(req watchRequest, idle time.Duration) (*proto.Watch, error) {
	return x.box.CreateWatch(x.ctx, proto.WatchQuery{
		Path: x.fromHome(req.Path), User: x.user, FromHome: true, AsRoot: true,
		Recursive: req.Recursive, Details: req.IncludeEntry, IdleTimeout: proto.MillisOf(idle),
	})
}

// readWatch returns an error, with the events before it, where some were dropped. E2B has no event for that.
func (x *exchange) readWatch(ctx context.Context, id string, wait time.Duration) ([]*fileEvent, error) {
	events, err := x.box.ReadWatch(ctx, id, proto.WaitQuery{Wait: proto.MillisOf(wait)})
	translated := make([]*fileEvent, 0, len(events))
	for _, event := range events {
		if event.Change == proto.FileOverflowed {
			return translated, errEventsDropped
		}
		translated = append(translated, &fileEvent{Name: event.Name, Type: eventTypes[event.Change], Entry: entryOf(event.File)})
	}
	return translated, err
}

// streamWatch sends a directory's changes until the caller leaves or its timeout has passed.
func streamWatch(x *exchange, req watchRequest) error {
	ctx, cancel, err := x.withTimeout()
	if err != nil {
		return err
	}
	defer cancel()
	watch, err := x.createWatch(req, streamedIdle)
	if err != nil {
		return err
	}
	x.stream.keepAliveWith(watchMessage{Keepalive: &empty{}})
	for err = x.stream.send(watchMessage{Start: &empty{}}); err == nil; {
		var events []*fileEvent
		events, err = x.readWatch(ctx, watch.ID, watchPoll)
		for _, event := range events {
			_ = x.stream.send(watchMessage{Event: event}) // If the caller has left, the next read fails.
		}
	}
	closing, stop := context.WithTimeout(context.WithoutCancel(ctx), linger)
	defer stop()
	_ = x.box.CloseWatch(closing, watch.ID) // Otherwise it ends once it has been idle.
	return err
}

func createWatcher(x *exchange, req watchRequest) (watcher, error) {
	watch, err := x.createWatch(req, polledIdle)
	if err != nil {
		return watcher{}, err
	}
	return watcher{watch.ID}, nil
}

func readWatcher(x *exchange, req watcher) (eventList, error) {
	events, err := x.readWatch(x.ctx, req.ID, 0)
	return eventList{events}, err
}

func removeWatcher(x *exchange, req watcher) (empty, error) {
	return empty{}, x.box.CloseWatch(x.ctx, req.ID)
}
