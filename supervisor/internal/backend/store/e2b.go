package store

import (
	"context"
	"encoding/json"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An E2BKind is a kind of record behind E2B's API.
type E2BKind string

// The record of a sandbox has that sandbox's id, and goes when it is deleted.
const (
	E2BSandbox  E2BKind = "sandbox"
	E2BTemplate E2BKind = "template"
	E2BBuild    E2BKind = "build"
)

// E2BRecords returns all records of a kind.
func E2BRecords[T any](ctx context.Context, s *Store, kind E2BKind) ([]T, error) {
	bodies, err := s.bodies(ctx, `SELECT body FROM e2b WHERE kind = ?`, kind)
	records := make([]T, len(bodies))
	for i, body := range bodies {
		if err := json.Unmarshal(body, &records[i]); err != nil {
			return nil, proto.CodeStoreUnavailable.Errorf("cannot read the record of an E2B %s: %w", kind, err)
		}
	}
	return records, err
}

// SaveE2B adds or replaces a record, which must be plain data.
func (s *Store) SaveE2B(ctx context.Context, kind E2BKind, id string, record any) error {
	body, _ := json.Marshal(record) // Plain data always encodes.
	return s.changeLifecycle(ctx, "record the "+string(kind), `INSERT OR REPLACE INTO e2b (kind, id, body) VALUES (?, ?, ?)`, kind, id, string(body))
}

// DeleteE2B removes a record, if it is there.
func (s *Store) DeleteE2B(ctx context.Context, kind E2BKind, id string) error {
	return s.changeLifecycle(ctx, "forget the "+string(kind), `DELETE FROM e2b WHERE kind = ? AND id = ?`, kind, id)
}
