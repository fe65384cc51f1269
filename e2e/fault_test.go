package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func wantFault(t *testing.T, r *proto.Result, fault proto.Fault, hits ...proto.Hit) {
	t.Helper()
	if r.Fault != fault || !slices.Equal(r.Hits, hits) {
		t.Errorf("got %s and %+v (%q); want %s and %+v", r.Fault, r.Hits, r.Message, fault, hits)
	}
}

func TestFullSharedMemoryIsNamed(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.SWEBench, harness.AgentOptions{})
	const fill = `python3 -c '
import mmap, tempfile
f = tempfile.TemporaryFile(dir="/dev/shm")
f.truncate(100 << 20)
m = mmap.mmap(f.fileno(), 0)
for at in range(0, len(m), 4096): m[at] = 1'`
	for _, req := range []proto.ExecRequest{{Script: fill}, {Script: "cd /; " + fill}, {Script: fill, Session: "s"}} {
		r := b.Do(t, req)
		wantFault(t, r, proto.FaultWorkload, proto.Hit{Resource: proto.LimitDisk, Path: "/dev/shm"})
		if agentSays(t, r.Message, "/dev/shm", "64 MiB"); r.ExitStatus() != 135 || !slices.Equal(r.LimitsHit, []proto.Limit{proto.LimitDisk}) {
			t.Errorf("got %+v", r)
		}
		if p := b.event(t, proto.EventLimitHit, proto.LimitDisk); p.Path != "/dev/shm" || p.Host {
			t.Errorf("got %+v", p)
		}
	}
	for _, innocent := range []string{
		"kill -BUS $$",
		"head -c 100M /dev/zero >/dev/null; echo 'write error: No space left on device' >&2; exit 1",
		"echo 'Killed: out of memory'; exit 137",
	} {
		wantFault(t, b.script(t, innocent), proto.FaultNone)
	}
}

func TestOOMBlameNeedsEvidence(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{Limits: proto.Limits{Memory: 64 * agentMiB, CPUs: 1}})
	const (
		hog  = "dd if=/dev/zero of=/dev/null bs=100M count=1"
		hogs = "while :; do " + hog + "; sleep 0.05; done 2>/dev/null"
		// It waits for two more kills, so that they fall within its run.
		afterKills = `kills() { cat /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control 2>/dev/null | sed -n 's/^oom_kill //p'; }
			until=$(($(kills) + 2)); while [ "$(kills)" -lt $until ]; do sleep 0.05; done; `
	)
	own := proto.Hit{Resource: proto.LimitMemory}
	for _, req := range []proto.ExecRequest{{Script: hog}, {Script: "cd /; " + hog}, {Script: hog, Session: "s"}} {
		r := b.Do(t, req)
		agentOutcome(t, r, proto.OutcomeOOMKilled, 137, proto.LimitMemory)
		wantFault(t, r, proto.FaultWorkload, own)
	}

	notBlamed := func(req proto.ExecRequest) {
		t.Helper()
		r := b.Do(t, req)
		if agentSays(t, r.Message, "cannot tell"); r.Outcome == proto.OutcomeOOMKilled || r.ExitStatus() != 137 {
			t.Errorf("%s: got %+v", req.Script, r)
		}
	}
	notBlamed(proto.ExecRequest{ID: "loop", Script: "(" + hogs + ") & " + afterKills + "kill -9 $$"})
	notBlamed(proto.ExecRequest{Script: afterKills + "kill -9 $$"})
	notBlamed(proto.ExecRequest{Script: afterKills + "sh -c 'kill -9 $$'", Session: "s"})
	b.kill(t, "loop", 0)
	b.unharmed(t)
}

func TestPausedTimeIsNotCountedAgainstATimeout(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{})
	const timeout = 5 * time.Second
	inTime := b.detach(t, proto.ExecRequest{Script: "read -r _; echo done", OpenStdin: true, Timeout: proto.MillisOf(timeout)})
	late := b.detach(t, proto.ExecRequest{Script: "sleep 600", Session: "s", Timeout: proto.MillisOf(timeout)})
	b.Docker(t, "pause", b.Container)
	time.Sleep(timeout + time.Second) // the pause is the fault
	b.Docker(t, "unpause", b.Container)
	harness.Check(t, b.SendInput(harness.Context(t), inTime, proto.InputRequest{Data: "\n"}))
	agentOutcome(t, b.wait(t, inTime), proto.OutcomeExited, 0)
	r := b.wait(t, late)
	agentOutcome(t, r, proto.OutcomeTimedOut, 124)
	agentSays(t, r.Message, "after 5s", "paused")
}
