package vm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const hog = "exec dd if=/dev/zero of=/dev/null bs=400M count=1"

// smallWorkers hold more than the limit between them, until the kernel has killed one.
const smallWorkers = `for i in $(seq 12); do (dd if=/dev/zero bs=12M count=1 || touch killed) | sleep 600 & done
until [ -e killed ]; do sleep 1; done; kill -9 -1`

func (m *machine) limits(t *testing.T) {
	m.create(t, "tight", "--network none --memory 128m --pids 96 --tmpfs /data:16m")
	for _, c := range []struct {
		script string
		limit  proto.Limit
		cause  proto.Cause
	}{
		{hog, proto.LimitMemory, proto.CauseOOM},
		{smallWorkers, proto.LimitMemory, proto.CauseOOM},
		{"(for i in $(seq 100); do sleep 600 & done); kill -9 -1", proto.LimitPIDs, proto.CausePIDLimit},
		{"head -c 32m /dev/zero >/data/f", proto.LimitDisk, proto.CauseDiskFull},
	} {
		result := m.run(t, "tight", c.script)
		t.Logf("%s: %s %v: %s", c.limit, result.Outcome, result.LimitsHit, result.Message)
		if !slices.Contains(result.LimitsHit, c.limit) || c.script == hog && result.Outcome != proto.OutcomeOOMKilled {
			t.Errorf("%s: the limit is not named in %+v", c.script, result)
		}
		if after := m.run(t, "tight", "echo alive"); after.Stdout != "alive\n" {
			t.Errorf("after %s: %+v", c.script, after)
		}
		m.diagnosed(t, "tight", c.cause, time.Time{})
	}
	if control := m.run(t, "tight", "rm /data/f; kill -9 $$"); control.Outcome != proto.OutcomeSignaled {
		t.Errorf("a plain kill is %s", control.Outcome)
	}
	if status := m.status(t, "tight"); status.State != proto.StateRunning || status.Restarts != 0 {
		t.Errorf("the sandbox is %s after %d restarts", status.State, status.Restarts)
	}
	m.Sh(t, "bulkhead rm --yes tight")
}

// groupOOM sets what a kubelet sets on cgroup v2, so that one OOM kill takes the whole container.
func (m *machine) groupOOM(t *testing.T) {
	m.create(t, "grouped", "--network none --memory 128m")
	m.run(t, "grouped", "echo kept >marker")
	m.Sh(t, `echo 1 >"/sys/fs/cgroup/system.slice/docker-$(docker inspect -f '{{.Id}}' %s).scope/memory.oom.group"`, m.status(t, "grouped").Container)
	m.Await(t, "status warns of it", func() error {
		if warnings := m.status(t, "grouped").Warnings; !strings.Contains(strings.Join(warnings, " "), "singleProcessOOMKill") {
			return fmt.Errorf("its warnings are %q", warnings)
		}
		return nil
	})
	const withID = "grouped --id hog"
	// An emulated engine can report the crash later than a call waits for its cause. The retry below then has the outcome.
	if first := m.run(t, withID, hog); first.Outcome != proto.OutcomeLost && (first.Error == nil || first.Error.Code != proto.CodeAgentUnreachable) {
		t.Errorf("the command ended as %+v", first)
	}
	m.Await(t, "the sandbox is back", func() error {
		if status := m.status(t, "grouped"); status.State != proto.StateRunning || status.Restarts != 1 {
			return fmt.Errorf("it is %s after %d restarts", status.State, status.Restarts)
		}
		return nil
	})
	result := m.run(t, withID, hog)
	if t.Log(result.Message); result.Outcome != proto.OutcomeLost {
		t.Errorf("its retry ended as %+v", result)
	}
	if marker := m.run(t, "grouped", "cat marker"); marker.Stdout != "kept\n" {
		t.Errorf("the marker reads %+v", marker)
	}
	if suspects := m.diagnosed(t, "grouped", proto.CauseOOM, time.Time{}).Suspects; len(suspects) == 0 || suspects[0].ID != result.ID {
		t.Errorf("the suspects are %+v, want %s", suspects, result.ID)
	}
	m.Sh(t, "bulkhead rm --yes grouped")
}

// quota moves Docker to a file system that has quotas, which leaves the other sandboxes behind.
func (m *machine) quota(t *testing.T) {
	m.Sh(t, `systemctl stop docker.socket docker
		truncate -s 1G /xfs.img; mkfs.xfs -q /xfs.img; mkdir /xfs; mount -o loop,pquota /xfs.img /xfs
		echo '{"data-root": "/xfs"}' >/etc/docker/daemon.json
		systemctl start docker; docker load -i image.tar; systemctl restart bulkhead`)
	m.create(t, "capped", "--network none --disk 32m")
	if kind := m.status(t, "capped").Resources.DiskEnforcement; kind != proto.DiskQuota {
		t.Errorf("its limit is %s", kind)
	}
	for _, path := range []string{"/workspace/f", "/f"} {
		began := m.now(t)
		result := m.run(t, "capped", "head -c 64m /dev/zero >"+path+" 2>/dev/null; exit 0")
		if t.Log(result.Message); !slices.Contains(result.LimitsHit, proto.LimitDisk) || !strings.Contains(result.Message, filepath.Dir(path)+" ran out") {
			t.Errorf("writing %s gave %+v", path, result)
		}
		m.diagnosed(t, "capped", proto.CauseDiskFull, began)
		m.Sh(t, "bulkhead file rm capped %s", path)
	}
	m.Sh(t, `bulkhead exec capped -- touch marker; bulkhead rebuild capped --yes --disk 48m; bulkhead exec capped -- test -e marker`)
}
