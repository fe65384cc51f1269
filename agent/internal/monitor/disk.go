package monitor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxDisks bounds what each command's end costs.
const maxDisks = 32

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
	return paths[:min(len(paths), maxDisks)]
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

// sameDisk compares figures, since an overlay hides which disk it is on. Two quotas on
// one disk may have the same size, and are told apart by their use.
func sameDisk(a, b proto.DiskUse) bool {
	sameUse := max(a.Used-b.Used, b.Used-a.Used) <= a.Limit/100
	return !a.Tmpfs && !b.Tmpfs && a.Limit>>20 == b.Limit>>20 && a.InodeLimit == b.InodeLimit && sameUse
}

// distinct keeps one path of each real disk.
func distinct(disks []proto.DiskUse) (kept []proto.DiskUse) {
	for _, d := range disks {
		if !slices.ContainsFunc(kept, func(other proto.DiskUse) bool { return sameDisk(d, other) }) {
			kept = append(kept, d)
		}
	}
	return kept
}

// engineFile is one that every engine mounts from its own disk, outside any quota.
const engineFile = "/etc/hosts"

func (m *Monitor) diskHit(d proto.DiskUse) Hit {
	return diskHit(d, readDisks([]string{engineFile}), m.written())
}

// diskHit blames the host if the full disk is the engine's own, and the sandbox has written under a tenth of it.
func diskHit(d proto.DiskUse, engine []proto.DiskUse, written int64) Hit {
	hit := Hit{Hit: proto.Hit{Resource: proto.LimitDisk, Path: d.Path}}
	hit.Message = fmt.Sprintf("%s ran out of disk space, at %s", d.Path, human.Size(d.Limit))
	if isFull(d) && !outOfBytes(d) {
		hit.Message = fmt.Sprintf("%s ran out of inodes, at %d", d.Path, d.InodeLimit)
	}
	if hit.Host = len(engine) > 0 && sameDisk(d, engine[0]) && written < d.Limit/10; hit.Host {
		hit.Message += "; that is the host's disk, and the sandbox has written only " + human.Size(written)
	}
	return hit
}

// brieflyFull finds a disk that a command filled and emptied between two samples, as a program does
// that cleans up after a failed write. The command's counters must match the space that was free.
func brieflyFull(disks []proto.DiskUse, usage process.Usage, end *End, modified func(path string) bool) (full proto.DiskUse, found bool) {
	for _, d := range disks {
		free := d.Limit - d.Used
		// A writer stops at the failure, so it has written about what was free, and not much more.
		matches := func(written int64) bool {
			return written > 0 && written >= free-free/100-64<<10 && written <= free+free/100+1<<20
		}
		var filled bool
		switch {
		case d.Limit == 0:
		case !d.Tmpfs:
			filled = end.failed() && matches(usage.Stored)
		case end.diedOf(unix.SIGBUS):
			// A full tmpfs answers a write to a mapped file with SIGBUS, and an unlinked file goes with its process.
			// The pages that it got are counted as faults, and as resident memory where its peak is known.
			filled = usage.Faulted >= free-free/10 && (end.Usage.Memory == 0 || end.Usage.Memory >= free-free/10)
		default:
			filled = matches(usage.Sent-usage.Stored-end.Printed) && modified(d.Path)
		}
		// Of several that it could have filled, it stopped at the one with most space.
		if filled && (!found || free > full.Limit-full.Used) {
			full, found = d, true
		}
	}
	return full, found
}

// modifiedSince reports whether an entry has been added to a directory or removed.
func modifiedSince(dir string, since time.Time) bool {
	const clockTick = 10 * time.Millisecond // file times come from a coarse clock
	info, err := os.Stat(dir)
	return err == nil && info.ModTime().After(since.Add(-clockTick))
}

func fullestTmpfs(disks []proto.DiskUse) (path string) {
	var most int64
	for _, d := range disks {
		if d.Tmpfs && d.Used > most {
			path, most = d.Path, d.Used
		}
	}
	return path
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
