package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// MaxNetworkEntries bounds one sandbox's network log. Destinations past it are added up under [proto.OtherDestinations].
const MaxNetworkEntries = 1000

// AddNetworkEntries adds to the network logs of sandboxes, given by id, in one transaction.
func (s *Store) AddNetworkEntries(ctx context.Context, entries map[string][]proto.NetworkEntry) error {
	return unavailable("record connections", transact(ctx, s.recordWriter, func(tx *sql.Tx) error {
		for id, added := range entries {
			var stored int
			if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM network_log WHERE sandbox_id = ?`, id).Scan(&stored); err != nil {
				return err
			}
			for _, e := range added {
				var known bool
				err := tx.QueryRowContext(ctx, `SELECT count(*) FROM network_log WHERE sandbox_id = ? AND destination = ? AND verdict = ?`,
					id, e.Destination, e.Verdict).Scan(&known)
				if err != nil {
					return err
				}
				if !known {
					if stored++; stored > MaxNetworkEntries {
						e.Destination, e.Reason, e.Rule = proto.OtherDestinations, "", ""
					}
				}
				if err := addNetworkEntry(ctx, tx, id, e); err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

func addNetworkEntry(ctx context.Context, tx *sql.Tx, sandboxID string, e proto.NetworkEntry) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO network_log VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET
			reason = excluded.reason, rule = excluded.rule, count = count + excluded.count, sent = sent + excluded.sent,
			received = received + excluded.received, duration_ms = duration_ms + excluded.duration_ms, last = excluded.last`,
		sandboxID, e.Destination, e.Verdict, e.Reason, e.Rule, e.Count, e.Sent, e.Received, e.Duration, e.First.UnixNano(), e.Last.UnixNano())
	return err
}

// NetworkLog returns a sandbox's entries, the earliest first.
func (s *Store) NetworkLog(ctx context.Context, sandboxID string) ([]proto.NetworkEntry, error) {
	entries, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (e proto.NetworkEntry, err error) {
		var first, last int64
		err = rows.Scan(&e.Destination, &e.Verdict, &e.Reason, &e.Rule, &e.Count, &e.Sent, &e.Received, &e.Duration, &first, &last)
		e.First, e.Last = time.Unix(0, first).UTC(), time.Unix(0, last).UTC()
		return e, err
	}, `
		SELECT destination, verdict, reason, rule, count, sent, received, duration_ms, first, last
		FROM network_log WHERE sandbox_id = ? ORDER BY first DESC`, sandboxID)
	return entries, unavailable("read the network log", err)
}

// ForgetNetworkLog drops a sandbox's entries.
func (s *Store) ForgetNetworkLog(ctx context.Context, sandboxID string) error {
	_, err := s.recordWriter.ExecContext(ctx, `DELETE FROM network_log WHERE sandbox_id = ?`, sandboxID)
	return unavailable("drop a network log", err)
}
