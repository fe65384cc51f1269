package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/inbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/workspace"
)

// stored is the body of a sandbox's row.
type stored struct {
	plan.Record
	// Shown is the status of the latest event, so that a restart of the supervisor does not repeat that event.
	Shown     plan.Status `json:"shown,omitzero"`
	ChangedAt time.Time   `json:"changed_at,omitzero"`
	// Adopted is true until the event about the adoption has been emitted.
	Adopted bool `json:"adopted,omitempty"`
	// Container and Entrypoint are from the latest observation that found a container.
	Container  string   `json:"container,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`

	// body is the JSON that the record was loaded from, if it was.
	body []byte
}

func (s *stored) clone() stored {
	clone := *s
	clone.Record = s.Clone()
	return clone
}

func (s *stored) row() *store.SandboxRow {
	body, _ := json.Marshal(s) // Plain data always encodes.
	return &store.SandboxRow{ID: s.ID, Name: s.Spec.Name, DeletedAt: s.DeletedAt, Body: body}
}

// A saver writes one sandbox's record, together with the changes to its operations.
type saver struct {
	inbox *inbox.Inbox
	spool workspace.Spool
	saved []byte
	// mayHaveCopy is true if a copy of the workspace may be on the host, and is to be removed once
	// no record needs it. An adopted sandbox's copy is left alone, because it may be the only one.
	mayHaveCopy bool
}

// save writes nothing if nothing has changed.
func (s *saver) save(ctx context.Context, record *stored) error {
	s.mayHaveCopy = s.mayHaveCopy || record.HasCopies()
	row := record.row()
	body := row.Body
	if bytes.Equal(body, s.saved) {
		row = nil
	}
	if err := s.inbox.Save(ctx, row); err != nil {
		return err
	}
	s.saved = body
	if s.mayHaveCopy && !record.HasCopies() {
		s.mayHaveCopy = s.spool.Drop(record.ID) != nil
	}
	return nil
}

func (m *Manager) decode(body []byte) (*handle, error) {
	record := stored{body: body}
	if err := json.Unmarshal(body, &record); err != nil {
		return nil, proto.CodeStoreUnavailable.Errorf("cannot read a sandbox's record: %w", err)
	}
	return m.newHandle(record), nil
}

// load reads the sandboxes and the operations that the last supervisor had not finished.
func (m *Manager) load(ctx context.Context) error {
	bodies, err := m.db.Sandboxes(ctx)
	if err != nil {
		return err
	}
	for _, body := range bodies {
		h, err := m.decode(body)
		if err != nil {
			return err
		}
		m.sandboxes.reserve(h)
		m.launch(h)
	}
	if bodies, err = m.db.OpenOperations(ctx); err != nil {
		return err
	}
	for _, body := range bodies {
		var op inbox.Operation
		if err := json.Unmarshal(body, &op); err != nil {
			return proto.CodeStoreUnavailable.Errorf("cannot read an operation's record: %w", err)
		}
		h, err := m.find(op.SandboxID)
		if err != nil {
			return fmt.Errorf("cannot resume the operation %s: %w", op.ID, err)
		}
		h.inbox.Resume(op)
		if h.view.Get().record.IsDeleted() {
			m.launch(h) // Its loop only ends the operation.
		} else {
			m.groups.add(h) // A queued reset needs its snapshot.
		}
	}
	return nil
}

func (m *Manager) deleted(ctx context.Context, before time.Time, limit int) ([]*handle, error) {
	bodies, err := m.db.DeletedSandboxes(ctx, before, limit)
	handles := make([]*handle, len(bodies))
	for i, body := range bodies {
		if handles[i], err = m.decode(body); err != nil {
			return nil, err
		}
	}
	return handles, err
}

// applyRetention forgets deleted sandboxes and ended operations when their retention ends.
func (m *Manager) applyRetention(ctx context.Context, observer Observer) {
	for {
		if err := m.db.Reserve(); err != nil {
			m.log.Debug("cannot hold disk space in reserve", "error", err)
		}
		if err := m.forget(ctx, observer, time.Now().Add(-m.config.Retention)); err != nil && ctx.Err() == nil {
			m.log.Error("cannot forget old records", "error", err)
		}
		if !wait.Sleep(ctx, min(max(m.config.Retention/4, 100*time.Millisecond), time.Minute)) {
			return
		}
	}
}

func (m *Manager) forget(ctx context.Context, observer Observer, before time.Time) error {
	const batch = 500
	for {
		handles, err := m.deleted(ctx, before, batch)
		if err != nil {
			return err
		}
		for _, h := range handles {
			observer.Forget(h.Identity) // This comes first, so that a crash in between leaves no logs without a record.
			if err := m.db.ForgetSandbox(ctx, h.ID); err != nil {
				return err
			}
		}
		if len(handles) < batch {
			return m.db.ForgetOperations(ctx, before)
		}
	}
}
