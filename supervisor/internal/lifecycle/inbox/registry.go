package inbox

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

// A Registry is shared by all inboxes. It bounds their operations, and finds one by its id.
type Registry struct {
	db    *store.Store
	limit int
	// up and down hold a token for each running operation that brings a sandbox up, or takes one down.
	up, down chan struct{}

	mu sync.Mutex
	// open holds each operation until its end has been stored.
	open map[string]*Request
}

// NewRegistry lets workers operations run in each direction, and maxQueued more wait.
func NewRegistry(db *store.Store, workers, maxQueued int) *Registry {
	return &Registry{
		db: db, limit: workers + maxQueued, open: map[string]*Request{},
		up: make(chan struct{}, workers), down: make(chan struct{}, workers),
	}
}

// add never refuses a delete, because it frees resources and a sandbox has only one. Nor does
// it refuse an operation that an earlier supervisor accepted.
func (g *Registry) add(r *Request) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	op := r.Operation()
	if len(g.open) >= g.limit && op.Kind != proto.OpDelete && r.ResumedAt.IsZero() {
		return proto.CodeBusy.Errorf("cannot %s %s: %d operations are under way or waiting", op.Kind, op.Sandbox, len(g.open)).
			WithHint("try again when some have ended")
	}
	g.open[op.ID] = r
	return nil
}

func (g *Registry) remove(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, id)
}

// Wait returns an operation once it has ended, or as it is when ctx ends, which is not an error.
func (g *Registry) Wait(ctx context.Context, id string) (proto.Operation, error) {
	g.mu.Lock()
	r := g.open[id]
	g.mu.Unlock()
	if r != nil {
		select {
		case <-r.done:
		case <-ctx.Done():
		}
		return r.Operation().Public(), nil
	}
	var op Operation
	body, err := g.db.Operation(context.WithoutCancel(ctx), id)
	if err == nil {
		err = json.Unmarshal(body, &op)
	}
	return op.Public(), err
}

// Workers returns how many operations are bringing sandboxes up, and how many may at once.
func (g *Registry) Workers() (busy, total int) { return len(g.up), cap(g.up) }
