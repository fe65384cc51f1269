// Package sessions makes a named session outlive its shell. An agent forgets its sessions when its
// sandbox stops, so the supervisor stores the settings of each until it is closed, and makes
// it again before its next command.
package sessions

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// A Store keeps the records.
type Store interface {
	Sessions(ctx context.Context) ([][]byte, error)
	SaveSession(ctx context.Context, sandboxID, name string, body []byte) error
	DeleteSession(ctx context.Context, sandboxID, name string) error
}

// A record is one session. Its JSON is stored, so its fields keep their names.
type record struct {
	SandboxID string               `json:"sandbox_id"`
	Request   proto.SessionRequest `json:"request"`
	CreatedAt time.Time            `json:"created_at"`
	// Boot names the run of the agent that has the session's shell. In any other run the session is dormant.
	Boot string `json:"boot"`
	// Notice waits for a result to carry it to a caller.
	Notice string `json:"notice,omitempty"`
	// MadeFor is the id of the command for which the session was last made, if it was made for one.
	MadeFor string `json:"made_for,omitempty"`
	// Restored is true if the supervisor made it again for that command, after a restart.
	Restored bool `json:"restored,omitempty"`
}

func (r *record) hasSettings() bool {
	req := &r.Request
	return req.Cwd != "" || req.User != "" || len(req.Env) > 0 || req.EmptyEnv || req.NoTerminal != nil || req.Bashrc || len(req.StartupFiles) > 0
}

type key struct{ sandboxID, name string }

// A Registry knows the sessions of all sandboxes.
type Registry struct {
	store Store
	log   *slog.Logger

	mu sync.Mutex
	// records is keyed by sandbox id, and then by name.
	records map[string]map[string]record
	locks   wait.Locks[key]
}

// Open reads the stored sessions.
func Open(ctx context.Context, store Store, log *slog.Logger) (*Registry, error) {
	bodies, err := store.Sessions(ctx)
	if err != nil {
		return nil, err
	}
	r := &Registry{store: store, log: log, records: map[string]map[string]record{}}
	for _, body := range bodies {
		var session record
		if err := json.Unmarshal(body, &session); err != nil {
			log.Warn("cannot read a stored session, so its settings are lost", "error", err)
			continue
		}
		r.put(session)
	}
	return r, nil
}

// Forget drops the sessions of a deleted sandbox. The store drops its own copies with the deletion.
func (r *Registry) Forget(sandboxID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.records, sandboxID)
}

// lock lets one call at a time change a session. It is held across calls to the agent, so that
// no command reaches the agent, and makes a plain session there, while the session is being made again.
func (r *Registry) lock(ctx context.Context, sandboxID, name string) (unlock func(), err error) {
	if unlock, err = r.locks.Lock(ctx, key{sandboxID, name}); err != nil {
		return nil, fmt.Errorf("cannot wait for session %.140q to start: %w", name, err)
	}
	return unlock, nil
}

func (r *Registry) get(sandboxID, name string) (session record, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	session, known = r.records[sandboxID][name]
	return session, known
}

func (r *Registry) all(sandboxID string) []record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.records[sandboxID]))
}

func (r *Registry) put(session record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.records[session.SandboxID] == nil {
		r.records[session.SandboxID] = map[string]record{}
	}
	r.records[session.SandboxID][session.Request.Name] = session
}

// save fails no call, so that sessions work on a full disk. The record then lasts until the supervisor ends.
func (r *Registry) save(ctx context.Context, session record) (stored bool) {
	r.put(session)
	body, _ := json.Marshal(session) // plain data always encodes
	err := r.store.SaveSession(ctx, session.SandboxID, session.Request.Name, body)
	if err != nil {
		r.log.Warn(err.Error(), "sandbox_id", session.SandboxID, "session", session.Request.Name)
	}
	return err == nil
}

func (r *Registry) remove(ctx context.Context, sandboxID, name string) {
	r.mu.Lock()
	delete(r.records[sandboxID], name)
	r.mu.Unlock()
	if err := r.store.DeleteSession(ctx, sandboxID, name); err != nil {
		r.log.Warn(err.Error(), "sandbox_id", sandboxID, "session", name)
	}
}
