package recorder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

const (
	// keptEvents is how many of a sandbox's events stay, of its agent's and of the supervisor's each.
	keptEvents = 5000
	// waitingEvents is how many are held in memory while the store cannot be written.
	waitingEvents = 4096
)

var (
	agentEvents = []proto.EventType{proto.EventPressureRaised, proto.EventPressureCleared, proto.EventLimitHit}
	eventTypes  = append([]proto.EventType{
		proto.EventStateChanged, proto.EventHealthChanged, proto.EventPreempted, proto.EventRecovered,
		proto.EventOperationStarted, proto.EventOperationSucceeded, proto.EventOperationFailed,
	}, agentEvents...)
)

// A timeline holds the events that are not in the store yet, and those who wait for events.
type timeline struct {
	// writing is held while the store is written, and keeps events in order.
	writing sync.Mutex
	waiting []sourcedEvent

	mu  sync.Mutex
	err error
	// changed has a channel for each sandbox that is being followed. It is closed at the next event.
	changed map[string]chan struct{}
}

type sourcedEvent struct {
	event  proto.Event
	source string
}

func (t *timeline) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

func (t *timeline) watch(id string) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = map[string]chan struct{}{}
	}
	if t.changed[id] == nil {
		t.changed[id] = make(chan struct{})
	}
	return t.changed[id]
}

func (t *timeline) wake(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if changed := t.changed[id]; changed != nil {
		close(changed)
		delete(t.changed, id)
	}
}

// Event records an entry of a sandbox's timeline.
func (r *Recorder) Event(event proto.Event) { r.addEvent(event, "") }

func (r *Recorder) addEvent(event proto.Event, source string) {
	const trimEvery = keptEvents / 10
	r.metrics.countEvent(&event)
	r.timeline.writing.Lock()
	if len(r.timeline.waiting) < waitingEvents {
		r.timeline.waiting = append(r.timeline.waiting, sourcedEvent{event, source})
	} else {
		r.metrics.lostEvents.Inc()
	}
	r.timeline.writing.Unlock()
	r.flushEvents()
	if t := r.find(event.SandboxID); t != nil && t.events.Add(1)%trimEvery == 0 {
		r.trimEvents(event.SandboxID)
	}
}

func (r *Recorder) flushEvents() {
	t := &r.timeline
	t.writing.Lock()
	defer t.writing.Unlock()
	var err error
	for len(t.waiting) > 0 {
		next := &t.waiting[0]
		if err = r.db.AddEvent(context.Background(), &next.event, next.source); err != nil {
			break
		}
		t.wake(next.event.SandboxID)
		t.waiting = t.waiting[1:]
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = err
}

// unstored returns a sandbox's events that wait for room on the disk.
func (t *timeline) unstored(id string) (events []proto.Event) {
	t.writing.Lock()
	defer t.writing.Unlock()
	for _, waiting := range t.waiting {
		if waiting.event.SandboxID == id {
			events = append(events, waiting.event)
		}
	}
	return events
}

func (r *Recorder) trimEvents(id string) {
	if err := r.db.TrimEvents(r.closing, id, keptEvents); err != nil {
		r.log.Debug("cannot drop old events", "error", err)
	}
}

// eventOf returns the event that an agent's record stands for. An agent can report
// pressure and nothing else, and only at a bounded size.
func eventOf(box sandbox.Identity, record *proto.LogRecord) (proto.Event, bool) {
	const listed, longest = 5, 256
	if record.Pressure == nil || !slices.Contains(agentEvents, record.Event) {
		return proto.Event{}, false
	}
	p := *record.Pressure
	p.Top, p.Holders = slices.Clone(p.Top[:min(len(p.Top), listed)]), slices.Clone(p.Holders[:min(len(p.Holders), listed)])
	texts := []*string{(*string)(&p.Resource), &p.Path, &p.Message}
	for i := range p.Top {
		texts = append(texts, &p.Top[i].State, &p.Top[i].Args, &p.Top[i].CommandID, &p.Top[i].Command)
	}
	for i := range p.Holders {
		texts = append(texts, &p.Holders[i].CommandID, &p.Holders[i].Command)
	}
	for _, text := range texts {
		*text = human.Cut(*text, longest)
	}
	return proto.Event{
		Time: record.Time, Type: record.Event, Sandbox: box.Name, SandboxID: box.ID, RunID: box.RunID,
		RequestID: human.Cut(record.RequestID, longest), Message: p.Message, Pressure: &p,
	}, true
}

func sourceKey(record *proto.LogRecord) string { return fmt.Sprint(record.Boot, "/", record.Seq) }

// Events returns the entries of a sandbox's timeline that q selects.
func (r *Recorder) Events(ctx context.Context, id string, q proto.TimelineQuery) ([]proto.Event, error) {
	kinds, err := eventKinds(q.Kinds)
	if err != nil {
		return nil, err
	}
	q.Kinds = kinds
	r.catchUp(ctx, id)
	return r.db.Events(ctx, id, q)
}

// FollowEvents sends what [Recorder.Events] returns, and then new events, until ctx ends.
func (r *Recorder) FollowEvents(ctx context.Context, id string, q proto.TimelineQuery, send func([]proto.Event) error) (err error) {
	if q.Kinds, err = eventKinds(q.Kinds); err != nil {
		return err
	}
	for {
		changed := r.timeline.watch(id)
		events, err := r.db.Events(ctx, id, q)
		if err == nil {
			err = send(events)
		}
		if err != nil {
			return err
		}
		if q.Last = 0; len(events) > 0 {
			q.After = events[len(events)-1].Seq
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// eventKinds reads a type, its family or its last word. It refuses any other, since an empty answer would mislead.
func eventKinds(words []string) (kinds []string, err error) {
	for _, word := range words {
		known := len(kinds)
		for _, kind := range eventTypes {
			family, name, _ := strings.Cut(string(kind), ".")
			if slices.Contains([]string{string(kind), family, family + ".*", name}, strings.ToLower(strings.TrimSpace(word))) {
				kinds = append(kinds, string(kind))
			}
		}
		if len(kinds) == known {
			return nil, proto.CodeInvalidRequest.Errorf("there is no kind of event named %.100q", word).
				WithHint("use one of %s, or the word before the dot", strings.Trim(fmt.Sprint(eventTypes), "[]"))
		}
	}
	return kinds, nil
}
