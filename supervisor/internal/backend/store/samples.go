package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// AddSamples stores samples, given by sandbox id, in one transaction.
func (s *Store) AddSamples(ctx context.Context, samples map[string][]proto.Sample) error {
	return unavailable("record samples", transact(ctx, s.recordWriter, func(tx *sql.Tx) error {
		insert, err := tx.PrepareContext(ctx, `INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
		if err != nil {
			return err
		}
		defer insert.Close()
		for id, taken := range samples {
			for _, m := range taken {
				_, err := insert.ExecContext(ctx, id, m.Time.UnixNano(), m.Memory, m.MemoryLimit, m.PIDs, m.PIDLimit,
					m.Disk, m.DiskLimit, m.CPUPercent, m.OOMKills, m.RefusedForks)
				if err != nil {
					return err
				}
			}
		}
		return nil
	}))
}

// Samples returns a sandbox's samples in q's period, oldest first.
func (s *Store) Samples(ctx context.Context, sandboxID string, q proto.TimelineQuery) ([]proto.Sample, error) {
	since, until := periodOf(q)
	samples, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (m proto.Sample, err error) {
		var taken int64
		err = rows.Scan(&taken, &m.Memory, &m.MemoryLimit, &m.PIDs, &m.PIDLimit, &m.Disk, &m.DiskLimit, &m.CPUPercent, &m.OOMKills, &m.RefusedForks)
		m.Time = time.Unix(0, taken).UTC()
		return m, err
	}, `
		SELECT time, memory, memory_limit, pids, pid_limit, disk, disk_limit, cpu_percent, oom_kills, refused_forks
		FROM samples WHERE sandbox_id = ? AND time BETWEEN ? AND ?
		ORDER BY time DESC LIMIT coalesce(nullif(?, 0), -1)`, sandboxID, since, until, q.Last)
	return samples, unavailable("read samples", err)
}

// ThinSamples keeps a sandbox's newest samples whole, and drops every other one of the
// rest. Done again and again, it leaves the whole life on record, coarser the older it is.
func (s *Store) ThinSamples(ctx context.Context, sandboxID string, whole int) error {
	_, err := s.recordWriter.ExecContext(ctx, `
		DELETE FROM samples WHERE sandbox_id = ?1 AND time IN (
			SELECT time FROM (
				SELECT time, row_number() OVER (ORDER BY time) AS place, count(*) OVER () AS total
				FROM samples WHERE sandbox_id = ?1)
			WHERE place <= total - ?2 AND place % 2 = 0)`, sandboxID, whole)
	return unavailable("thin out samples", err)
}
