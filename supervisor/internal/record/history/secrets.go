package history

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

// A Quota is how many secrets a sandbox may have, and of how many bytes in all, for one more to be added.
type Quota struct{ Values, Bytes int }

// A command's values are masked in its own row in any case, so commands leave room for sessions.
var (
	CommandQuota = Quota{Values: 1024, Bytes: 1 << 20}
	SessionQuota = Quota{Values: 4096, Bytes: 4 << 20}
)

// A secretCache holds the stored secrets of the sandboxes that were used lately.
type secretCache struct {
	mu        sync.Mutex
	sandboxes map[string]*sandboxSecrets
	unsaved   []store.Secret
}

type sandboxSecrets struct {
	// values are true if they are stored or waiting to be.
	values map[string]bool
	bytes  int
	loaded bool
	// set is nil when it must be made again from values.
	set *secret.Set
}

func (s *sandboxSecrets) add(value string, stored bool) {
	if _, known := s.values[value]; !known {
		s.bytes, s.set = s.bytes+len(value), nil
	}
	s.values[value] = s.values[value] || stored
}

// of needs the lock. After an error it still returns the values that are in memory.
func (c *secretCache) of(db *store.Store, sandboxID string) (*sandboxSecrets, error) {
	if c.sandboxes == nil {
		c.sandboxes = map[string]*sandboxSecrets{}
	}
	s := c.sandboxes[sandboxID]
	if s == nil {
		s = &sandboxSecrets{values: map[string]bool{}}
		c.sandboxes[sandboxID] = s
	}
	if s.loaded {
		return s, nil
	}
	stored, err := db.Secrets(context.Background(), sandboxID)
	for _, value := range stored {
		s.add(value, true)
	}
	s.loaded = err == nil
	return s, err
}

func (c *secretCache) save(db *store.Store) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unsaved) == 0 {
		return nil
	}
	err := db.AddSecrets(context.Background(), c.unsaved)
	if err == nil {
		c.unsaved = nil
	}
	return err
}

// evict empties the cache, unless it has values that the store lacks.
func (c *secretCache) evict() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unsaved) == 0 {
		c.sandboxes = nil
	}
}

// AddSecrets has the values of env masked in all of a sandbox's history and logs from now on.
// If they would exceed the quota, it adds none and returns false.
func (h *History) AddSecrets(sandboxID string, env map[string]string, quota Quota) bool {
	if len(env) == 0 {
		return true
	}
	c := &h.secrets
	c.mu.Lock()
	s, _ := c.of(h.db, sandboxID) // Storing a value twice does no harm.
	fresh := slices.DeleteFunc(secret.Values(env), func(value string) bool { return s.values[value] })
	bytes := s.bytes
	for _, value := range fresh {
		bytes += len(value)
	}
	if len(fresh) == 0 || len(s.values)+len(fresh) > quota.Values || bytes > quota.Bytes {
		c.mu.Unlock()
		return len(fresh) == 0
	}
	for _, value := range fresh {
		s.add(value, true)
		c.unsaved = append(c.unsaved, store.Secret{SandboxID: sandboxID, Value: value})
	}
	c.mu.Unlock()
	h.flush()
	return true
}

// Secrets returns all that is masked for a sandbox whose own environment is env. After an
// error, the set lacks the values that could not be read.
func (h *History) Secrets(sandboxID string, env map[string]string) (secret.Set, error) {
	c := &h.secrets
	c.mu.Lock()
	defer c.mu.Unlock()
	s, err := c.of(h.db, sandboxID)
	for _, value := range env {
		s.add(value, false)
	}
	if s.set == nil {
		s.set = new(secret.Set{}.With(slices.Collect(maps.Keys(s.values))...))
	}
	return *s.set, err
}
