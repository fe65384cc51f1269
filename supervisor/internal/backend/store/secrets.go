package store

import (
	"context"
	"database/sql"
)

// A Secret is an environment value that was given to a sandbox.
type Secret struct{ SandboxID, Value string }

// AddSecrets stores the secrets that are not stored yet, in one commit.
func (s *Store) AddSecrets(ctx context.Context, secrets []Secret) error {
	return unavailable("record a secret", transact(ctx, s.recordWriter, func(tx *sql.Tx) error {
		for _, secret := range secrets {
			if _, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO secrets VALUES (?, ?)", secret.SandboxID, secret.Value); err != nil {
				return err
			}
		}
		return nil
	}))
}

// Secrets returns the values of a sandbox's secrets.
func (s *Store) Secrets(ctx context.Context, sandboxID string) ([]string, error) {
	values, err := s.recordStrings(ctx, "SELECT value FROM secrets WHERE sandbox_id = ?", sandboxID)
	return values, unavailable("read what must be masked", err)
}

// CommandIDs returns the ids of the commands that a sandbox's calls may have started, oldest first.
func (s *Store) CommandIDs(ctx context.Context, sandboxID string) ([]string, error) {
	ids, err := s.recordStrings(ctx, "SELECT command_id FROM calls INDEXED BY calls_by_command WHERE id >> 40 = "+historyNumber+" AND command_id IS NOT NULL ORDER BY id", sandboxID)
	return ids, unavailable("read the history", err)
}

func (s *Store) recordStrings(ctx context.Context, query string, arguments ...any) (values []string, err error) {
	rows, err := s.recordReader.QueryContext(ctx, query, arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
