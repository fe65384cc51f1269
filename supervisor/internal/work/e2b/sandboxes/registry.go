// Package sandboxes keeps what E2B's API knows of a sandbox beyond its spec, such as its tokens and what
// its timeout does, and makes that API's changes out of native calls. A sandbox's E2B id is its name.
package sandboxes

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"iter"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

const sweepEvery = time.Minute

var namePattern = regexp.MustCompile(`^e2b[0-9a-f]{20}$`)

// IsName reports whether text has the form of an E2B sandbox's name.
func IsName(text string) bool { return namePattern.MatchString(text) }

// newName cannot be guessed, because the name is all that guards a public port.
func newName() string {
	var random [10]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return "e2b" + hex.EncodeToString(random[:])
}

// Choices are the settings that a caller chose, and that a fork inherits.
type Choices struct {
	Metadata map[string]string `json:"metadata,omitempty"`
	Timeout  time.Duration     `json:"timeout"`
	// AtTimeout is a delete, a pause, or a stop for a pause that keeps only files.
	AtTimeout proto.OperationKind `json:"at_timeout"`
	// AutoResume has a request to the paused sandbox resume it.
	AutoResume bool             `json:"auto_resume,omitempty"`
	Network    netpolicy.Policy `json:"network,omitzero"`
	// Public lets requests without a token reach its ports.
	Public bool `json:"public,omitempty"`
	// MaskHost replaces the Host header of those requests. ${PORT} in it stands for the port.
	MaskHost string `json:"mask_host,omitempty"`
	// TLSPorts are those that serve HTTPS.
	TLSPorts []uint16 `json:"tls_ports,omitempty"`
}

// A Record is what is stored of a sandbox. It is replaced, never changed.
type Record struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Token opens the sandbox's commands, files and ports, and TrafficToken only its ports.
	Token        string             `json:"token"`
	TrafficToken string             `json:"traffic_token"`
	Template     string             `json:"template"`
	Settings     templates.Settings `json:"settings"`
	// Key is that of the request that made it.
	Key string `json:"key,omitempty"`
	Choices
}

// Opens reports whether token is the sandbox's own.
func (r Record) Opens(token string) bool { return equal(token, r.Token) }

// OpensPorts reports whether a request with these tokens may reach the sandbox's ports.
func (r Record) OpensPorts(token, trafficToken string) bool {
	return r.Public || r.Opens(token) || equal(trafficToken, r.TrafficToken)
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// A Sandbox is a record with the sandbox's status of one moment.
type Sandbox struct {
	Record
	Status proto.Sandbox

	entry *entry
}

// Paused reports whether the sandbox stays down until it is resumed.
func (b Sandbox) Paused() bool {
	return slices.Contains([]proto.State{proto.StatePaused, proto.StateStopping, proto.StateStopped, proto.StateQuarantined, proto.StateFailed}, b.Status.State)
}

// An entry's record and accountAt are guarded by the registry's mutex.
type entry struct {
	record Record
	// accountAt is the status's ChangedAt at which the sandbox was last known to have its account.
	accountAt time.Time
	// turn is held during a change that takes several calls.
	turn chan struct{}
}

// Options are what a Registry is made of.
type Options struct {
	Manager   *sandbox.Manager
	Store     *store.Store
	Templates *templates.Catalog
	Internet  netpolicy.Network
}

// A Registry holds the sandboxes that were made through E2B's API. That API reaches no other.
type Registry struct {
	Options
	mu      sync.Mutex
	entries map[string]*entry
	// creating makes a retry wait for the create with its key that is under way.
	creating wait.Locks[string]
}

// Open loads the records.
func Open(ctx context.Context, options Options) (*Registry, error) {
	g := &Registry{Options: options, entries: map[string]*entry{}}
	records, err := store.E2BRecords[Record](ctx, g.Store, store.E2BSandbox)
	for _, r := range records {
		g.entries[r.Name] = &entry{record: r, turn: make(chan struct{}, 1)}
	}
	return g, err
}

// Run forgets deleted sandboxes until ctx ends.
func (g *Registry) Run(ctx context.Context) error {
	sweeps := time.NewTicker(sweepEvery)
	defer sweeps.Stop()
	for {
		select {
		case <-sweeps.C:
			g.List()
		case <-ctx.Done():
			return nil
		}
	}
}

// save stores a new or changed record.
func (g *Registry) save(ctx context.Context, r Record, accountAt time.Time) error {
	if err := g.Store.SaveE2B(ctx, store.E2BSandbox, r.ID, r); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.entries[r.Name] == nil {
		g.entries[r.Name] = &entry{accountAt: accountAt, turn: make(chan struct{}, 1)}
	}
	g.entries[r.Name].record = r
	return nil
}

// Get returns a sandbox that is not deleted. It asks neither the engine nor an agent.
func (g *Registry) Get(name string) (b Sandbox, err error) {
	g.mu.Lock()
	if b.entry = g.entries[name]; b.entry != nil {
		b.Record = b.entry.record
	}
	g.mu.Unlock()
	if b.entry == nil {
		return b, g.notFound(name)
	}
	b.Status, err = g.Manager.Status(b.ID)
	if errors.Is(err, proto.CodeSandboxNotFound) || b.Status.State == proto.StateDeleted {
		// The store drops the record with the sandbox, unless the two were written at the same moment.
		if g.Store.DeleteE2B(context.Background(), store.E2BSandbox, b.ID) == nil {
			g.mu.Lock()
			delete(g.entries, name)
			g.mu.Unlock()
		}
	} else if b.Status.State != proto.StateDeleting {
		return b, err
	}
	return Sandbox{}, g.notFound(name)
}

// notFound tells anyone who has a sandbox's name that its time ran out, but not who deleted it.
func (g *Registry) notFound(name string) error {
	if IsName(name) {
		if status, err := g.Manager.Status(name); err == nil && status.StateReason != nil && status.StateReason.Code == proto.ReasonExpired {
			return proto.CodeSandboxNotFound.Errorf("the sandbox %s was not found: %s", name, status.StateReason.Message)
		}
	}
	return proto.CodeSandboxNotFound.Errorf("the sandbox %.80s was not found", name)
}

// List returns the sandboxes that are not deleted, in no order.
func (g *Registry) List() (list []Sandbox) {
	g.mu.Lock()
	names := slices.Collect(maps.Keys(g.entries))
	g.mu.Unlock()
	for _, name := range names {
		if b, err := g.Get(name); err == nil {
			list = append(list, b)
		}
	}
	return list
}

// Tokens returns each sandbox's name and token.
func (g *Registry) Tokens() iter.Seq2[string, string] {
	g.mu.Lock()
	defer g.mu.Unlock()
	tokens := make(map[string]string, len(g.entries))
	for name, e := range g.entries {
		tokens[name] = e.record.Token
	}
	return maps.All(tokens)
}

// change calls work with the sandbox as it is once no other change of it is under way.
func (g *Registry) change(ctx context.Context, client calls.Client, name string, work func(Sandbox, *calls.Sandbox) error) error {
	if err := client.May(proto.RouteStart); err != nil {
		return err
	}
	b, err := g.Get(name)
	if err != nil {
		return err
	}
	turn := b.entry.turn
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return calls.Interrupted(ctx, ctx.Err())
	}
	if b, err = g.Get(name); err != nil {
		return err
	}
	if err = work(b, client.Sandbox(name)); err != nil {
		if _, gone := g.Get(name); gone != nil {
			return gone
		}
	}
	return err
}
