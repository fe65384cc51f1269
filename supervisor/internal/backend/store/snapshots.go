package store

import "context"

// Snapshots returns the body of each snapshot.
func (s *Store) Snapshots(ctx context.Context) ([][]byte, error) {
	return s.bodies(ctx, `SELECT body FROM snapshots`)
}

// SaveSnapshot writes a snapshot. The store does not read body.
func (s *Store) SaveSnapshot(ctx context.Context, id string, body []byte) error {
	return s.changeLifecycle(ctx, "record the snapshot", `INSERT OR REPLACE INTO snapshots (id, body) VALUES (?, ?)`, id, string(body))
}

// DeleteSnapshot removes a snapshot, if it is there.
func (s *Store) DeleteSnapshot(ctx context.Context, id string) error {
	return s.changeLifecycle(ctx, "forget the snapshot", `DELETE FROM snapshots WHERE id = ?`, id)
}

// changeLifecycle runs a statement that may be needed to free a full disk.
func (s *Store) changeLifecycle(ctx context.Context, doing, statement string, args ...any) error {
	return lifecycleSchema.failure(doing, s.usingReserve(func() error {
		_, err := s.lifecycle.ExecContext(context.WithoutCancel(ctx), statement, args...)
		return err
	}))
}
