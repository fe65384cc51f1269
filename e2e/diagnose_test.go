package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A patient is a sandbox in which an incident is caused, among innocent commands.
type patient struct {
	*harness.Sandbox
	sup *harness.Supervisor
}

func admit(t *testing.T, sup *harness.Supervisor, image harness.Image, spec proto.Spec) patient {
	t.Helper()
	p := patient{sup.Create(t, image, spec), sup}
	p.innocents(t)
	p.detach(t, "bystander", "sleep 600")
	return p
}

func (p patient) innocents(t *testing.T) {
	t.Helper()
	p.Sh(t, "ls -l /etc; seq 1000 > numbers; kill -0 $$")
	p.Run(t, "false")
}

func (p patient) detach(t *testing.T, id, script string) {
	t.Helper()
	harness.Must(p.Detach(harness.Context(t), proto.ExecRequest{ID: id, Script: script}))(t)
}

// commit runs the command that is to be found guilty.
func (p patient) commit(t *testing.T, script string) *proto.Result {
	t.Helper()
	return p.Do(t, proto.ExecRequest{ID: "culprit", Script: script})
}

// refused makes a call that the sandbox's state must turn away.
func (p patient) refused(t *testing.T) {
	t.Helper()
	if result, err := p.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"echo", "too", "late"}}); err == nil {
		t.Fatalf("a command ran: %+v", result)
	}
}

func (p patient) recovered(t *testing.T) {
	t.Helper()
	p.Await(t, "a recovery", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts > 0 })
}

func (p patient) diagnosis(t *testing.T, flags ...string) proto.Diagnosis {
	t.Helper()
	return harness.JSON[proto.Diagnosis](t, p.sup.CLI(t, append([]string{"diagnose", p.Name(), "-o", "json"}, flags...)...))
}

// expect checks the first finding. With no suspect given, there must be none.
func (p patient) expect(t *testing.T, cause proto.Cause, suspect, evidence string, flags ...string) proto.Finding {
	t.Helper()
	var page string
	var findings []proto.Finding
	// A measure that arrives between two calls can change the size in a hint.
	harness.Eventually(t, "the same hints before and after the page", func() error {
		before := p.diagnosis(t, flags...).Findings
		page = p.sup.CLI(t, append([]string{"diagnose", p.Name()}, flags...)...).OK(t)
		findings = p.diagnosis(t, flags...).Findings
		same := slices.EqualFunc(before, findings, func(a, b proto.Finding) bool { return a.Next == b.Next })
		return agentWant(same, "got %+v, and then %+v", before, findings)
	})
	t.Log("\n" + page)
	if len(findings) == 0 || findings[0].Cause != cause {
		t.Fatalf("want %s first, got %+v", cause, findings)
	}
	first := findings[0]
	if suspect == "" && len(first.Suspects) > 0 || suspect != "" && (len(first.Suspects) == 0 || first.Suspects[0].ID != suspect) {
		t.Errorf("want the suspect %q, got %+v", suspect, first.Suspects)
	}
	if said := first.Summary + "\n" + strings.Join(first.Evidence, "\n"); !strings.Contains(said, evidence) {
		t.Errorf("want %q in:\n%s", evidence, said)
	}
	if lines := strings.Count(page, "\n"); lines > 30 || !strings.Contains(page, first.Next) {
		t.Errorf("the page has %d lines, and must end on %q", lines, first.Next)
	}
	return first
}

// obey runs a finding's next command, after which the sandbox must work.
func (p patient) obey(t *testing.T, finding proto.Finding) {
	t.Helper()
	p.sup.Shell(t, finding.Next).OK(t)
	if got := p.Sh(t, "wc -l < numbers"); strings.TrimSpace(got) != "1000" {
		t.Errorf("after %q the workspace has %q lines", finding.Next, got)
	}
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	small := proto.Spec{Limits: proto.Limits{Memory: 96 << 20, PIDs: 128}}
	scenario := func(name string, image harness.Image, spec proto.Spec, tell func(*testing.T, patient)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tell(t, admit(t, sup, image, spec))
		})
	}

	scenario("healthy, paused, stopped", harness.Busybox, small, func(t *testing.T, p patient) {
		p.Run(t, "pyhton")
		p.Run(t, "sh", "-c", "kill -9 $$")
		if findings := p.diagnosis(t).Findings; findings == nil || len(findings) > 0 {
			t.Fatalf("a healthy sandbox has the findings %+v", findings)
		}
		p.expect(t, proto.CauseUnknown, "", "created only", "--at", time.Now().Add(-time.Hour).Format(time.DateTime))

		sup.Docker(t, "pause", p.Container(t))
		p.AwaitState(t, proto.StatePaused)
		p.refused(t)
		p.obey(t, p.expect(t, proto.CausePaused, "", "`echo too late` was refused"))

		sup.CLI(t, "stop", p.Name()).OK(t)
		p.refused(t)
		p.obey(t, p.expect(t, proto.CauseStoppedByUser, "", "`echo too late` was refused"))
	})

	scenario("oom, then a kill, then stopped and deleted", harness.Debian, small, func(t *testing.T, p patient) {
		p.commit(t, "head -c 400M /dev/zero | tail -n 1")
		p.innocents(t)
		oom := p.expect(t, proto.CauseOOM, "culprit", "96 MiB")
		if page := sup.CLI(t, "diagnose", p.Name()).OK(t); !strings.Contains(page, "inference") || !strings.Contains(page, "█") {
			t.Errorf("want suspects marked as inference, and a sparkline that reaches the limit:\n%s", page)
		}

		sup.Docker(t, "kill", p.Container(t))
		p.recovered(t)
		p.obey(t, p.expect(t, proto.CauseKilledExternally, "", "137"))
		at := oom.At.Format(time.RFC3339Nano)
		p.obey(t, p.expect(t, proto.CauseOOM, "culprit", "", "--at", at))

		sup.CLI(t, "stop", p.Name()).OK(t)
		p.expect(t, proto.CauseOOM, "culprit", "", "--at", at)
		sup.CLI(t, "rm", "--yes", p.Name()).OK(t)
		sup.Shell(t, p.expect(t, proto.CauseOOM, "culprit", "", "--at", at).Next).OK(t)
	})

	scenario("oom by many small workers", harness.Debian, proto.Spec{Limits: proto.Limits{Memory: 96 << 20}}, func(t *testing.T, p patient) {
		p.detach(t, "culprit", `for i in $(seq 30); do (v=$(head -c 4M /dev/zero | tr '\0' x); sleep 600; : "$v") & done; wait`)
		harness.Eventually(t, "an OOM kill", func() error {
			if len(harness.Must(p.Events(harness.Context(t), proto.TimelineQuery{Kinds: []string{"limit.hit"}}))(t)) == 0 {
				return errors.New("none yet")
			}
			return nil
		})
		p.obey(t, p.expect(t, proto.CauseOOM, "culprit", "kept running"))
	})

	scenario("pid_limit", harness.Busybox, proto.Spec{Limits: proto.Limits{PIDs: 64}}, func(t *testing.T, p patient) {
		p.commit(t, "for i in $(seq 100); do sleep 600 & done")
		p.Run(t, "sh", "-c", "sleep 0 | sleep 0 | sleep 0 | sleep 0")
		p.obey(t, p.expect(t, proto.CausePIDLimit, "culprit", "refused"))
	})

	scenario("disk_full", harness.Busybox, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: "/data", Size: 16 << 20}}}, func(t *testing.T, p patient) {
		p.commit(t, "dd if=/dev/zero of=/data/big bs=1M count=14")
		p.innocents(t)
		p.Run(t, "dd", "if=/dev/zero", "of=/data/small", "bs=1M", "count=3")
		p.obey(t, p.expect(t, proto.CauseDiskFull, "culprit", "/data"))
	})

	scenario("disk_full at a soft limit", harness.Busybox, proto.Spec{Limits: proto.Limits{Disk: 16 << 20}}, func(t *testing.T, p patient) {
		p.commit(t, "for i in $(seq 300); do dd if=/dev/zero of=f$i bs=1M count=2; sleep 0.2; done")
		p.obey(t, p.expect(t, proto.CauseDiskFull, "culprit", "16 MiB"))
	})

	scenario("agent_crashed", harness.Debian, small, func(t *testing.T, p patient) {
		// With no address space left, the Go runtime aborts at its next large allocation.
		_, _ = p.Exec(harness.Context(t), proto.ExecRequest{ID: "culprit", Script: "prlimit --pid 1 --data=4096; exec yes", MaxOutput: 12 << 20, Timeout: 30_000})
		p.recovered(t)
		p.obey(t, p.expect(t, proto.CauseAgentCrashed, "culprit", "the agent printed"))
		if out := sup.CLI(t, "log", "search", p.Name(), "--log-file", "console", "-k", "^goroutine 1 ").OK(t); strings.Count(out, "\n") != 1 {
			t.Errorf("want the agent's last words once in console.log, got:\n%s", out)
		}
	})

	scenario("the stop signal from inside", harness.Busybox, small, func(t *testing.T, p patient) {
		_, _ = p.Exec(harness.Context(t), proto.ExecRequest{ID: "culprit", Script: "kill -37 1; sleep 600"})
		p.recovered(t)
		p.expect(t, proto.CauseAgentCrashed, "culprit", "status 0")
		ends := harness.Must(p.Events(harness.Context(t), proto.TimelineQuery{Kinds: []string{"preempted"}}))(t)
		reason := proto.ReasonAgentCrashed
		if p.sup.IsPodman(t) {
			reason = proto.ReasonStoppedExternally // It reports no stop, so the timeline cannot tell who sent the signal.
		}
		if len(ends) != 1 || ends[0].Reason.Code != reason {
			t.Errorf("the timeline tells it otherwise: %+v", ends)
		}
	})

	scenario("degraded", harness.Busybox, proto.Spec{HealthCommand: "test ! -e sick || cat /absent"}, func(t *testing.T, p patient) {
		p.Sh(t, "touch sick")
		p.Await(t, "a failed check", func(s *proto.Sandbox) bool { return s.Health == proto.Degraded })
		if out := sup.Shell(t, p.expect(t, proto.CauseDegraded, "", "health command").Next).OK(t); !strings.Contains(out, "No such file") {
			t.Errorf("the next command does not show why:\n%s", out)
		}
	})

	scenario("disk_full by an upload", harness.Busybox, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: "/data", Size: 4 << 20}}}, func(t *testing.T, p patient) {
		ctx := client.WithRequestID(harness.Context(t), "culprit")
		harness.Must(p.WriteFile(ctx, proto.FileQuery{Path: "/data/big"}, bytes.NewReader(make([]byte, 7<<19))))(t)
		p.Run(t, "dd", "if=/dev/zero", "of=/data/small", "bs=1M", "count=1")
		p.obey(t, p.expect(t, proto.CauseDiskFull, "culprit", "/data"))
	})

	t.Run("oom while no supervisor runs, and then a kill", func(t *testing.T) {
		t.Parallel()
		own := harness.StartSupervisor(t, harness.Options{})
		p := patient{own.Create(t, harness.Debian, small), own}
		p.detach(t, "culprit", "until [ -e go ]; do sleep 0.05; done; head -c 400M /dev/zero | tail -n 1")
		p.detach(t, "bystander", "sleep 600")
		container := p.Container(t)
		own.Kill()
		own.Docker(t, "exec", container, "sh", "-c", "touch /workspace/go; until grep -q oom_killed /var/log/bulkhead/command.log; do sleep 0.05; done")
		own.Docker(t, "kill", container)
		own.Start(t)
		p.recovered(t)
		findings := p.diagnosis(t).Findings
		if len(findings) != 2 || findings[0].Cause != proto.CauseKilledExternally {
			t.Fatalf("got %+v", findings)
		}
		p.expect(t, proto.CauseOOM, "culprit", "was killed for memory", "--at", findings[1].At.Format(time.RFC3339Nano))
	})

	scenario("system_damage", harness.Debian, small, func(t *testing.T, p patient) {
		p.Sh(t, "echo '127.0.0.1 db' >> /etc/hosts")
		p.commit(t, "rm /lib/*-linux-gnu/libselinux.so*")
		p.Sh(t, "echo still here")
		p.Run(t, "ls")
		p.obey(t, p.expect(t, proto.CauseSystemDamage, "culprit", "libselinux"))
		p.Sh(t, "ls")
	})

	t.Run("start_failed", func(t *testing.T) {
		t.Parallel()
		shared := harness.Dir(t)
		p := admit(t, sup, harness.Busybox, proto.Spec{Mounts: []proto.Mount{{Source: shared, Target: "/shared"}}})
		sup.CLI(t, "stop", p.Name()).OK(t)
		harness.Check(t, os.Remove(shared))
		if out := sup.CLI(t, "start", p.Name()); out.Code == 0 {
			t.Fatalf("it started without the source of its mount: %s", out)
		}
		finding := p.expect(t, proto.CauseStartFailed, "", shared)
		harness.Eventually(t, "the failure of the start, in history", func() error {
			calls := harness.Must(p.History(harness.Context(t), proto.TimelineQuery{Last: 2}))(t)
			if stop, start := calls[0], calls[1]; stop.Status != http.StatusOK || start.Error == nil {
				return fmt.Errorf("%+v", calls)
			}
			return nil
		})
		harness.Check(t, os.Mkdir(shared, 0o755))
		p.obey(t, finding)
	})

	t.Run("expired", func(t *testing.T) {
		t.Parallel()
		p := patient{sup.Create(t, harness.Busybox, proto.Spec{TTL: 2000}), sup}
		p.AwaitState(t, proto.StateStopped)
		p.refused(t)
		sup.Shell(t, p.expect(t, proto.CauseExpired, "", "before a call was made").Next).OK(t)
	})

	t.Run("engine_restart", func(t *testing.T) {
		t.Parallel()
		host := harness.StartHost(t)
		p := admit(t, harness.StartSupervisor(t, harness.Options{Host: host}), harness.Busybox, small)
		host.StopEngine(t)
		host.StartEngine(t)
		p.recovered(t)
		p.obey(t, p.expect(t, proto.CauseEngineRestart, "", fmt.Sprintf("(%s)", proto.RecoveryStarted)))
	})
}
