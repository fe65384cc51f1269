package e2e

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestBadSettingsAreRefusedWithTheirPlace(t *testing.T) {
	t.Parallel()
	for want, options := range map[string]harness.Options{
		`config.toml:3: unknown key "history.budget"`: {Config: "\uFEFF# mine\r\n[history]\r\nbudget = '1g'\r\n"},
		"config.toml:2: bad value for defaults.pids":  {Config: "[defaults]\npids = 'many'\n"},
		"BULKHEAD_LOG_LEVEL: bad value":               {Env: []string{"BULKHEAD_LOG_LEVEL=loud"}},
		"without a token":                             {Flags: []string{"--listen", "tcp://127.0.0.1:0"}},
		"unknown flag: --state":                       {Flags: []string{"--state", "x"}},
	} {
		if out := harness.Run(t, harness.NewSupervisor(t, options).Daemon(harness.Context(t), t)); out.Code != 78 || !strings.Contains(out.Stderr, want) {
			t.Errorf("want status 78 and %q, got %s", want, out)
		}
	}
}

func TestTheUnitRestartsACrashButNotARefusal(t *testing.T) {
	t.Parallel()
	unit := string(harness.Must(os.ReadFile("../supervisor/packaging/bulkhead.service"))(t))
	if !strings.Contains(unit, "\nRestartPreventExitStatus=78\n") {
		t.Errorf("the unit does not single out the status of a refusal:\n%s", unit)
	}
	sup := harness.StartSupervisor(t, harness.Options{})
	sup.Process.Signal(syscall.SIGABRT) // as the watchdog does
	if <-sup.Process.Ended(); sup.Process.ExitCode() == 78 || sup.Process.ExitCode() == 0 {
		t.Errorf("a crash exits with %d", sup.Process.ExitCode())
	}
	sup.Start(t)
}

func TestSettingsApplyAndDoctorIsClean(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{
		Config: "namespace = 'from-the-file'\n[defaults]\nmemory = '96m'\npids = 100\n",
		Env:    []string{"BULKHEAD_DEFAULTS_PIDS=200", "BULKHEAD_NAMESPACE=from-the-environment"},
	})
	status := sup.Create(t, harness.Static, proto.Spec{}).Info(t)
	if limits := status.Resources.Limits; limits.Memory != 96<<20 || limits.PIDs != 200 || !strings.Contains(status.Container, sup.Namespace) {
		t.Errorf("got %+v in %s", limits, status.Container)
	}
	var names []string
	out := sup.CLI(t, "doctor", "-o", "json")
	for _, check := range harness.JSON[[]proto.Check](t, out) {
		names = append(names, check.Name)
	}
	if want := strings.Fields(`connection supervisor engine cgroups agent workspaces
		sandbox restart process-limit cpu-limit disk-limit memory-limit capacity permissions access disk recording`); out.Code != 0 || !slices.Equal(names, want) {
		t.Errorf("got %s", out)
	}
	for _, proof := range []string{"killed as oom_killed", "refused and named", "kept all its files"} {
		if !strings.Contains(out.Stdout, proof) {
			t.Errorf("doctor does not say %q: %s", proof, out)
		}
	}
	for _, kind := range []string{"container", "volume", "image"} {
		if listed := sup.Docker(t, kind, "ls"); strings.Contains(listed, sup.Namespace+".doctor") {
			t.Errorf("doctor left its %s:\n%s", kind, listed)
		}
	}
	if report := sup.CLI(t, "report", "-o", "json").OK(t); strings.Contains(report, "trial") {
		t.Errorf("doctor's sandbox is in the report: %s", report)
	}
}

func TestTheServiceIsReadyAndAliveWithNoEngine(t *testing.T) {
	t.Parallel()
	dir := harness.Dir(t)
	systemd := harness.Must(net.ListenPacket("unixgram", filepath.Join(dir, "notify")))(t)
	defer systemd.Close()
	sup := harness.StartSupervisor(t, harness.Options{Env: []string{
		"DOCKER_HOST=unix://" + filepath.Join(dir, "absent.sock"), "NOTIFY_SOCKET=" + filepath.Join(dir, "notify"), "WATCHDOG_USEC=800000",
	}})
	harness.Check(t, systemd.SetReadDeadline(time.Now().Add(harness.WaitLimit)))
	for _, want := range []string{"READY=1\n", "WATCHDOG=1\nSTATUS=Waiting for the engine"} {
		message := make([]byte, 1024)
		if n, _, err := systemd.ReadFrom(message); err != nil || !strings.HasPrefix(string(message[:n]), want) {
			t.Fatalf("got %q, %v; want %q", message[:n], err, want)
		}
	}
	if health := harness.Must(sup.Client.Health(harness.Context(t)))(t); health.Health != proto.Degraded || len(health.Problems) == 0 {
		t.Errorf("got %+v", health)
	}
	if _, err := sup.Client.Create(harness.Context(t), proto.Spec{Name: "box", Image: "absent", Pull: proto.PullNever}); !errors.Is(err, proto.CodeEngineUnreachable) {
		t.Errorf("got %v", err)
	}
	if out := sup.CLI(t, "doctor"); out.Code != 1 || !strings.Contains(out.Stdout, "absent.sock") || !strings.Contains(out.Stdout, "hint:") {
		t.Errorf("got %s", out)
	}
}
