package report

import (
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	mib = 1 << 20
	// secret is the value of a variable in every episode.
	secret = "hunter2-hunter2"
	// hostile would run or fetch if a page took it for markup, and be a formula in a spreadsheet.
	hostile = `=1+1</title></template></script><script>window.owned=1</script><img src=x onerror="window.owned=1">` + "\u202e\x1b[31m"
)

// An episode is one way for a sandbox's life to go.
type episode struct {
	name string
	// want is its fault and cause, and command a part of the command that the report must name.
	want, command string
	spec          proto.Spec
	play          func(*testing.T, *harness.Sandbox)
}

// runs is the episode that runs scripts, whatever becomes of them.
func runs(scripts ...string) func(*testing.T, *harness.Sandbox) {
	return func(t *testing.T, box *harness.Sandbox) {
		for _, script := range scripts {
			box.Do(t, proto.ExecRequest{Script: script})
		}
	}
}

func detach(t *testing.T, box *harness.Sandbox, script string) {
	harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{ID: "job", Script: script}))(t)
}

func awaitRestart(t *testing.T, box *harness.Sandbox) {
	box.Await(t, "a restart", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts > 0 })
}

func awaitFault(t *testing.T, box *harness.Sandbox) {
	box.Await(t, "a fault", func(s *proto.Sandbox) bool { return s.Fault != proto.FaultNone })
}

func blamelessEpisodes() []episode {
	return []episode{
		{name: "passes", want: "none", play: runs("echo ok")},
		{name: "fails-its-tests", want: "none", play: runs("echo FAILED; exit 1")},
		{name: "prints-failures", want: "none", play: runs("echo 'Out of memory: Killed. No space left on device' >&2; exit 137")},
		{name: "lacks-a-program", want: "none", play: runs("pytest -x")},
		{name: "crashes", want: "none", play: runs("kill -SEGV $$", "kill -9 $$")},
		{name: "uses-much-memory", want: "none", play: runs("dd if=/dev/zero of=/dev/null bs=40M count=1")},
		{name: "deleted-while-busy", want: "none", play: func(t *testing.T, box *harness.Sandbox) { detach(t, box, "sleep 600") }},
		{name: "killed-on-request", want: "none", play: func(t *testing.T, box *harness.Sandbox) {
			detach(t, box, "sleep 600")
			harness.Must(box.Kill(harness.Context(t), "job", proto.KillRequest{}))(t)
		}},
		{name: "paused-and-stopped", want: "none", play: func(t *testing.T, box *harness.Sandbox) {
			detach(t, box, "sleep 600")
			harness.Must(box.Pause(harness.Context(t)))(t)
			harness.Must(box.Start(harness.Context(t)))(t)
			harness.Must(box.Stop(harness.Context(t)))(t)
		}},
		{name: "rebuilt-while-busy", want: "none", play: func(t *testing.T, box *harness.Sandbox) {
			detach(t, box, "sleep 600")
			harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
		}},
		{name: "expires-when-idle", want: "none", spec: proto.Spec{IdleTimeout: 1000}, play: func(t *testing.T, box *harness.Sandbox) {
			box.AwaitState(t, proto.StateStopped)
		}},
	}
}

func workloadEpisodes() []episode {
	return []episode{
		{name: "oom", want: "workload oom", command: "tail /dev/zero", play: runs(
			"echo patched > fix.py", "for i in 1 2 3 4; do dd if=/dev/zero bs=8M count=1 2>/dev/null | sleep 4 & sleep 1; done; wait", "tail /dev/zero", "cat fix.py",
		)},
		{name: "oom-but-exits-0", want: "workload oom", command: "tail /dev/zero", play: runs("tail /dev/zero; true # " + secret)},
		{name: "oom-then-more-memory", want: "workload oom", command: "tail /dev/zero", play: func(t *testing.T, box *harness.Sandbox) {
			box.Run(t, "tail", "/dev/zero")
			harness.Must(box.Update(harness.Context(t), proto.UpdateRequest{Limits: proto.Limits{Memory: 96 * mib}}))(t)
		}},
		{name: "forks", want: "workload pid_limit", command: "sleep 5", spec: proto.Spec{Limits: proto.Limits{PIDs: 64}}, play: runs("for i in $(seq 99); do sleep 5 & done; wait")},
		{name: "fills-a-tmpfs", want: "workload disk_full", command: "/scratch", spec: proto.Spec{Tmpfs: []proto.Tmpfs{{Path: "/scratch", Size: 4 * mib}}}, play: runs("cat /dev/zero > /scratch/big")},
		{name: "fills-shm", want: "workload disk_full", command: "/dev/shm", spec: proto.Spec{Limits: proto.Limits{Shm: 4 * mib}}, play: runs("cat /dev/zero > /dev/shm/big")},
		{name: "fills-its-disk", want: "workload disk_full", command: ">> big", spec: proto.Spec{Limits: proto.Limits{Disk: 16 * mib}}, play: runs(
			"for i in $(seq 200); do head -c 1000000 /dev/zero >> big; sleep 0.$((i > 20 ? 9 : 0)); done",
		)},
		{name: "times-out", want: "workload timed_out", command: "sleep 600", play: func(t *testing.T, box *harness.Sandbox) {
			box.Do(t, proto.ExecRequest{Script: "sleep 600", Timeout: 200})
			box.Sh(t, "true")
		}},
		{name: "hostile", want: "workload timed_out", command: "<script>", spec: proto.Spec{Labels: map[string]string{"note": hostile}}, play: func(t *testing.T, box *harness.Sandbox) {
			box.Do(t, proto.ExecRequest{Script: "sleep 600 # " + hostile, Timeout: 200})
		}},
		{name: "removes-its-tools", want: "workload system_damage", command: "rm /bin/ls", play: runs("/bin/ls", "rm /bin/ls", "/bin/ls")},
		{name: "goes-online", want: "workload network_denied", command: "nslookup", spec: proto.Spec{Allow: []string{}}, play: func(t *testing.T, box *harness.Sandbox) {
			box.Run(t, "nslookup", "denied.test")
			awaitFault(t, box)
		}},
		{name: "stops-its-agent", want: "workload agent_crashed", command: "kill -37 1", play: func(t *testing.T, box *harness.Sandbox) {
			_, _ = box.Exec(harness.Context(t), proto.ExecRequest{Script: "kill -37 1; sleep 600"})
			awaitRestart(t, box)
		}},
		{name: "starves", want: "workload cpu_starved", command: "while :", spec: proto.Spec{Limits: proto.Limits{CPUs: 0.05, Memory: 256 * mib}}, play: func(t *testing.T, box *harness.Sandbox) {
			detach(t, box, "for i in $(seq 300); do while :; do :; done & done; wait")
			awaitFault(t, box)
		}},
	}
}

func infrastructureEpisodes(sup *harness.Supervisor) []episode {
	const killed = "infrastructure killed_externally"
	fromOutside := func(verb string) func(*testing.T, *harness.Sandbox) {
		return func(t *testing.T, box *harness.Sandbox) {
			detach(t, box, "sleep 600")
			sup.Docker(t, append(strings.Fields(verb), box.Container(t))...)
			awaitFault(t, box)
		}
	}
	return []episode{
		{name: "docker-kill", want: killed, command: "sleep 600", play: fromOutside("kill")},
		{name: "docker-stop", want: killed, command: "sleep 600", play: fromOutside("stop")},
		{name: "docker-rm", want: killed, command: "sleep 600", play: fromOutside("rm --force")},
		{name: "killed-then-oom", want: killed, play: func(t *testing.T, box *harness.Sandbox) {
			sup.Docker(t, "kill", box.Container(t))
			awaitRestart(t, box)
			box.Run(t, "tail", "/dev/zero")
		}},
		{name: "expires-when-busy", want: "infrastructure expired", spec: proto.Spec{TTL: 8000}, play: func(t *testing.T, box *harness.Sandbox) {
			// On a slow machine its time is up first, and the refusal shows the same.
			_, _ = box.Detach(harness.Context(t), proto.ExecRequest{Script: "sleep 600"})
			box.AwaitState(t, proto.StateStopped)
		}},
		{name: "has-no-image", want: "infrastructure start_failed", spec: proto.Spec{Image: "bulkhead-absent:1", Pull: proto.PullNever}},
	}
}
