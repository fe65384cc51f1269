package store

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Peaks are the most that a sandbox has used in its life.
type Peaks struct {
	SandboxID string
	proto.PeakUse
	// DiskSize is that of the largest file system that was sampled.
	DiskSize int64
	// RanOut lists the resources whose limit it reached.
	RanOut []proto.Limit
}

// Peaks returns those of some sandboxes, by id. A sandbox that was never measured has none.
func (s *Store) Peaks(ctx context.Context, sandboxIDs []string) (map[string]Peaks, error) {
	ids, _ := json.Marshal(sandboxIDs) // strings always encode
	rows, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (p Peaks, err error) {
		var ranOut int
		err = rows.Scan(&p.SandboxID, &p.Memory, &p.PIDs, &p.Disk, &p.DiskSize, &p.CPUPercent, &ranOut)
		for bit, limit := range []proto.Limit{proto.LimitMemory, proto.LimitPIDs, proto.LimitDisk} {
			if ranOut&(1<<bit) != 0 {
				p.RanOut = append(p.RanOut, limit)
			}
		}
		return p, err
	}, `SELECT sandbox_id, memory, pids, disk, disk_size, cpu_percent, ran_out FROM peaks WHERE sandbox_id IN (SELECT value FROM json_each(?))`, string(ids))
	peaks := make(map[string]Peaks, len(rows))
	for _, p := range rows {
		peaks[p.SandboxID] = p
	}
	return peaks, unavailable("read peak use", err)
}
