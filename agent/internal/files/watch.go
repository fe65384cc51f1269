package files

import (
	"cmp"
	"context"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxWatches = 64
	// maxWatchedDirs is for all watches together. The kernel's own limit is shared by the whole host.
	maxWatchedDirs = 16384
	// maxEvents is how many unread events one watch keeps.
	maxEvents          = 16384
	defaultIdleTimeout = time.Hour

	// About what one of each takes beside its name. A directory's includes what the kernel keeps.
	eventSize      = 64
	watchedDirSize = 256
)

// Watches collects changes in directories until callers read them. All share one inotify
// instance, which is open only while there is a watch, since a host allows few for all its sandboxes.
type Watches struct {
	system *System
	// budget is shared with streams, which always keep half of it.
	budget *memory.Share

	// mu guards the rest, and each watch. It is taken before the gate, and never inside it.
	mu      sync.Mutex
	byID    map[string]*watch
	inotify *os.File
	held    int64
}

// A watch is one caller's view of a directory.
type watch struct {
	proto.Watch
	root                       string
	user                       *process.User
	asRoot, recursive, details bool
	// dirs holds the path from root of each watched directory, by the kernel's number for it.
	dirs   map[int32]string
	events []event
	// arrived is closed, and replaced, when events stops being empty. It is closed for good with the watch.
	arrived chan struct{}

	// idle runs while there is no reader.
	idle        *time.Timer
	idleTimeout time.Duration
	readers     int
}

type event struct {
	change proto.FileChange
	name   string
}

// overflow takes nothing from the budget, so that there is always room for it.
var overflow = event{proto.FileOverflowed, "."}

func sizeOf(events ...event) (size int64) {
	for _, e := range events {
		if e != overflow {
			size += eventSize + int64(len(e.name))
		}
	}
	return size
}

// NewWatches returns a set with no watch.
func NewWatches(system *System, budget *memory.Share) *Watches {
	return &Watches{system: system, budget: budget, byID: map[string]*watch{}}
}

// Create starts a watch. It reports every change that is made once it has returned.
func (ws *Watches) Create(ctx context.Context, q proto.WatchQuery) (*proto.Watch, error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.byID) == maxWatches {
		return nil, proto.CodeBusy.Errorf("cannot start another watch: the sandbox has %d", maxWatches).WithHint("close one")
	}
	w := &watch{
		Watch: proto.Watch{ID: ident.New("watch")}, asRoot: q.AsRoot, recursive: q.Recursive, details: q.Details,
		dirs: map[int32]string{}, arrived: make(chan struct{}), idleTimeout: cmp.Or(q.IdleTimeout.Duration(), defaultIdleTimeout),
	}
	ws.byID[w.ID] = w
	dir := proto.FileQuery{Path: q.Path, User: q.User, FromHome: q.FromHome, AsRoot: q.AsRoot}
	err := ws.system.do(ctx, "watch", dir, func(a *actor, path string) error {
		w.root, w.user, w.Path = path, a.user, filename.Encode(filepath.Clean(path))
		if err := ws.open(); err != nil {
			return err
		}
		return ws.addTree(w, ".", false)
	})
	if err != nil {
		ws.remove(w)
		return nil, err
	}
	w.idle = background.AfterFunc(w.idleTimeout, func() { _ = ws.Close(w.ID) })
	return &w.Watch, nil
}

// Close ends a watch.
func (ws *Watches) Close(id string) error {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w, err := ws.find(id)
	if err == nil {
		w.idle.Stop()
		ws.remove(w)
	}
	return err
}

func (ws *Watches) find(id string) (*watch, error) {
	if w := ws.byID[id]; w != nil {
		return w, nil
	}
	return nil, proto.CodeWatchNotFound.Errorf("cannot find watch %.140q: it was closed, was not read for too long, or ended when the sandbox stopped", id).
		WithHint("start another")
}

func (ws *Watches) remove(w *watch) {
	ws.removeTree(w, ".")
	ws.giveBack(sizeOf(w.events...))
	close(w.arrived)
	if delete(ws.byID, w.ID); len(ws.byID) == 0 && ws.inotify != nil {
		_ = ws.inotify.Close()
		ws.inotify = nil
	}
}

// Read takes a watch's events, and waits for one if there are none. Call release once they have been sent.
func (ws *Watches) Read(ctx context.Context, id string, wait time.Duration) (events iter.Seq[proto.FileEvent], release func(), err error) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w, err := ws.find(id)
	if err != nil {
		return nil, nil, err
	}
	w.idle.Stop()
	// A change that the caller has just made may still be in the kernel's queue.
	if ws.drain(ws.inotify); len(w.events) == 0 && wait > 0 {
		err = ws.await(ctx, w, wait)
	}
	if _, closed := ws.find(id); closed != nil {
		return nil, nil, closed
	}
	if w.readers == 0 {
		w.idle.Reset(w.idleTimeout)
	}
	if err != nil {
		return nil, nil, err
	}
	taken := w.events
	w.events = nil
	return w.describe(w.actor(ctx, ws.system), taken), func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.giveBack(sizeOf(taken...))
	}, nil
}

// await releases the lock until an event comes, the watch or ctx ends, or the time is up.
func (ws *Watches) await(ctx context.Context, w *watch, wait time.Duration) error {
	arrived := w.arrived
	w.readers++
	ws.mu.Unlock()
	select {
	case <-arrived:
	case <-time.After(wait):
	case <-ctx.Done():
	}
	ws.mu.Lock()
	w.readers--
	return context.Cause(ctx)
}

func (w *watch) actor(ctx context.Context, system *System) *actor {
	return &actor{system: system, user: w.user, asRoot: w.asRoot, ctx: ctx}
}

func (w *watch) describe(a *actor, events []event) iter.Seq[proto.FileEvent] {
	return func(yield func(proto.FileEvent) bool) {
		for _, e := range events {
			described := proto.FileEvent{Change: e.change, Name: filename.Encode(e.name)}
			if w.details && slices.Contains([]proto.FileChange{proto.FileCreated, proto.FileWritten, proto.FileChanged}, e.change) {
				_ = a.act(func() (err error) { // A file that has gone since is left out.
					described.File, err = a.describe(w.root+"/"+e.name, false, true)
					return err
				})
			}
			if !yield(described) {
				return
			}
		}
	}
}

// add queues an event, unless it repeats the last one. If there is no room, it queues the sign of that.
func (ws *Watches) add(w *watch, e event) {
	repeats := func() bool { return len(w.events) > 0 && w.events[len(w.events)-1] == e }
	if !repeats() && e != overflow && (len(w.events) >= maxEvents || !ws.take(sizeOf(e))) {
		e = overflow
	}
	if repeats() {
		return
	}
	if w.events = append(w.events, e); len(w.events) == 1 {
		close(w.arrived)
		w.arrived = make(chan struct{})
	}
}

func (ws *Watches) take(size int64) bool {
	if ws.held+size > ws.budget.Limit()/2 || !ws.budget.Take(size) {
		return false
	}
	ws.held += size
	return true
}

func (ws *Watches) giveBack(size int64) {
	ws.held -= size
	ws.budget.Return(size)
}
