package monitor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func writeTree(t testing.TB, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func figuresOf(c *cgroup) proto.Resources {
	cpu, _ := c.cpu()
	return proto.Resources{Memory: c.memory(), PIDs: c.pids(), CPU: cpu, Stalls: c.stalls()}
}

func TestCgroupFigures(t *testing.T) {
	const stalls = " avg60=9.00 avg300=9.00 total=1\nfull avg10=0.50 avg60=0.00 avg300=0.00 total=0\n"
	for name, c := range map[string]struct {
		files      map[string]string
		membership string
		unified    bool
		want       proto.Resources
	}{
		"v2 in its own namespace": {
			unified: true, membership: "0::/\n",
			files: map[string]string{
				"memory.current": "9000\n", "memory.max": "20000\n",
				"memory.stat":   "anon 1\nfile 7000\nshmem 4000\ninactive_file 1000\nactive_file 2000\nslab_reclaimable 500\n",
				"memory.events": "low 0\nhigh 0\nmax 41\noom 3\noom_kill 2\noom_group_kill 7\n",
				"pids.current":  "12\n", "pids.max": "64\n", "pids.events": "max 5\n",
				"cpu.stat": "usage_usec 1500000\nuser_usec 1\nnr_throttled 9\nthrottled_usec 250000\n", "cpu.max": "150000 100000\n",
				"cpu.pressure": "some avg10=1.25" + stalls, "memory.pressure": "some avg10=2.50" + stalls, "io.pressure": "some avg10=0.00" + stalls,
			},
			want: proto.Resources{
				Memory: &proto.MemoryUse{Used: 5500, Limit: 20000, OOMKills: 2}, PIDs: &proto.PIDUse{Count: 12, Limit: 64, RefusedForks: 5},
				CPU: &proto.CPUUse{Used: 1500, Throttled: 250, Limit: 1.5}, Stalls: &proto.Stalls{CPU: 1.25, Memory: 2.5},
			},
		},
		"v2 on a host, with no limits": {
			unified: true, membership: "1:name=systemd:/other\n0::/a/b\n",
			files: map[string]string{
				"memory.current": "1\n", "a/b/memory.current": "7\n", "a/b/memory.max": "max\n", "a/b/pids.current": "3\n", "a/b/pids.max": "max\n",
				"a/b/cpu.stat": "usage_usec 2000\n", "a/b/cpu.max": "max 100000\n",
			},
			want: proto.Resources{Memory: &proto.MemoryUse{Used: 7}, PIDs: &proto.PIDUse{Count: 3}, CPU: &proto.CPUUse{Used: 2}},
		},
		"v1 in a container": {
			membership: "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n2:pids:/docker/abc\n",
			files: map[string]string{
				"memory/memory.usage_in_bytes": "9000\n", "memory/memory.limit_in_bytes": "9223372036854771712\n",
				"memory/memory.stat":        "inactive_file 1\ntotal_inactive_file 1000\ntotal_active_file 2000\n",
				"memory/memory.oom_control": "oom_kill_disable 1\nunder_oom 0\noom_kill 4\n",
				"cpuacct/cpuacct.usage":     "3000000\n", "cpu/cpu.stat": "throttled_time 1000000\n",
				"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n",
			},
			want: proto.Resources{Memory: &proto.MemoryUse{Used: 6000, OOMKills: 4}, CPU: &proto.CPUUse{Used: 3, Throttled: 1}},
		},
		"none": {unified: true},
	} {
		if diff := cmp.Diff(c.want, figuresOf(openCgroup(writeTree(t, c.files), c.membership, c.unified))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestNetworkBytesLeaveOutLoopback(t *testing.T) {
	root := writeTree(t, map[string]string{"dev": "Inter-|   Receive\n face |bytes packets\n" +
		"    lo: 900 1 0 0 0 0 0 0 900 1 0 0 0 0 0 0\n  eth0:100 1 0 0 0 0 0 0 23 1 0 0 0 0 0 0\n"})
	if got := networkBytes(threads.OpenKernelFile(root + "/dev")); got != 123 {
		t.Errorf("got %d", got)
	}
}

func TestTheLowerOfTwoPIDLimitsHolds(t *testing.T) {
	for _, c := range []struct {
		own          string
		parent, want int64
	}{{"max", 0, 0}, {"max", 200, 200}, {"9000", 200, 200}, {"64", 200, 64}, {"64", 0, 64}} {
		group := openCgroup(writeTree(t, map[string]string{"pids.current": "1\n", "pids.max": c.own + "\n"}), "", true)
		if group.parentPIDLimit = c.parent; group.pids().Limit != c.want {
			t.Errorf("%+v: got %d", c, group.pids().Limit)
		}
	}
}
