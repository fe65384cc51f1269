package store

import (
	"context"
	"database/sql"
	"slices"
	"time"
)

// DeletedSandboxesAfter returns the deleted sandboxes that follow one, in order of deletion and then of id.
func (s *Store) DeletedSandboxesAfter(ctx context.Context, after SandboxRow, limit int) ([]SandboxRow, error) {
	page, err := newestRows(ctx, s.lifecycle, func(rows *sql.Rows) (row SandboxRow, err error) {
		var deleted int64
		err = rows.Scan(&row.ID, &row.Name, &deleted, &row.Body)
		row.DeletedAt = time.Unix(0, deleted)
		return row, err
	}, `SELECT id, name, deleted_at, body FROM sandboxes WHERE deleted_at >= ?1 AND (deleted_at > ?1 OR id > ?2) ORDER BY deleted_at, id LIMIT ?3`,
		nanosOr(after.DeletedAt, 0), after.ID, limit)
	slices.Reverse(page) // newestRows has reversed them.
	return page, lifecycleSchema.failure("read the lifecycle records", err)
}
