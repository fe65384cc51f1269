package fake

import (
	"context"
	"slices"
)

// A watcher holds the changes that one call of Watch has yet to deliver.
type watcher struct {
	changed []string
	queued  map[string]bool
	wake    chan struct{}
}

func (w *watcher) add(sandbox string) {
	if !w.queued[sandbox] {
		w.changed, w.queued[sandbox] = append(w.changed, sandbox), true
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// notify tells of a change to a sandbox, or to the engine itself if the name is empty.
func (e *Engine) notify(sandbox string) {
	if e.down && sandbox != "" {
		return
	}
	for w := range e.watchers {
		w.add(sandbox)
	}
}

// Watch implements [driver.Engine].
func (d *Driver) Watch(ctx context.Context, changed func(sandbox string)) {
	e, w := d.engine, &watcher{queued: map[string]bool{}, wake: make(chan struct{}, 1)}
	e.mu.Lock()
	e.watchers[w] = true
	w.add("")
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.watchers, w)
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		}
		e.mu.Lock()
		batch := slices.Clone(w.changed)
		w.changed = w.changed[:0]
		clear(w.queued)
		e.mu.Unlock()
		for _, sandbox := range batch {
			if d.step(ctx, Step{Call: "Event", Sandbox: sandbox}) == nil && d.process.check() == nil {
				changed(sandbox)
			}
		}
	}
}
