// Package snapshot keeps the catalog of a supervisor's snapshots, and makes forks.
//
// The engine has a snapshot's files, and the store has its settings, which may hold secrets. A row is
// written before its image is made and dropped after the image is removed, so after a crash each snapshot
// is whole or is removed by the next sweep. A snapshot that has no name goes with its last user.
package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/spec"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const idPrefix = "snap"

var (
	namePattern = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?$`)
	idPattern   = regexp.MustCompile(`^` + idPrefix + `-[0-9a-f]{16}$`)
)

// An Engine is a driver that can take snapshots.
type Engine interface {
	driver.Snapshotter
	driver.Puller
	driver.Pauser
}

// Sandboxes is what a Catalog needs of the supervisor's sandboxes.
type Sandboxes interface {
	// SnapshotUsers returns the names of the sandboxes that need a snapshot. ok is false until all sandboxes are known.
	SnapshotUsers(id string) (names []string, ok bool)
	// Capture has a sandbox's loop call take, with a container that is not replaced meanwhile.
	Capture(ctx context.Context, sandboxID string, take func(context.Context, Source) error) error
	// CheckGroup refuses a number of sandboxes that the host could never run together. verb completes "cannot".
	CheckGroup(verb string, count int, each proto.Limits) error
	// Discard begins the deletion of a sandbox.
	Discard(ctx context.Context, name string, why proto.Reason) (proto.Operation, error)
	Operation(ctx context.Context, id string) (proto.Operation, error)
	Status(ref string) (proto.Sandbox, error)
}

// A Source is a sandbox that a snapshot is taken of.
type Source struct {
	Container *driver.Container
	Settings  driver.Settings
}

// A phase says how far a snapshot has come.
type phase string

const (
	taking phase = "taking"
	ready  phase = "ready"
	// An abandoned snapshot failed, was cut short or has lost its last user. Its image is yet to be removed.
	abandoned phase = "abandoned"
)

// A row is the stored state of one snapshot.
type row struct {
	driver.Snapshot
	Phase phase `json:"phase"`
	// Paused is the container that the engine pauses to take it, until that is known to run again.
	Paused *driver.Ref `json:"paused,omitempty"`
	// KeepUntil keeps an abandoned row while the engine may still finish its image, which would otherwise be adopted.
	KeepUntil time.Time `json:"keep_until,omitzero"`
	Warnings  []string  `json:"warnings,omitempty"`
	Fork      *fork     `json:"fork,omitempty"`
}

// An entry is a row with what is not stored of it.
type entry struct {
	row
	// holds counts the requests that are about to give it a user.
	holds   int
	missing bool
}

// A Catalog holds the snapshots of one namespace.
type Catalog struct {
	// engine is nil if it cannot take snapshots.
	engine    Engine
	sandboxes Sandboxes
	db        *store.Store
	log       *slog.Logger

	// syncing is held while the catalog is compared with the engine or images are removed. It is taken before mu.
	syncing chan struct{}

	mu      sync.Mutex
	entries map[string]*entry
	// synced is true once the engine's snapshots have been listed.
	synced bool
	// forking makes a retry wait for the fork with its id that is under way.
	forking wait.Locks[forkKey]
}

// Open loads the catalog. A snapshot or fork that was under way is given up, and [Catalog.Sweep] undoes it.
func Open(ctx context.Context, engine driver.Driver, sandboxes Sandboxes, db *store.Store, log *slog.Logger) (*Catalog, error) {
	c := &Catalog{sandboxes: sandboxes, db: db, log: log, syncing: make(chan struct{}, 1), entries: map[string]*entry{}}
	c.engine, _ = engine.(Engine)
	bodies, err := db.Snapshots(ctx)
	for _, body := range bodies {
		e := &entry{}
		if err := json.Unmarshal(body, &e.row); err != nil {
			return nil, proto.CodeStoreUnavailable.Errorf("cannot read a snapshot's record: %w", err)
		}
		if e.Phase == taking {
			e.abandon()
		}
		if e.Fork != nil && e.Fork.Phase == forkMaking {
			e.Fork.Phase = forkUndoing
		}
		c.entries[e.ID] = e
	}
	return c, err
}

// lateImage is the longest that the engine is expected to go on with an image after its caller has gone.
const lateImage = time.Hour

// abandon gives up a snapshot that was being taken.
func (r *row) abandon() {
	*r = row{Snapshot: driver.Snapshot{ID: r.ID}, Phase: abandoned, Paused: r.Paused, KeepUntil: time.Now().Add(lateImage)}
}

// change stores a changed row, and then applies it. mu must be held.
func (c *Catalog) change(ctx context.Context, e *entry, change func(*row)) error {
	changed := e.row
	change(&changed)
	body, _ := json.Marshal(changed) // Plain data always encodes.
	if err := c.db.SaveSnapshot(ctx, changed.ID, body); err != nil {
		return err
	}
	e.row = changed
	return nil
}

// Supported reports whether the engine can take snapshots.
func (c *Catalog) Supported() bool { return c.engine != nil }

// supported refuses what an engine without snapshots cannot do.
func (c *Catalog) supported(verb string) error {
	if c.engine != nil {
		return nil
	}
	return proto.CodeUnsupported.Errorf("cannot %s: this engine cannot make an image of a container, so a snapshot would lack all files outside the workspace", verb).
		WithHint("build the prepared state into an image, and copy a workspace with `bulkhead backup` and `bulkhead restore`")
}

// Take makes a snapshot with a name.
func (c *Catalog) Take(ctx context.Context, sandboxID, name string) (proto.Snapshot, error) {
	if err := c.supported("take a snapshot"); err != nil {
		return proto.Snapshot{}, err
	}
	if name = strings.TrimSpace(name); !namePattern.MatchString(name) || idPattern.MatchString(name) {
		return proto.Snapshot{}, proto.CodeInvalidRequest.Errorf("cannot name a snapshot %.80q", name).
			WithHint("use 1 to 63 letters, digits and the marks . _ -, begin and end with a letter or digit, and avoid the form of an id")
	}
	e, err := c.take(ctx, sandboxID, row{Snapshot: driver.Snapshot{ID: ident.New(idPrefix), Name: name}})
	if err != nil {
		return proto.Snapshot{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e.holds--
	return e.public(nil), nil
}

// take returns the new snapshot with one hold.
func (c *Catalog) take(ctx context.Context, sandboxID string, r row) (*entry, error) {
	if err := c.syncOnce(ctx); err != nil {
		return nil, err
	}
	e := &entry{row: r, holds: 1}
	var made bool
	err := c.sandboxes.Capture(ctx, sandboxID, func(ctx context.Context, source Source) error {
		if err := c.begin(ctx, e, source); err != nil {
			return err
		}
		size, err := c.engine.TakeSnapshot(ctx, source.Container.Ref, e.Snapshot)
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil {
			err = c.change(ctx, e, func(r *row) { r.Phase, r.Size, r.Paused = ready, size, nil })
		}
		if made = err == nil; !made {
			// The engine has unpaused the container. If this row is not stored, a restart abandons it too.
			e.abandon()
			e.Paused, e.holds = nil, 0
			_ = c.change(ctx, e, func(*row) {})
		}
		return err
	})
	if !made {
		return nil, err
	}
	return e, nil
}

// begin stores the row of a snapshot that is about to be taken, which reserves its name.
func (c *Catalog) begin(ctx context.Context, e *entry, source Source) error {
	warnings, err := check(source.Settings.Spec)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.named(e.Name) != nil {
		return hint.With(proto.CodeSnapshotExists.Errorf("cannot take the snapshot %s: a snapshot has that name", e.Name),
			proto.Step{Action: proto.ActionListSnapshots, Note: "remove that one first, or choose another name"})
	}
	err = c.change(ctx, e, func(r *row) {
		r.Phase, r.CreatedAt, r.Source, r.Withheld, r.Warnings = taking, time.Now(), source.Settings, withheld(source.Settings.Spec), warnings
		if source.Container.State == driver.Running {
			r.Paused = &source.Container.Ref
		}
	})
	if err == nil {
		c.entries[e.ID] = e
	}
	return err
}

// named returns the entry with a name, in any phase, or nil. mu must be held.
func (c *Catalog) named(name string) *entry {
	for _, e := range c.entries {
		if e.Name == name && name != "" {
			return e
		}
	}
	return nil
}

// find returns the whole snapshot that has ref as its id or name. mu must be held.
func (c *Catalog) find(ref string) (*entry, error) {
	ref = strings.TrimSpace(ref)
	e := c.entries[ref]
	if e == nil {
		e = c.named(ref)
	}
	if e != nil && e.Phase == ready {
		return e, nil
	}
	note := "that shows those that exist"
	if idPattern.MatchString(ref) {
		note = "a snapshot with no name, such as a fork's, goes with the last sandbox that uses it"
	}
	return nil, hint.With(proto.CodeSnapshotNotFound.Errorf("cannot find a snapshot named %.140q", ref), proto.Step{Action: proto.ActionListSnapshots, Note: note})
}

// A Held snapshot is not removed until it is released.
type Held struct {
	Origin proto.Origin
	// Spec is that of the sandbox that it was taken from, with the snapshot in place of the image.
	Spec     proto.Spec
	Warnings []string
	Release  func()
}

// Hold keeps a snapshot while its caller gives it a user. verb completes "cannot".
func (c *Catalog) Hold(ctx context.Context, verb, ref string) (Held, error) {
	if err := c.supported(verb); err != nil {
		return Held{}, err
	}
	if err := c.syncOnce(ctx); err != nil {
		return Held{}, err
	}
	c.mu.Lock()
	e, err := c.find(ref)
	if err != nil {
		c.mu.Unlock()
		return Held{}, err
	}
	e.holds++
	held := Held{
		Origin: e.origin(),
		Spec:   e.spec(), Warnings: slices.Clip(e.Warnings), Release: func() { c.release(e) },
	}
	c.mu.Unlock()
	found, err := c.engine.HasImage(ctx, held.Spec.Image)
	if err == nil && !found {
		err = driver.SnapshotMissing(cmp.Or(held.Origin.Snapshot, held.Origin.SnapshotID))
	}
	if err != nil {
		held.Release()
	}
	return held, err
}

func (c *Catalog) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.holds--
}

func (r *row) origin() proto.Origin {
	source := r.Source
	origin := proto.Origin{
		Snapshot: r.Name, SnapshotID: r.ID, SnapshotCreatedAt: r.CreatedAt, Sandbox: source.Spec.Name, SandboxID: source.ID, Image: source.Spec.Image,
	}
	if source.Spec.From != "" && source.Origin != nil {
		origin.Image = source.Origin.Image
	}
	return origin
}

func (r *row) spec() proto.Spec {
	s := r.Source.Spec
	s.Name, s.From, s.Image, s.Storage = "", r.ID, driver.SnapshotImage(r.ID), proto.StorageEphemeral
	return s
}

func (e *entry) public(users []string) proto.Snapshot {
	s := proto.Snapshot{
		Name: e.Name, ID: e.ID, State: proto.SnapshotReady, Sandbox: e.Source.Spec.Name, SandboxID: e.Source.ID, CreatedAt: e.CreatedAt,
		Image: driver.SnapshotImage(e.ID), Size: e.Size, Users: append([]string{}, users...), Spec: spec.Masked(e.spec()), Warnings: e.Warnings,
	}
	if slices.Sort(s.Users); e.missing {
		s.State = proto.SnapshotMissing
	}
	return s
}

// List returns the snapshots, oldest first. While the engine is down, their states are those last seen.
func (c *Catalog) List(ctx context.Context) []proto.Snapshot {
	_ = c.sync(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	list := []proto.Snapshot{}
	for e := range maps.Values(c.entries) {
		if users, _ := c.sandboxes.SnapshotUsers(e.ID); e.Phase == ready && (e.Name != "" || len(users) > 0) {
			list = append(list, e.public(users))
		}
	}
	slices.SortFunc(list, func(a, b proto.Snapshot) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return list
}

// Get returns the snapshot that has ref as its name or id.
func (c *Catalog) Get(ctx context.Context, ref string) (proto.Snapshot, error) {
	if err := c.supported("use a snapshot"); err != nil {
		return proto.Snapshot{}, err
	}
	_ = c.sync(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	e, err := c.find(ref)
	if err != nil {
		return proto.Snapshot{}, err
	}
	users, _ := c.sandboxes.SnapshotUsers(e.ID)
	return e.public(users), nil
}

// Delete takes a snapshot's name away, so that it goes with its last user. It returns the snapshot as it was.
func (c *Catalog) Delete(ctx context.Context, ref string) (proto.Snapshot, error) {
	was, err := c.Get(ctx, ref)
	if err != nil {
		return was, err
	}
	c.mu.Lock()
	e, err := c.find(was.ID)
	if err == nil {
		err = c.change(ctx, e, func(r *row) { r.Name = "" })
	}
	c.mu.Unlock()
	if err == nil {
		// The next sweep does whatever fails here.
		_ = c.engine.UnnameSnapshot(ctx, driver.Snapshot{ID: was.ID, Name: was.Name})
		c.Collect(ctx, was.ID)
	}
	return was, err
}
