package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAStarvedSandboxIsNotADeadOne(t *testing.T) {
	t.Parallel()
	starve := func(t *testing.T, sup *harness.Supervisor) (*harness.Sandbox, string) {
		box := markedBox(t, sup, proto.Spec{Limits: proto.Limits{CPUs: 0.9}})
		loops := harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{
			Script: "mkfifo /tmp/go; for i in $(seq 300); do (: < /tmp/go; while :; do :; done) & done; touch /tmp/forked; wait",
		}))(t)
		box.Sh(t, "until [ -e /tmp/forked ]; do sleep 0.1; done")
		sup.CLI(t, "update", box.Name(), "--cpus", "0.05").OK(t)
		harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: "exec sleep 1d > /tmp/go"}))(t)
		if status := awaitReason(t, box, proto.StateRunning, proto.ReasonCPUStarved); status.Health != proto.Degraded {
			t.Errorf("its health is %s", status.Health)
		}
		return box, loops.ID
	}

	t.Run("a timeout and a kill work", func(t *testing.T) {
		t.Parallel()
		box, loops := starve(t, harness.Shared(t))
		if result := box.Do(t, proto.ExecRequest{Script: "sleep 1d", Timeout: 100}); result.Outcome != proto.OutcomeTimedOut {
			t.Errorf("the command ended as %+v", result)
		}
		harness.Must(box.Kill(harness.Context(t), loops, proto.KillRequest{}))(t)
		box.Await(t, "healthy without a restart", func(s *proto.Sandbox) bool { return s.Health == proto.Healthy && s.Restarts == 0 })
	})

	t.Run("an agent that gets no time at all is not restarted, and a stop keeps the limit", func(t *testing.T) {
		t.Parallel()
		sup := harness.StartSupervisor(t, harness.Options{})
		box, _ := starve(t, sup)
		agent := sup.Inspect(t, box.Container(t)).State.Pid
		harness.Check(t, syscall.Kill(agent, syscall.SIGSTOP))
		// With these settings, a silent agent that is not starved is restarted after five seconds.
		sup.Options.Config = "[lifecycle]\nprobe_timeout = \"1s\"\nfailure_threshold = 1\nunresponsive_grace = \"4s\""
		sup.Restart(t)
		began := time.Now()
		box.Await(t, "starved for longer than that", func(s *proto.Sandbox) bool {
			return s.Restarts == 0 && s.Health == proto.Degraded && s.StateReason.Code == proto.ReasonCPUStarved && time.Since(began) > 8*time.Second
		})
		harness.Check(t, syscall.Kill(agent, syscall.SIGCONT))
		harness.Must(box.Stop(harness.Context(t)))(t)
		if sup.IsPodman(t) {
			harness.Must(box.Start(harness.Context(t)))(t) // Until then it shows the limits of the last run.
		}
		if cpus, nano := box.Info(t).Resources.CPUs, sup.Inspect(t, box.Container(t)).HostConfig.NanoCPUs; cpus != 0.05 || nano != 0.05e9 {
			t.Errorf("its limit is %g, and %d on the engine", cpus, nano)
		}
	})

	t.Run("a timeout and rm end a program that spins in the kernel while it is throttled", func(t *testing.T) {
		t.Parallel()
		box := harness.Shared(t).Create(t, harness.Debian, proto.Spec{Limits: proto.Limits{CPUs: 0.3}})
		box.Do(t, proto.ExecRequest{Session: "s", Script: "dd if=/dev/zero bs=16M &"})
		spin := proto.ExecRequest{Session: "s", Script: "while :; do stty echo </dev/tty; done", Timeout: 3000}
		if result := box.Do(t, spin); result.Outcome != proto.OutcomeTimedOut || box.Info(t).Restarts != 0 {
			t.Errorf("the command ended as %s: %s", result.Outcome, result.Message)
		}
		spin.Timeout = 0
		harness.Must(box.Detach(harness.Context(t), spin))(t)
		harness.Must(box.Delete(harness.Context(t)))(t)
	})

	t.Run("a session's commands time out beside a busy job", func(t *testing.T) {
		t.Parallel()
		box := harness.Shared(t).Create(t, harness.Debian, proto.Spec{Limits: proto.Limits{CPUs: 0.3}})
		box.Do(t, proto.ExecRequest{Session: "s", Script: "dd if=/dev/zero bs=16M &"})
		for range 20 {
			if result := box.Do(t, proto.ExecRequest{Session: "s", Script: "sleep 3", Timeout: 100}); result.Outcome != proto.OutcomeTimedOut {
				t.Fatalf("the command ended as %s: %s", result.Outcome, result.Message)
			}
		}
		harness.Must(box.Delete(harness.Context(t)))(t)
	})
}
