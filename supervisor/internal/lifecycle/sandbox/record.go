package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// forgetBatch bounds the deleted sandboxes that are read at once to be forgotten.
const forgetBatch = 500

// stored is the body of a sandbox's row.
type stored struct {
	plan.Record
	// Shown is the state last announced, so that a restart of the supervisor is no event.
	Shown     plan.Standing `json:"shown,omitzero"`
	ChangedAt time.Time     `json:"changed_at,omitzero"`
	// Adopted is true until the adoption has been announced.
	Adopted bool `json:"adopted,omitempty"`
	// Container and Entrypoint are from the latest look that found a container.
	Container  string   `json:"container,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

func (m *Manager) decode(body []byte) (*box, error) {
	var record stored
	if err := json.Unmarshal(body, &record); err != nil {
		return nil, proto.CodeStoreUnavailable.Errorf("cannot read a sandbox's record: %w", err)
	}
	b := m.newBox(record)
	b.saved = body
	return b, nil
}

// load takes up the sandboxes and operations where the last supervisor left them.
func (m *Manager) load(ctx context.Context) error {
	bodies, err := m.db.Sandboxes(ctx)
	if err != nil {
		return err
	}
	for _, body := range bodies {
		b, err := m.decode(body)
		if err != nil {
			return err
		}
		m.enrol(b)
	}
	if bodies, err = m.db.OpenOperations(ctx); err != nil {
		return err
	}
	for _, body := range bodies {
		op := newOperation(job{})
		if err := json.Unmarshal(body, &op.job); err != nil {
			return proto.CodeStoreUnavailable.Errorf("cannot read an operation's record: %w", err)
		}
		b, err := m.find(op.SandboxID)
		if err != nil {
			return fmt.Errorf("cannot resume the operation %s: %w", op.ID, err)
		}
		op.resumedAt = time.Now()
		m.operations[op.ID], b.queue = op, append(b.queue, op)
		if b.record.Gone() {
			b.retire(ctx)
		}
	}
	return nil
}

// save writes the record, if it has changed, together with an operation, if one is given.
// Only the loop calls it, once the loop has been launched.
func (b *box) save(ctx context.Context, j *job) error {
	body, err := json.Marshal(&b.record)
	if err != nil {
		return err
	}
	var row *store.SandboxRow
	if !bytes.Equal(body, b.saved) {
		row = &store.SandboxRow{ID: b.ID, Name: b.Name, DeletedAt: b.record.DeletedAt, Body: body}
	} else if j == nil {
		return nil
	}
	if err := b.m.db.Save(ctx, row, j.row()); err != nil {
		return err
	}
	b.saved = body
	if b.spooled && !b.record.Carrying {
		// Only now does no record speak of the copy.
		b.spooled = b.m.spool.Drop(b.ID) != nil
	}
	return nil
}

func (m *Manager) deleted(before time.Time, limit int) ([]*box, error) {
	bodies, err := m.db.DeletedSandboxes(m.life, before, limit)
	boxes := make([]*box, len(bodies))
	for i, body := range bodies {
		if boxes[i], err = m.decode(body); err != nil {
			return nil, err
		}
	}
	return boxes, err
}

// expireRecords forgets deleted sandboxes and ended operations when their retention ends.
func (m *Manager) expireRecords() {
	for {
		if err := m.db.Reserve(); err != nil {
			m.log.Debug("cannot hold disk space in reserve", "error", err)
		}
		if err := m.forget(time.Now().Add(-m.config.Retention)); err != nil && m.life.Err() == nil {
			m.log.Error("cannot forget old records", "error", err)
		}
		if !sleep(m.life, min(max(m.config.Retention/4, 100*time.Millisecond), time.Minute)) {
			return
		}
	}
}

func (m *Manager) forget(before time.Time) error {
	for {
		boxes, err := m.deleted(before, forgetBatch)
		if err != nil {
			return err
		}
		for _, b := range boxes {
			m.observer.Forget(b.Identity) // first, so that a crash between the two leaves no orphan
			if err := m.db.ForgetSandbox(m.life, b.ID); err != nil {
				return err
			}
		}
		if len(boxes) < forgetBatch {
			return m.db.ForgetOperations(m.life, before)
		}
	}
}
