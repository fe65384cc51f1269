package dialect

import (
	"context"
	"math"
	"runtime"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Statistics answers /get_statistics. All but Network are percentages of the sandbox's limits.
type Statistics struct {
	CPU      float64 `json:"cpu"`
	Memory   float64 `json:"mem"`
	Disk     float64 `json:"disk"`
	LogDisk  float64 `json:"disk_log_percent"`
	DinDDisk float64 `json:"disk_dind_percent"`
	Network  int64   `json:"net"`
}

// Statistics serves /get_statistics. The log disk is the one that holds logDir.
func (c Call) Statistics(ctx context.Context, logDir string) (*Statistics, error) {
	use, err := c.Backend.Resources(ctx)
	if err != nil {
		return nil, err
	}
	stats := &Statistics{Disk: diskPercent(use.Disks, "/"), LogDisk: diskPercent(use.Disks, logDir), Network: use.Network}
	if use.Memory != nil {
		stats.Memory = percent(float64(use.Memory.Used), float64(use.Memory.Limit))
	}
	if use.CPU != nil {
		cores := use.CPU.Limit
		if cores == 0 {
			cores = float64(runtime.NumCPU())
		}
		stats.CPU = percent(use.CPU.Percent, 100*cores)
	}
	return stats, nil
}

func diskPercent(disks []proto.DiskUse, path string) float64 {
	for _, disk := range disks {
		if disk.Path == path {
			return percent(float64(disk.Used), float64(disk.Limit))
		}
	}
	return 0
}

func percent(used, limit float64) float64 {
	if limit <= 0 {
		return 0
	}
	return math.Round(1000*used/limit) / 10
}
