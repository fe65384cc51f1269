package monitor

import (
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// mostDisks bounds what each command's end costs.
const mostDisks = 32

// diskPaths lists the given paths, and each tmpfs that commands can fill.
func diskPaths(given []string, mounts []*procfs.MountInfo) []string {
	paths := slices.DeleteFunc(slices.Clone(given), func(path string) bool { return path == "" })
	for _, mount := range mounts {
		path := unescapeMount.Replace(mount.MountPoint)
		_, readOnly := mount.Options["ro"]
		system := path == "/dev" || strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/")
		if mount.FSType != "tmpfs" || readOnly || system || slices.Contains(paths, path) {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			paths = append(paths, path)
		}
	}
	return paths[:min(len(paths), mostDisks)]
}

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// readDisks leaves out a path that does not exist.
func readDisks(paths []string) []proto.DiskUse {
	disks := make([]proto.DiskUse, 0, len(paths))
	for _, path := range paths {
		var stat unix.Statfs_t
		if unix.Statfs(path, &stat) == nil {
			disks = append(disks, diskOf(path, &stat))
		}
	}
	return disks
}

// diskOf counts as df does: blocks that are set aside for root are neither used nor free.
func diskOf(path string, stat *unix.Statfs_t) proto.DiskUse {
	used := int64(stat.Blocks-stat.Bfree) * stat.Frsize
	return proto.DiskUse{
		Path: path, Tmpfs: stat.Type == unix.TMPFS_MAGIC,
		Used: used, Limit: used + int64(stat.Bavail)*stat.Frsize,
		Inodes: int64(stat.Files - stat.Ffree), InodeLimit: int64(stat.Files),
	}
}

// outOfBytes allows for a real disk refusing writes a little before its last block.
func outOfBytes(d proto.DiskUse) bool {
	slack := min(1<<20, d.Limit/200)
	if d.Tmpfs {
		slack = 0
	}
	return d.Limit > 0 && d.Limit-d.Used <= slack
}

func isFull(d proto.DiskUse) bool {
	return outOfBytes(d) || d.InodeLimit > 0 && d.Inodes >= d.InodeLimit
}

// distinct keeps one path of each real disk. An overlay hides which disk it is on, but not that disk's
// figures. Two quotas on one disk may have the same size, and are told apart by their use.
func distinct(disks []proto.DiskUse) (kept []proto.DiskUse) {
	for _, d := range disks {
		same := func(other proto.DiskUse) bool {
			sameUse := max(d.Used-other.Used, other.Used-d.Used) <= d.Limit/100
			return !d.Tmpfs && !other.Tmpfs && d.Limit>>20 == other.Limit>>20 && d.InodeLimit == other.InodeLimit && sameUse
		}
		if !slices.ContainsFunc(kept, same) {
			kept = append(kept, d)
		}
	}
	return kept
}

// tmpfsTotals sums what every tmpfs holds and could hold.
func tmpfsTotals(disks []proto.DiskUse) (used, limit int64) {
	for _, d := range disks {
		if d.Tmpfs {
			used, limit = used+d.Used, limit+d.Limit
		}
	}
	return used, limit
}
