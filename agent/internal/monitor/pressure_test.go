package monitor

import (
	"fmt"
	"slices"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestPressureClearsWithHysteresis(t *testing.T) {
	var raised []proto.Pressure
	for _, step := range []struct {
		used int64
		want proto.EventType
	}{{89, ""}, {90, proto.EventPressureRaised}, {99, ""}, {85, ""}, {91, ""}, {80, ""}, {79, proto.EventPressureCleared}, {85, ""}, {95, proto.EventPressureRaised}} {
		var changes []change
		raised, changes = assess(raised, levels(&proto.Resources{PIDs: &proto.PIDUse{Count: step.used, Limit: 100}}), DefaultThreshold)
		var got proto.EventType
		if len(changes) > 0 {
			got = changes[0].event
		}
		if got != step.want || len(changes) > 1 {
			t.Errorf("at %d%%: got %+v, want %q", step.used, changes, step.want)
		}
	}
	if raised, changes := assess(raised, nil, DefaultThreshold); raised != nil || len(changes) != 1 {
		t.Errorf("when the limit went: %+v, %+v", raised, changes)
	}
}

func TestLevelsNameEachDiskOnceByItsFullerSide(t *testing.T) {
	root := proto.DiskUse{Path: "/", Used: 1 << 30, Limit: 10 << 30, Inodes: 95, InodeLimit: 100}
	workspace := root
	workspace.Path = "/workspace"
	var got []string
	for _, p := range levels(&proto.Resources{Memory: &proto.MemoryUse{Used: 1}, Disks: []proto.DiskUse{root, workspace, {Path: "/t", Tmpfs: true, Used: 512, Limit: 1024}}}) {
		got = append(got, p.Message)
	}
	if want := []string{"/ is at 95% of its limit of 100 inodes", "/t is at 50% of its limit of 1 KiB"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyATmpfsThatCommandsCanFillIsWatched(t *testing.T) {
	dir := t.TempDir()
	got := diskPaths([]string{"/", ""}, []*procfs.MountInfo{
		{MountPoint: dir, FSType: "tmpfs"}, {MountPoint: "/dev", FSType: "tmpfs"}, {MountPoint: "/proc/self", FSType: "tmpfs"},
		{MountPoint: "/etc", FSType: "tmpfs", Options: map[string]string{"ro": ""}}, {MountPoint: "/usr", FSType: "ext4"},
	})
	if !slices.Equal(got, []string{"/", dir}) {
		t.Errorf("got %q", got)
	}
}

func TestManySmallWorkersOutrankALargerBystander(t *testing.T) {
	entries := []process.Entry{{PID: 2, Mark: 1, Usage: process.Usage{Memory: 50}}, {PID: 3, Mark: 3}}
	for pid := 10; pid < 30; pid++ {
		entries = append(entries, process.Entry{PID: pid, Mark: 2, Usage: process.Usage{Memory: 6}})
	}
	ranked, totals := rank(entries, proto.LimitMemory)
	if ranked[0].Mark != 2 || ranked[len(ranked)-1].PID != 2 || fmt.Sprint(totals) != "map[1:50 2:120]" {
		t.Errorf("first is %+v, of totals %v", ranked[0], totals)
	}
}

func TestReserve(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		held, used, stuck, capacity int64
		oomKill                     bool
		want                        int64
	}{
		"no tmpfs could fill memory":    {used: 10, capacity: 64, want: 0},
		"one could":                     {used: 10, capacity: 512, want: 8},
		"one has":                       {held: 8, used: 255, stuck: 240, capacity: 512, oomKill: true, want: 4},
		"and is still full":             {held: 4, used: 251, stuck: 240, capacity: 512, want: 4},
		"a hog was killed, not a tmpfs": {held: 8, used: 255, capacity: 512, oomKill: true, want: 8},
	} {
		disks := []proto.DiskUse{{Tmpfs: true, Used: c.stuck * mib, Limit: c.capacity * mib}}
		if got := wantedReserve(c.held*mib, &proto.MemoryUse{Used: c.used * mib, Limit: 256 * mib}, disks, c.oomKill); got != c.want*mib {
			t.Errorf("%s: got %d MiB", name, got/mib)
		}
	}
}
