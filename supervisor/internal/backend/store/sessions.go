package store

import "context"

// Sessions returns the body of each session of the sandboxes that are not deleted.
func (s *Store) Sessions(ctx context.Context) ([][]byte, error) {
	return s.bodies(ctx, `SELECT body FROM sessions`)
}

// SaveSession writes a session, unless its sandbox has been deleted. The store does not read body.
func (s *Store) SaveSession(ctx context.Context, sandboxID, name string, body []byte) error {
	_, err := s.lifecycle.ExecContext(context.WithoutCancel(ctx), `INSERT OR REPLACE INTO sessions (sandbox_id, name, body)
		SELECT id, ?, ? FROM sandboxes WHERE id = ? AND deleted_at IS NULL`, name, string(body), sandboxID)
	return lifecycleSchema.failure("save a session's settings", err)
}

// DeleteSession removes a session, if it is there.
func (s *Store) DeleteSession(ctx context.Context, sandboxID, name string) error {
	_, err := s.lifecycle.ExecContext(context.WithoutCancel(ctx), `DELETE FROM sessions WHERE sandbox_id = ? AND name = ?`, sandboxID, name)
	return lifecycleSchema.failure("remove a session's settings", err)
}
