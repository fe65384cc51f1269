package e2e

import (
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// expectFault checks that the status, the list and the diagnosis give one verdict, such as "workload oom".
func expectFault(t *testing.T, sup *harness.Supervisor, id, want string) *proto.Diagnosis {
	t.Helper()
	ctx, box := harness.Context(t), sup.Client.Sandbox(id)
	text := func(fault proto.Fault, cause proto.Cause) string {
		return strings.TrimSpace(string(fault) + " " + string(cause))
	}
	status := harness.Must(box.Status(ctx))(t)
	listed := harness.Must(sup.Client.Sandboxes(ctx, proto.SandboxQuery{All: true, Labels: []string{"episode=" + status.Name}}))(t)
	diagnosis := harness.Must(box.Diagnose(ctx, proto.DiagnoseQuery{}))(t)
	for source, got := range map[string]string{
		"status": text(status.Fault, status.Cause), "list": text(listed[0].Fault, listed[0].Cause), "diagnosis": text(diagnosis.Fault, diagnosis.Cause),
	} {
		if got != want {
			t.Fatalf("while it is %s the %s says %q, want %q\n%+v", status.State, source, got, want, diagnosis.Findings)
		}
	}
	return diagnosis
}

func TestFaultOutlivesTheDelete(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	episode := func(name, want string, spec proto.Spec, play func(*testing.T, *harness.Sandbox)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec.Name = harness.Name("episode")
			spec.Labels = map[string]string{"episode": spec.Name}
			box := sup.Create(t, harness.Busybox, spec)
			id := box.Info(t).ID
			play(t, box)
			expectFault(t, sup, id, want)
			harness.Must(box.Delete(harness.Context(t)))(t)
			diagnosis := expectFault(t, sup, id, want)
			if first := diagnosis.Findings[0]; first.Fault != diagnosis.Fault || diagnosis.Cause != "" && first.Cause != diagnosis.Cause {
				t.Errorf("the first finding is %+v", first)
			}
		})
	}
	detach := func(t *testing.T, box *harness.Sandbox, id, script string) {
		harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{ID: id, Script: script}))(t)
	}
	small := proto.Spec{Limits: proto.Limits{Memory: 64 << 20}}

	episode("failures that are only printed", "none", small, func(t *testing.T, box *harness.Sandbox) {
		detach(t, box, "server", "sleep 600")
		box.Run(t, "sh", "-c", "true")
		box.Run(t, "sh", "-c", "echo 'sh: error while loading shared libraries: libc.so.6' >&2; exit 127")
		box.Run(t, "sh", "-c", "echo 'Out of memory: Killed. No space left on device' >&2; kill -9 $$")
	})
	episode("a timeout, long before the end", "workload timed_out", small, func(t *testing.T, box *harness.Sandbox) {
		detach(t, box, "server", "sleep 600")
		box.Do(t, proto.ExecRequest{Script: "sleep 600", Timeout: 50})
		for range 220 {
			box.Run(t, "absent")
		}
	})
	episode("a timeout that is fetched again by its id", "workload timed_out", small, func(t *testing.T, box *harness.Sandbox) {
		slow := proto.ExecRequest{ID: "slow", Script: "sleep 600", Timeout: 50}
		box.Do(t, slow)
		box.Do(t, slow)
		if findings := harness.Must(box.Diagnose(harness.Context(t), proto.DiagnoseQuery{}))(t).Findings; len(findings) != 1 {
			t.Errorf("the findings are %+v, want one", findings)
		}
	})
	episode("an OOM, then a stop under a command", "workload oom", small, func(t *testing.T, box *harness.Sandbox) {
		box.Run(t, "tail", "/dev/zero")
		detach(t, box, "server", "sleep 600")
		harness.Must(box.Stop(harness.Context(t)))(t)
	})
	episode("a kill, then an OOM", "infrastructure killed_externally", small, func(t *testing.T, box *harness.Sandbox) {
		sup.Docker(t, "kill", box.Container(t))
		awaitRestarts(t, box, 1)
		box.Run(t, "tail", "/dev/zero")
	})
	episode("a command stops the agent", "workload agent_crashed", small, func(t *testing.T, box *harness.Sandbox) {
		_, _ = box.Exec(harness.Context(t), proto.ExecRequest{Script: "kill -37 1; sleep 600"})
		awaitRestarts(t, box, 1)
	})
	episode("an expiry with nothing to do", "none", proto.Spec{IdleTimeout: 1000}, func(t *testing.T, box *harness.Sandbox) {
		box.AwaitState(t, proto.StateStopped)
	})
	episode("an expiry under a command", "infrastructure expired", proto.Spec{TTL: 8000}, func(t *testing.T, box *harness.Sandbox) {
		detach(t, box, "tests", "sleep 600")
		box.AwaitState(t, proto.StateStopped)
	})
	episode("a full /dev/shm", "workload disk_full", proto.Spec{}, func(t *testing.T, box *harness.Sandbox) {
		box.Run(t, "dd", "if=/dev/zero", "of=/dev/shm/big", "bs=1M", "count=80")
	})
	episode("starved by its own CPU limit", "workload cpu_starved", proto.Spec{Limits: proto.Limits{CPUs: 0.05}}, func(t *testing.T, box *harness.Sandbox) {
		detach(t, box, "loops", "for i in $(seq 300); do while :; do :; done & done; wait")
		awaitReason(t, box, proto.StateRunning, proto.ReasonCPUStarved)
		next := harness.Must(box.Diagnose(harness.Context(t), proto.DiagnoseQuery{}))(t).Findings[0].Next
		sup.Shell(t, next).OK(t)
		harness.Must(box.Kill(harness.Context(t), "loops", proto.KillRequest{}))(t)
	})
}

func TestAnEventsFieldsCanBeFiltered(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{})
	harness.Must(box.Stop(harness.Context(t)))(t)
	out := sup.CLI(t, "log", "search", box.Name(), "-f", "event=sandbox.state_changed", "-f", "to=stopped", "-f", "reason=stopped_by_user", "-f", "who!=outside", "-o", "json")
	if records := harness.JSON[[]proto.LogRecord](t, out); len(records) != 1 || strings.Contains(records[0].Message, "event=") {
		t.Errorf("got %+v", records)
	}
}
