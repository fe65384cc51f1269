package e2e

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestUpdate(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	box := markedBox(t, sup, proto.Spec{Limits: proto.Limits{Memory: 64 << 20, PIDs: 100}, Labels: map[string]string{"kept": "1", "dropped": "1"}})
	want, labels := proto.Limits{Memory: 256 << 20, CPUs: 1.5, PIDs: 200, Disk: 1 << 30}, map[string]string{"kept": "1", "added": "2"}
	expectLimits := func(when string) {
		t.Helper()
		status, use := box.Info(t), harness.Must(box.Resources(harness.Context(t)))(t)
		if status.Resources.Limits != want || status.Spec.Limits != want || !maps.Equal(status.Spec.Labels, labels) {
			t.Fatalf("%s its status has %+v and the labels %v, want %+v", when, status.Resources.Limits, status.Spec.Labels, want)
		}
		if use.Memory.Limit != want.Memory || use.PIDs.Limit != want.PIDs || use.CPU.Limit != want.CPUs {
			t.Fatalf("%s its cgroup has %+v, %+v and %+v, want %+v", when, use.Memory, use.PIDs, use.CPU, want)
		}
	}

	box.Do(t, proto.ExecRequest{Session: "s", Script: "V=kept; sleep 1000 &"})
	sup.CLI(t, "update", box.Name(), "--memory", "256m", "--cpus", "1.5", "--pids", "200", "--disk", "1g", "--label", "added=2", "--remove-label", "dropped").OK(t)
	expectLimits("after the update")
	if result := box.Do(t, proto.ExecRequest{Session: "s", Script: "kill -0 $! && echo $V"}); result.Stdout != "kept\n" {
		t.Errorf("the session did not last: %+v", result)
	}

	box.Sh(t, "head -c 50000000 /dev/zero > /dev/shm/held")
	if out := sup.CLI(t, "update", box.Name(), "--memory", "40m"); out.Code == 0 || !strings.Contains(out.Stderr, "it uses") {
		t.Errorf("a limit below its use gave %s", out)
	}
	for name, req := range map[string]proto.UpdateRequest{
		"nothing":           {},
		"a negative limit":  {Limits: proto.Limits{Memory: -1}},
		"a reserved label":  {Labels: map[string]string{"bulkhead.sandbox": "other"}},
		"too few processes": {Limits: proto.Limits{PIDs: 1}},
	} {
		if _, err := box.Update(harness.Context(t), req); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	expectLimits("after refusals")

	want.Memory = 64 << 40
	if out := sup.CLI(t, "update", box.Name(), "--memory", "65536g"); out.Code != 0 || !strings.Contains(out.Stderr, "more than the host's") {
		t.Errorf("a limit beyond the host gave %s", out)
	}
	if out := sup.CLI(t, "update", box.Name(), "--cpus", "4096"); out.Code != 0 || !strings.Contains(out.Stderr, "more than the host's") {
		t.Errorf("more CPUs than the host has gave %s", out)
	}
	sup.CLI(t, "update", box.Name(), "--cpus", "1.5").OK(t)
	want.Memory = 300 << 20
	sup.Docker(t, "update", "--memory", "300m", "--memory-swap", "300m", box.Container(t))
	box.Await(t, "the limit set from outside", func(s *proto.Sandbox) bool { return s.Resources.Memory == want.Memory })
	sup.Docker(t, "kill", box.Container(t))
	awaitRestarts(t, box, 1)
	expectLimits("after a crash")
	harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
	expectLimits("after a rebuild")

	want.PIDs, labels["added"] = 300, "3"
	harness.Must(box.Stop(harness.Context(t)))(t)
	sup.CLI(t, "update", box.Name(), "--pids", "300", "--label", "added=3").OK(t)
	sup.Stop(t)
	harness.Check(t, os.RemoveAll(sup.StateDir))
	sup.Start(t)
	harness.Must(box.Start(harness.Context(t)))(t)
	expectLimits("after the loss of the store")
	expectMarker(t, box)

	box.Sh(t, "head -c 3000000 /dev/zero > big")
	sup.CLI(t, "update", box.Name(), "--disk", "2m").OK(t)
	awaitReason(t, box, proto.StateRunning, proto.ReasonDiskPressure)
	sup.CLI(t, "update", box.Name(), "--disk", "1g").OK(t)
	box.Await(t, "healthy", func(s *proto.Sandbox) bool { return s.Health == proto.Healthy })
}

func TestWaitHealthy(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)

	t.Run("a create waits for the health command, and a stop ends the wait", func(t *testing.T) {
		t.Parallel()
		box := sup.Sandbox(t, harness.Name("box"))
		spec := proto.Spec{Name: box.Name(), Image: sup.Image(t, harness.Busybox), Network: proto.NetworkNone, HealthCommand: "cat /tmp/ready", WaitHealthy: true}
		awaitWaiting := func(op *proto.Operation) {
			harness.Eventually(t, "a wait for health", func() error {
				if op = harness.Must(sup.Client.Operation(harness.Context(t), op.ID, 0))(t); op.State.Ended() {
					t.Fatalf("the %s ended as %s before the sandbox was healthy", op.Kind, op.State)
				} else if !strings.Contains(op.Progress, "health") {
					return errors.New(op.Progress)
				}
				return nil
			})
		}
		create := harness.Must(sup.Client.Create(harness.Context(t), spec, client.NoWait()))(t)
		awaitWaiting(create)
		box.Sh(t, "touch /tmp/ready")
		if op := harness.Must(sup.Client.Operation(harness.Context(t), create.ID, harness.WaitLimit/2))(t); op.State != proto.OpSucceeded || box.Info(t).Health != proto.Healthy {
			t.Fatalf("the create is %+v", op)
		}

		rebuild := harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}, client.NoWait()))(t)
		awaitWaiting(rebuild)
		harness.Must(box.Stop(harness.Context(t)))(t)
		if op := harness.Must(sup.Client.Operation(harness.Context(t), rebuild.ID, 0))(t); op.Error == nil || op.Error.Code != proto.CodeSuperseded {
			t.Errorf("the rebuild is %+v", op)
		}
	})

	t.Run("a wait that cannot succeed fails at once", func(t *testing.T) {
		t.Parallel()
		box := sup.Sandbox(t, harness.Name("box"))
		create := []string{"create", box.Name(), "--image", sup.Image(t, harness.Busybox), "--network", "none", "--wait-healthy"}
		if out := sup.CLI(t, create...); out.Code == 0 || !strings.Contains(out.Stderr, "--health-cmd") {
			t.Errorf("without a health command: %s", out)
		}
		if out := sup.CLI(t, append(create, "--health-cmd", "false", "--", "sh", "-c", "exit 3")...); out.Code == 0 || !strings.Contains(out.Stderr, "exit status 3") {
			t.Errorf("with a main command that fails: %s", out)
		}
		box.Sh(t, "true")
	})
}

func TestTheSandboxOfAKilledRunGoes(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Sandbox(t, harness.Name("box"))
	run := sup.Command(t, "run", "--name", box.Name(), "--image", sup.Image(t, harness.Busybox), "--network", "none", "--orphan-timeout", "5s", "--", "sleep", "1d")
	harness.Check(t, run.Start())
	harness.Eventually(t, "a sandbox that outlives its timeout while its client waits", func() error {
		status, err := box.Status(harness.Context(t))
		if err == nil && (status.State != proto.StateRunning || time.Since(status.ChangedAt) < 6*time.Second) {
			err = errors.New(string(status.State))
		}
		return err
	})
	harness.Check(t, run.Process.Kill())
	_ = run.Wait()
	awaitReason(t, box, proto.StateDeleted, proto.ReasonExpired)
}
