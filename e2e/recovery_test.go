package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// markedBox makes a sandbox whose workspace holds its own name.
func markedBox(t *testing.T, sup *harness.Supervisor, spec proto.Spec) *harness.Sandbox {
	t.Helper()
	box := sup.Create(t, harness.Busybox, spec)
	box.Sh(t, "echo "+box.Name()+" > /workspace/marker")
	return box
}

// expectMarker waits for the sandbox to run, and checks what markedBox wrote.
func expectMarker(t *testing.T, box *harness.Sandbox) *proto.Sandbox {
	t.Helper()
	status := box.AwaitState(t, proto.StateRunning)
	if got := box.Sh(t, "cat /workspace/marker"); got != box.Name()+"\n" {
		t.Fatalf("the marker of %s is %q", box.Name(), got)
	}
	return status
}

func awaitReason(t *testing.T, box *harness.Sandbox, state proto.State, code proto.ReasonCode) *proto.Sandbox {
	t.Helper()
	return box.Await(t, fmt.Sprintf("%s (%s)", state, code), func(s *proto.Sandbox) bool {
		return s.State == state && s.StateReason != nil && s.StateReason.Code == code
	})
}

func awaitRestarts(t *testing.T, box *harness.Sandbox, restarts int) *proto.Sandbox {
	t.Helper()
	return box.Await(t, fmt.Sprint("restart ", restarts), func(s *proto.Sandbox) bool {
		return s.State == proto.StateRunning && s.Restarts == restarts
	})
}

// followHint runs the hint of a state, which must end with a running sandbox and its marker.
func followHint(t *testing.T, sup *harness.Supervisor, box *harness.Sandbox, state proto.State, code proto.ReasonCode, via proto.Recovery) {
	t.Helper()
	hint := awaitReason(t, box, state, code).Hint
	if hint == "" {
		t.Fatalf("%s (%s) has no hint", state, code)
	}
	sup.Shell(t, hint).OK(t)
	if status := box.Info(t); status.State != proto.StateRunning || status.RecoveredVia != via {
		t.Fatalf("after %q it is %s, via %q; want running, via %q", hint, status.State, status.RecoveredVia, via)
	}
	expectMarker(t, box)
}

func expectRefusal(t *testing.T, box *harness.Sandbox, code proto.Code, hint string) {
	t.Helper()
	_, err := box.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"true"}})
	if !errors.Is(err, code) || !strings.Contains(proto.ErrorOf(err).Hint, hint) {
		t.Fatalf("exec gave %+v, want %s with a hint of %q", proto.ErrorOf(err), code, hint)
	}
}

func lifecycleEvents(t *testing.T, box *harness.Sandbox, kind proto.EventType) []proto.Event {
	t.Helper()
	return harness.Must(box.Events(harness.Context(t), proto.TimelineQuery{Kinds: []string{string(kind)}}))(t)
}

func expectPreemptions(t *testing.T, box *harness.Sandbox, want ...proto.ReasonCode) {
	t.Helper()
	harness.Eventually(t, box.Name()+": its unasked ends", func() error {
		var got []proto.ReasonCode
		for _, event := range lifecycleEvents(t, box, proto.EventPreempted) {
			got = append(got, event.Reason.Code)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("they are %v, want %v", got, want)
		}
		return nil
	})
}

func containersOf(t *testing.T, sup *harness.Supervisor, name string) []string {
	t.Helper()
	return strings.Fields(sup.Docker(t, "ps", "--all", "--format", "{{.Names}}",
		"--filter", "label=bulkhead.namespace="+sup.Namespace, "--filter", "label=bulkhead.sandbox="+name))
}

func volumesOf(t *testing.T, sup *harness.Supervisor, name string) []string {
	t.Helper()
	// Given two labels, Podman 4 lists the volumes that have either.
	with := func(label string) []string {
		return strings.Fields(sup.Docker(t, "volume", "ls", "--quiet", "--filter", "label="+label))
	}
	ours := with("bulkhead.namespace=" + sup.Namespace)
	return slices.DeleteFunc(with("bulkhead.sandbox="+name), func(volume string) bool { return !slices.Contains(ours, volume) })
}

func TestEveryHintWorks(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	t.Run("a container", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{Recover: proto.RecoverManual, Storage: proto.StorageEphemeral})
		container := box.Container(t)

		harness.Must(box.Pause(harness.Context(t)))(t)
		followHint(t, sup, box, proto.StatePaused, proto.ReasonPausedByUser, proto.RecoveryUnpaused)

		harness.Must(box.Stop(harness.Context(t)))(t)
		expectRefusal(t, box, proto.CodeSandboxNotRunning, "bulkhead start")
		followHint(t, sup, box, proto.StateStopped, proto.ReasonStoppedByUser, proto.RecoveryStarted)

		sup.Docker(t, "pause", container)
		expectRefusal(t, box, proto.CodeSandboxPaused, "bulkhead start")
		sup.Docker(t, "unpause", container)
		expectMarker(t, box)
		sup.Docker(t, "pause", container)
		followHint(t, sup, box, proto.StatePaused, proto.ReasonPausedExternally, proto.RecoveryUnpaused)

		sup.Docker(t, "kill", container)
		awaitReason(t, box, proto.StateCrashed, proto.ReasonKilledExternally)
		sup.Docker(t, "rename", container, container+"-backup-1700000000")
		sup.Docker(t, "create", "--name", container+"-backup-999", "--label", "bulkhead.namespace="+sup.Namespace,
			"--label", "bulkhead.sandbox="+box.Name(), sup.Image(t, harness.Busybox), "true")
		followHint(t, sup, box, proto.StateCrashed, proto.ReasonKilledExternally, proto.RecoveryRestoredBackup)

		sup.Docker(t, "stop", container)
		followHint(t, sup, box, proto.StateCrashed, proto.ReasonStoppedExternally, proto.RecoveryStarted)
		sup.Docker(t, "stop", container)
		box.AwaitState(t, proto.StateCrashed)
		sup.Docker(t, "start", container)
		expectMarker(t, box)
		if got := containersOf(t, sup, box.Name()); len(got) != 2 {
			t.Fatalf("the containers are %v; want the original and the backup", got)
		}

		sup.Docker(t, "rm", "--force", container+"-backup-999", container)
		hint := box.AwaitState(t, proto.StateMissing).Hint
		if _, err := box.Rebuild(harness.Context(t), proto.RebuildRequest{}); !errors.Is(err, proto.CodeBackupFailed) || !strings.Contains(hint, "workspace is gone") {
			t.Fatalf("with the workspace gone, rebuild gave %v, and the hint is %q", err, hint)
		}
		sup.Shell(t, hint).OK(t)
		box.Sh(t, "test ! -e /workspace/marker")
	})
	t.Run("a volume", func(t *testing.T) {
		t.Parallel()
		data := filepath.Join(harness.Dir(t), "data")
		harness.Check(t, os.Mkdir(data, 0o755))
		box := markedBox(t, sup, proto.Spec{Recover: proto.RecoverManual, Mounts: []proto.Mount{{Source: data, Target: "/data"}}})

		harness.Must(box.Stop(harness.Context(t)))(t)
		harness.Check(t, os.Remove(data))
		if _, err := box.Start(harness.Context(t)); err == nil || !strings.Contains(err.Error(), data) {
			t.Fatalf("with a mount's source gone, start gave %v", err)
		}
		harness.Check(t, os.Mkdir(data, 0o755))
		followHint(t, sup, box, proto.StateFailed, proto.ReasonStartFailed, proto.RecoveryStarted)

		sup.Docker(t, "rm", "--force", box.Container(t))
		box.AwaitState(t, proto.StateMissing)
		if _, err := box.Start(harness.Context(t)); !errors.Is(err, proto.CodeSandboxMissing) {
			t.Fatalf("start gave %v", err)
		}
		followHint(t, sup, box, proto.StateMissing, proto.ReasonRemovedExternally, "")

		t.Log("a container that was renamed runs on, and gets no more calls")
		renamed := harness.Name("renamed")
		sup.Docker(t, "rename", box.Container(t), renamed)
		defer sup.Docker(t, "rm", "--force", renamed)
		followHint(t, sup, box, proto.StateMissing, proto.ReasonRemovedExternally, "")
		if got, want := strings.TrimSpace(box.Sh(t, "hostname")), sup.Inspect(t, box.Container(t)).Config.Hostname; got != want {
			t.Errorf("a command ran in %s, and the sandbox's container is %s", got, want)
		}
	})
}

func TestRecoveryByItself(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: `[lifecycle]
		probe_interval = "100ms"
		probe_timeout = "1s"
		failure_threshold = 2
		unresponsive_grace = "2s"
		pause_grace = "5s"`})

	t.Run("a crash loop ends in quarantine", func(t *testing.T) {
		t.Parallel()
		sup := harness.StartSupervisor(t, harness.Options{Config: `[lifecycle]
			backoff = "50ms"
			crash_limit = 3
			stable_after = "1h"`})
		box := markedBox(t, sup, proto.Spec{Command: []string{"sh", "-c", "echo run >> /workspace/runs; exec sleep 1d"}})
		container := box.Container(t)
		mainRan := func(times int) {
			box.Sh(t, fmt.Sprintf("until [ $(wc -l < runs) = %d ]; do sleep 0.05; done", times))
		}
		mainRan(1)
		box.Do(t, proto.ExecRequest{Session: "shell", Script: "true"})
		sup.Docker(t, "kill", container)
		awaitRestarts(t, box, 1)
		mainRan(2)
		if report := box.Do(t, proto.ExecRequest{Session: "shell", Script: "true"}).Session; !strings.Contains(report.Notice, "lost") {
			t.Errorf("the old session is reported as %+v", report)
		}
		sup.Docker(t, "stop", container)
		if via := awaitRestarts(t, box, 2).RecoveredVia; via != proto.RecoveryStarted {
			t.Errorf("it recovered via %q", via)
		}
		mainRan(3)
		sup.Docker(t, "kill", container)
		box.AwaitState(t, proto.StateQuarantined)
		expectPreemptions(t, box, proto.ReasonKilledExternally, proto.ReasonStoppedExternally, proto.ReasonKilledExternally)
		expectRefusal(t, box, proto.CodeSandboxNotRunning, "bulkhead start")
		followHint(t, sup, box, proto.StateQuarantined, proto.ReasonCrashLoop, proto.RecoveryStarted)
	})
	t.Run("a sandbox that a command has made unable to start", func(t *testing.T) {
		t.Parallel()
		sup := harness.StartSupervisor(t, harness.Options{Config: "[lifecycle]\nbackoff = '1ms'\ncrash_limit = 2"})
		image := sup.Image(t, harness.Busybox.With(harness.Variant{Files: map[string]string{"/etc/passwd": "ada:x:1000:1000::/:/bin/sh\n"}}))
		box := markedBox(t, sup, proto.Spec{Image: image, User: "ada", Storage: proto.StorageEphemeral})
		box.Do(t, proto.ExecRequest{Argv: []string{"rm", "/etc/passwd"}, User: "0"})
		sup.Docker(t, "kill", box.Container(t))
		hint := box.AwaitState(t, proto.StateQuarantined).Hint
		_, err := box.Start(harness.Context(t))
		if failure := proto.ErrorOf(err); err == nil || !strings.Contains(failure.Hint, "bulkhead rebuild") || box.Info(t).Hint != hint {
			t.Errorf("quarantine hints at %q, and a start gave %+v", hint, failure)
		}
		followHint(t, sup, box, proto.StateFailed, proto.ReasonStartFailed, "")
	})
	t.Run("a pause outlasts every health limit and is undone", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{})
		sup.Docker(t, "pause", box.Container(t))
		box.Await(t, "unpaused", func(s *proto.Sandbox) bool { return s.RecoveredVia == proto.RecoveryUnpaused })
		if status := expectMarker(t, box); status.Restarts != 0 || len(lifecycleEvents(t, box, proto.EventHealthChanged)) != 0 {
			t.Errorf("the pause was taken for ill health: %+v", status)
		}
	})
	for _, mode := range []proto.Recover{proto.RecoverAuto, proto.RecoverManual} {
		t.Run("a frozen agent under "+string(mode), func(t *testing.T) {
			t.Parallel()
			box := markedBox(t, sup, proto.Spec{Recover: mode})
			sup.Docker(t, "kill", "--signal", "STOP", box.Container(t))
			if mode == proto.RecoverManual {
				followHint(t, sup, box, proto.StateRunning, proto.ReasonAgentUnresponsive, proto.RecoveryStarted)
			}
			box.Await(t, "a restart", func(s *proto.Sandbox) bool { return s.Restarts > 0 })
			expectMarker(t, box)
			if events := lifecycleEvents(t, box, proto.EventHealthChanged); len(events) == 0 || events[0].Health != proto.Unresponsive {
				t.Errorf("its changes of health are %+v", events)
			}
		})
	}
}

func TestSandboxesOutliveTheirSupervisor(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{})
	running := markedBox(t, sup, proto.Spec{
		Env: map[string]string{"KEY": "value"}, Labels: map[string]string{"team": "rl"}, Limits: proto.Limits{Memory: 64 << 20},
		Command: []string{"sleep", "1d"}, HealthCommand: "true", TTL: proto.MillisOf(time.Hour),
	})
	paused, stopped, removed := markedBox(t, sup, proto.Spec{}), markedBox(t, sup, proto.Spec{}), markedBox(t, sup, proto.Spec{})
	harness.Must(paused.Pause(harness.Context(t)))(t)
	before := running.Info(t)

	t.Log("a second supervisor is refused")
	for _, own := range [][]string{
		{"--namespace", harness.Name("other"), "--run-dir", harness.Dir(t)},
		{"--state-dir", harness.Dir(t), "--run-dir", harness.Dir(t)},
		{"--state-dir", harness.Dir(t), "--namespace", harness.Name("other")},
	} {
		second := sup.Daemon(harness.Context(t), t)
		second.Args = append(second.Args, own...)
		if out := harness.Run(t, second); out.Code == 0 || !strings.Contains(out.Stderr, "another supervisor") {
			t.Errorf("with only %s of its own: %s", own, out)
		}
	}

	t.Log("much happens while it is dead")
	job := harness.Must(running.Detach(harness.Context(t), proto.ExecRequest{Script: "until [ -e go ]; do sleep 0.1; done; echo done"}))(t)
	gone, restarted := removed.Container(t), stopped.Container(t)
	sup.Kill()
	sup.Docker(t, "rm", "--force", gone)
	sup.Docker(t, "restart", restarted)
	sup.Start(t)
	expectRefusal(t, removed, proto.CodeSandboxMissing, "bulkhead rebuild")
	awaitRestarts(t, stopped, 1)
	expectPreemptions(t, stopped, proto.ReasonStoppedExternally)
	harness.Must(stopped.Stop(harness.Context(t)))(t)

	t.Log("its store is lost")
	sup.Stop(t)
	harness.Check(t, os.RemoveAll(sup.StateDir))
	stranger := harness.Name("stranger")
	sup.Docker(t, "create", "--name", stranger, "--label", "bulkhead.namespace="+sup.Namespace, "--label", "bulkhead.sandbox=stranger", sup.Image(t, harness.Busybox), "true")
	sup.Start(t)
	for box, state := range map[*harness.Sandbox]proto.State{running: proto.StateRunning, paused: proto.StatePaused, stopped: proto.StateStopped, removed: proto.StateMissing} {
		if via := box.AwaitState(t, state).RecoveredVia; via != proto.RecoveryAdopted {
			t.Errorf("the %s sandbox came back via %q", state, via)
		}
	}
	if list := harness.Must(sup.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{}))(t); len(list) != 4 {
		t.Errorf("it has %d sandboxes; a stranger's container may be among them", len(list))
	}
	after := running.Info(t)
	if diff := cmp.Diff(before.Spec, after.Spec); diff != "" || after.ID != before.ID || after.RunID != before.RunID || after.Restarts != 0 {
		t.Errorf("it was adopted as %+v\n%s", after, diff)
	}
	running.Sh(t, "touch go")
	if result := harness.Must(running.Wait(harness.Context(t), job.ID))(t); result.Stdout != "done\n" {
		t.Errorf("the command that ran throughout gave %+v", result)
	}
	followHint(t, sup, paused, proto.StatePaused, proto.ReasonAdopted, proto.RecoveryUnpaused)
	followHint(t, sup, stopped, proto.StateStopped, proto.ReasonAdopted, proto.RecoveryStarted)
	followHint(t, sup, removed, proto.StateMissing, proto.ReasonRemovedExternally, "")

	t.Log("its run directory is lost")
	sup.Stop(t)
	harness.Check(t, os.RemoveAll(sup.RunDir))
	sup.Start(t)
	awaitRestarts(t, running, 1)
	expectMarker(t, running)
}

func TestEngineOutageAndReboot(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t)
	sup := harness.StartSupervisor(t, harness.Options{Host: host})
	running := markedBox(t, sup, proto.Spec{Storage: proto.StorageEphemeral})
	sup.Docker(t, "network", "create", "project")
	paused, stopped := markedBox(t, sup, proto.Spec{}), markedBox(t, sup, proto.Spec{Network: "project"})
	harness.Must(stopped.Stop(harness.Context(t)))(t)
	// As `docker compose down` and `up` would.
	sup.Docker(t, "network", "rm", "project")
	sup.Docker(t, "network", "create", "project")

	host.StopEngine(t)
	for _, box := range []*harness.Sandbox{running, stopped} {
		awaitReason(t, box, proto.StateUnknown, proto.ReasonEngineUnreachable)
	}
	expectRefusal(t, stopped, proto.CodeEngineUnreachable, "engine")
	_, createErr := sup.Client.Create(harness.Context(t), proto.Spec{Name: "late", Image: running.Info(t).Image})
	_, deleteErr := stopped.Delete(harness.Context(t))
	_, statusErr := sup.Client.Sandbox("late").Status(harness.Context(t))
	if !errors.Is(createErr, proto.CodeEngineUnreachable) || !errors.Is(deleteErr, proto.CodeEngineUnreachable) || !errors.Is(statusErr, proto.CodeSandboxNotFound) {
		t.Errorf("with no engine, create gave %v, delete %v, and status after the create %v", createErr, deleteErr, statusErr)
	}
	host.StartEngine(t)
	awaitRestarts(t, running, 1)
	awaitRestarts(t, paused, 1)
	harness.Must(paused.Pause(harness.Context(t)))(t)

	host.Kill(t)
	host.Boot(t)
	sup.Start(t)
	awaitRestarts(t, running, 2)
	expectMarker(t, running)
	awaitReason(t, paused, proto.StatePaused, proto.ReasonPausedByUser)
	for _, box := range []*harness.Sandbox{running, paused} {
		expectPreemptions(t, box, proto.ReasonEngineRestart, proto.ReasonHostReboot)
	}
	expectPreemptions(t, stopped)
	followHint(t, sup, paused, proto.StatePaused, proto.ReasonPausedByUser, proto.RecoveryUnpaused)
	followHint(t, sup, stopped, proto.StateStopped, proto.ReasonStoppedByUser, proto.RecoveryStarted)
	if networks := sup.Inspect(t, stopped.Container(t)).NetworkSettings.Networks; len(networks) != 1 || networks["project"] == nil {
		t.Errorf("it is on the networks %v", networks)
	}
}
