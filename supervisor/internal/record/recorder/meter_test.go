package recorder

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const mib = 1 << 20

func writeFiles(t *testing.T, files map[string]string) (root string) {
	t.Helper()
	root = t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content+"\n"), 0o600))
	}
	return root
}

func TestBothVersionsOfCgroupsGiveTheSameFigures(t *testing.T) {
	v1 := writeFiles(t, map[string]string{
		"memory/box/memory.stat":               "total_inactive_file 100\ntotal_active_file 200",
		"memory/box/memory.oom_control":        "oom_kill_disable 0\nunder_oom 0\noom_kill 2",
		"memory/box/memory.usage_in_bytes":     "1000",
		"memory/box/memory.max_usage_in_bytes": "2000",
		"memory/box/memory.failcnt":            "0",
		"memory/box/memory.limit_in_bytes":     "9223372036854771712",
		"pids/box/pids.current":                "9",
		"pids/box/pids.max":                    "64",
		"cpuacct/box/cpuacct.stat":             "user 100\nsystem 50",
		"cpuacct/box/cpuacct.usage":            "1500000000",
		"cpuacct/box/cpuacct.usage_percpu":     "1500000000",
	})
	v2 := writeFiles(t, map[string]string{
		"box/memory.stat":    "anon 700\ninactive_file 100\nactive_file 200",
		"box/memory.events":  "low 0\nhigh 0\nmax 5\noom 2\noom_kill 2",
		"box/memory.current": "1000",
		"box/memory.max":     "max",
		"box/pids.current":   "9",
		"box/pids.max":       "64",
		"box/cpu.stat":       "usage_usec 1500000",
	})
	want := figures{memory: 700, pids: 9, pidLimit: 64, oomKills: 2, cpu: 1500 * time.Millisecond}
	for root, open := range map[string]func(root, path string) (cgroupReader, error){v1: openV1, v2: openV2} {
		read, err := open(root, "/box")
		must(t, err)
		if got, err := read(); got != want || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		must(t, os.RemoveAll(root))
		if got, err := read(); err == nil {
			t.Errorf("a cgroup that is gone gives %+v", got)
		}
	}
}

func TestIdleSandboxIsSeldomReadAndSeldomStored(t *testing.T) {
	now, reads := time.Now(), 0
	use := figures{memory: 8 * mib, memoryLimit: 256 * mib, pids: 9, cpu: time.Second}
	r := &Recorder{config: DefaultConfig()}
	box := &tracked{agent: testAgent()}
	box.meter.cgroup = func() (figures, error) { reads++; return use, nil }
	pass := func(seconds int) []proto.Sample {
		for range seconds {
			now = now.Add(time.Second)
			r.sampleIfDue(box, now)
		}
		stored := r.samples.waiting[box.agent.ID]
		r.samples.waiting = nil
		return stored
	}
	if stored := pass(600); reads != 10 || len(stored) != 10 {
		t.Errorf("in ten idle minutes: %d reads and %d samples stored", reads, len(stored))
	}

	box.meter.probed(now, &proto.Resources{}, proto.DiskUse{Used: 900 * mib, Limit: 1000 * mib})
	if stored := pass(60); reads != 11 || stored[len(stored)-1].Disk != 900*mib {
		t.Errorf("after another sandbox wrote to their disk: %d reads, and the samples %+v", reads, stored)
	}

	box.meter.sampleClosely()
	pass(1)
	pass(2)
	use.memory, use.cpu = 200*mib, 1500*time.Millisecond
	stored := pass(1)
	if len(stored) != 2 || stored[0].Memory != 8*mib || stored[1].Memory != 200*mib || stored[1].CPUPercent != 50 || stored[1].Time.Sub(stored[0].Time) != time.Second {
		t.Errorf("want the second before the rise and the rise, got %+v", stored)
	}
}

func TestProbesStandInForACgroupThatCannotBeRead(t *testing.T) {
	m := &meter{cgroup: func() (figures, error) { return figures{}, os.ErrPermission }}
	now := time.Now()
	m.read(now, 0)
	got := m.probed(now, &proto.Resources{Memory: &proto.MemoryUse{Used: 5, Limit: 10}, PIDs: &proto.PIDUse{Count: 3, RefusedForks: 1}}, proto.DiskUse{Used: 7})
	if want := (proto.Sample{Time: now, Memory: 5, MemoryLimit: 10, PIDs: 3, RefusedForks: 1, Disk: 7}); len(got) != 1 || got[0] != want {
		t.Errorf("got %+v", got)
	}
}

func TestDiskOf(t *testing.T) {
	disks := []proto.DiskUse{{Path: "/", Used: 50, Limit: 1000}, {Path: "/dev/shm", Tmpfs: true, Limit: 64}, {Path: "/data", Tmpfs: true, Used: 1, Limit: 100}}
	var box proto.Sandbox
	if got := diskOf(&box, disks, 0); got.Path != "/" {
		t.Errorf("with only unused extras: %+v", got)
	}
	box.Spec.Tmpfs = []proto.Tmpfs{{Path: "/data"}}
	if got := diskOf(&box, disks, 0); got.Path != "/data" {
		t.Errorf("with a tmpfs: %+v", got)
	}
	box.Resources.DiskEnforcement, box.Resources.Disk = proto.DiskSoft, 500
	if got := diskOf(&box, disks, 450); got.Used != 450 || got.Limit != 500 {
		t.Errorf("near a soft limit: %+v", got)
	}
}
