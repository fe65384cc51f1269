package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAgentKillsExactly(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{Limits: proto.Limits{PIDs: 100, CPUs: 1}})
	bystander := b.script(t, "setsid sleep 600 &").ID
	// Asking /proc, not the agent, shows a process that has lost its mark too.
	onlyBystander := func(t *testing.T) {
		t.Helper()
		if got := b.Run(t, "ps", "-e", "-o", "args=").Stdout; !strings.HasSuffix(got, "box\nsleep 600\nps -e -o args=\n") {
			t.Errorf("left running:\n%s", got)
		}
	}

	t.Run("a timeout returns the output so far, and KILL follows TERM", func(t *testing.T) {
		r := b.Do(t, proto.ExecRequest{Script: `trap "" TERM; echo step1; sleep 700; touch late`, Timeout: 1500})
		if agentOutcome(t, r, proto.OutcomeTimedOut, 124); r.Stdout != "step1\n" || r.ExitCode != nil {
			t.Errorf("got %+v", r)
		}
		onlyBystander(t)
		b.Sh(t, "test ! -e late")
	})
	t.Run("every kind of descendant", func(t *testing.T) {
		id := b.detach(t, proto.ExecRequest{Script: `
			sleep 701 & setsid sleep 702 & (sleep 703 &); (setsid env -i /bin/sleep 704 &)
			(setsid setpriv --reuid 65534 --regid 65534 --clear-groups sleep 705 &)
			(ulimit -S -x 1024; exec setsid sleep 706) &
			sleep 707 & kill -STOP $!
			trap 'touch cleaned; exit' TERM; echo ready; wait; sleep 708 & wait`})
		b.expect(t, id, "ready")
		harness.Eventually(t, "all of them in ps", func() error {
			listed := fmt.Sprint(b.processes(t, id))
			return agentWant(strings.Count(listed, " S sleep 70")+strings.Count(listed, " S /bin/sleep 70") >= 6, "got %s", listed)
		})
		agentOutcome(t, b.kill(t, id, agentLong).Result, proto.OutcomeCanceled, 130)
		onlyBystander(t)
		b.Sh(t, "test -e cleaned")
	})
	t.Run("what an ended command left behind", func(t *testing.T) {
		id := b.Do(t, proto.ExecRequest{Script: "(setsid sleep 709 &)", User: "nobody"}).ID
		harness.Eventually(t, "two commands counted as running", func() error { return agentWant(b.health(t).Running == 2, "not two") })
		agentOutcome(t, b.kill(t, id, 0).Result, proto.OutcomeExited, 0)
		onlyBystander(t)
	})
	t.Run("a process that keeps changing its PID", func(t *testing.T) {
		id := b.detach(t, proto.ExecRequest{Argv: []string{"python3", "-c", `
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for hop in range(200000):
    if hop == 50: open("hopping", "w").close()
    try:
        if os.fork(): os._exit(0)
        os.setsid()
    except OSError: time.sleep(0.001)`}})
		b.Sh(t, "until test -e hopping; do sleep 0.02; done")
		b.kill(t, id, 20)
		onlyBystander(t)
	})
	t.Run("a fork storm", func(t *testing.T) {
		for range *agentRepeat {
			id := b.detach(t, proto.ExecRequest{Argv: []string{"python3", "-c", `
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
end = time.time() + 60
while time.time() < end:
    try:
        if os.fork() == 0: os.setsid()
    except OSError:
        os.write(1, b"full\n")
        time.sleep(0.05)`}})
			b.expect(t, id, "full")
			agentOutcome(t, b.kill(t, id, 20).Result, proto.OutcomeCanceled, 130, proto.LimitPIDs)
			onlyBystander(t)
			b.unharmed(t)
		}
	})
	b.kill(t, bystander, 0)
}

func TestAgentReapsOrphansAndLosesNoStatus(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{PIDs: 1024}})
	orphans := b.detach(t, proto.ExecRequest{Script: "for i in $(seq 300); do (true &); done"})
	var group sync.WaitGroup
	for range 200 {
		group.Go(func() {
			if r, err := b.Exec(harness.Context(t), proto.ExecRequest{Script: "exit 17"}); err != nil || r.ExitStatus() != 17 {
				t.Errorf("got %+v, %v", r, err)
			}
		})
	}
	group.Wait()
	b.wait(t, orphans)
	harness.Eventually(t, "no zombie", func() error {
		left := b.processes(t, "")
		return agentWant(len(left) == 0, "left: %+v", left)
	})
}

func TestAgentGivesUpOnACommandThatItMayNotKill(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{DockerFlags: []string{"--user", "1000:1000"}})
	// Like sudo, this makes root the real user too.
	b.Docker(t, "exec", "--user", "0", b.Container, "install", "--mode", "4755", "/usr/bin/setpriv", "/usr/bin/elevate")
	id := b.detach(t, proto.ExecRequest{Argv: []string{"elevate", "--reuid", "0", "sh", "-c", "echo root; exec sleep 600"}})
	b.expect(t, id, "root")
	if _, err := b.Kill(harness.Context(t), id, proto.KillRequest{Grace: 1}); !errors.Is(err, proto.CodeDeadline) {
		t.Errorf("got %v", err)
	}
	r := b.wait(t, id)
	agentOutcome(t, r, proto.OutcomeCanceled, proto.ExitCanceled)
	agentSays(t, r.Message, "1 of its processes have not ended")
	b.unharmed(t)
}
