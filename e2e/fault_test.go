package e2e

import (
	"fmt"
	"slices"
	"strings"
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
	b := startAgentBox(t, harness.SWEBench, harness.AgentOptions{DockerFlags: []string{"--shm-size", "64m"}})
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

// The host here is a machine made of namespaces, and what runs out is the cgroup above its containers.
func TestHostOOMIsNotTheSandboxsLimit(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	sup := harness.StartSupervisor(t, harness.Options{Host: host, Config: "[lifecycle]\ncrash_limit = 100"})
	box := sup.Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{Memory: 128 * agentMiB}})
	// cgroup gives shell text that sets $dir to the sandbox's memory cgroup, and $agent to its agent's PID.
	cgroup := func() string {
		inspected := host.Inspect(t, box.Container(t))
		return fmt.Sprintf("agent=%d; dir=$(ls -d /sys/fs/cgroup/memory/docker/%s /sys/fs/cgroup/docker/%[2]s 2>/dev/null || true); ", inspected.State.Pid, inspected.ID)
	}
	limitParent := func(size string) {
		host.Sh(t, cgroup()+"for f in $dir/../memory.limit_in_bytes $dir/../memory.max; do [ ! -e $f ] || echo "+size+" >$f; done")
	}
	lastEvent := func(kind proto.EventType, ok func(proto.Event) bool) {
		t.Helper()
		harness.Eventually(t, string(kind), func() error {
			events := harness.Must(box.Events(harness.Context(t), proto.TimelineQuery{Kinds: []string{string(kind)}}))(t)
			return agentWant(slices.ContainsFunc(events, ok), "got %+v", events)
		})
	}
	lastLoggedKill := func() string {
		return host.Sh(t, "dmesg | grep -a 'task_memcg=.*"+host.Inspect(t, box.Container(t)).ID+".*,task=bulkhead-agent' | tail -n 1")
	}
	// killAgent has the OOM killer pick the agent, for a hog that the agent cannot see.
	killAgent := func(reason proto.ReasonCode, fault proto.Fault) {
		t.Helper()
		var id string
		// The kernel logs whose limit it was for only ten kills in five seconds, and other tests use those up.
		harness.Eventually(t, "a kill that the kernel logs", func() error {
			restarts, before := box.Info(t).Restarts, lastLoggedKill()
			id = harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"sleep", "600"}}))(t).ID
			host.Sh(t, cgroup()+"echo 1000 >/proc/$agent/oom_score_adj; sh -c 'echo $$ >$0/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=200M count=1' $dir || true")
			box.Await(t, "a restart", func(s *proto.Sandbox) bool { return s.Restarts > restarts && s.State == proto.StateRunning })
			after := lastLoggedKill()
			return agentWant(after != "" && after != before, "the last one is %q", after)
		})
		lastEvent(proto.EventStateChanged, func(e proto.Event) bool {
			return e.Reason != nil && e.Reason.Code == reason && !strings.Contains(e.Reason.Message, "cannot tell")
		})
		r := harness.Must(box.Wait(harness.Context(t), id))(t)
		if wantFault(t, r, fault, proto.Hit{Resource: proto.LimitMemory, Host: reason == proto.ReasonHostOOM}); r.Outcome != proto.OutcomeLost {
			t.Errorf("got %+v", r)
		}
	}

	limitParent("64M")
	r := box.Run(t, "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1")
	agentOutcome(t, r, proto.OutcomeOOMKilled, 137)
	agentSays(t, r.Message, "the host", "under its limit of 128 MiB")
	wantFault(t, r, proto.FaultInfrastructure, proto.Hit{Resource: proto.LimitMemory, Host: true})
	lastEvent(proto.EventLimitHit, func(e proto.Event) bool { return e.Pressure.Host })
	killAgent(proto.ReasonHostOOM, proto.FaultInfrastructure)

	limitParent("512M")
	killAgent(proto.ReasonOOM, proto.FaultWorkload)
}

func TestAgentKillsUnderATinyCPULimit(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{CPUs: 0.5}})
	const policyField, schedIdle = "41", "5\n"
	if policy := b.Sh(t, "cut -d' ' -f"+policyField+" /proc/self/stat"); policy != schedIdle {
		t.Errorf("a command has the scheduling policy %q", policy)
	}
	// The loops wait to be released, and the limit is lowered last, since 60 forks would be slow under it.
	// A builtin releases them, so that no other process is left to count.
	id := b.detach(t, proto.ExecRequest{Script: `mkfifo gate; exec 3<>gate; lines=$(seq 60)
		for i in $lines; do (read -r _ <&3; while :; do :; done) & done
		echo "$lines" >&3; wait`})
	harness.Eventually(t, "60 busy loops", func() error {
		busy := slices.DeleteFunc(b.processes(t, id), func(p proto.Process) bool { return p.State != "R" })
		return agentWant(len(busy) >= 60, "%d are busy", len(busy))
	})
	b.Docker(t, "update", "--cpus", "0.05", b.Container)
	r := b.Do(t, proto.ExecRequest{Argv: []string{"sleep", "600"}, Timeout: 1000})
	if agentOutcome(t, r, proto.OutcomeTimedOut, 124); strings.Contains(r.Message, "paused") {
		t.Errorf("throttling was taken for a pause: %s", r.Message)
	}
	killed := b.kill(t, id, 0)
	if agentOutcome(t, killed.Result, proto.OutcomeCanceled, 130); killed.KilledCount != 61 || len(b.processes(t, "")) > 0 {
		t.Errorf("it ended %d processes, and left %d", killed.KilledCount, len(b.processes(t, "")))
	}
	b.unharmed(t)
}

func TestACommandThatEndsWithItsSandboxGetsThatFault(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	for name, c := range map[string]struct {
		end     func(*testing.T, *harness.Sandbox)
		outcome proto.Outcome
		fault   proto.Fault
	}{
		"a stop":      {func(t *testing.T, box *harness.Sandbox) { sup.CLI(t, "stop", box.Name()).OK(t) }, proto.OutcomeCanceled, proto.FaultNone},
		"docker stop": {func(t *testing.T, box *harness.Sandbox) { sup.Docker(t, "stop", box.Container(t)) }, proto.OutcomeCanceled, proto.FaultInfrastructure},
		"docker kill": {func(t *testing.T, box *harness.Sandbox) { sup.Docker(t, "kill", box.Container(t)) }, proto.OutcomeLost, proto.FaultInfrastructure},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := sup.Create(t, harness.Busybox, proto.Spec{})
			results := make(chan *proto.Result, 1)
			go func() {
				r, _ := box.Exec(harness.Context(t), proto.ExecRequest{ID: "awaited", Script: "touch started; sleep 600"})
				results <- r
			}()
			box.Sh(t, "until test -e started; do sleep 0.01; done")
			c.end(t, box)
			for _, r := range []*proto.Result{<-results, harness.Must(box.Wait(harness.Context(t), "awaited"))(t)} {
				if r == nil || r.Outcome != c.outcome || r.Fault != c.fault {
					t.Errorf("got %+v", r)
				}
			}
		})
	}
}
