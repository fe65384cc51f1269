package store

import "context"

// Pools returns the body of each pool.
func (s *Store) Pools(ctx context.Context) ([][]byte, error) {
	return s.bodies(ctx, `SELECT body FROM pools`)
}

// SavePool writes a new pool. The store does not read body.
func (s *Store) SavePool(ctx context.Context, id string, body []byte) error {
	return s.changeLifecycle(ctx, "record the pool", `INSERT INTO pools (id, body) VALUES (?, ?)`, id, string(body))
}

// DeletePool removes a pool, if it is there.
func (s *Store) DeletePool(ctx context.Context, id string) error {
	return s.changeLifecycle(ctx, "forget the pool", `DELETE FROM pools WHERE id = ?`, id)
}
