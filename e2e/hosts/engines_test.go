package hosts

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An engineLab is a host with one engine, a supervisor, and a site on the host's own internet.
type engineLab struct {
	*harness.Supervisor
	host *harness.Host
}

func startEngineLab(t *testing.T, engine rig.PackagedEngine, config string) *engineLab {
	host := harness.StartHostWith(t, engine)
	host.StartInternet(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	return &engineLab{harness.StartSupervisor(t, harness.Options{Host: host, Config: config}), host}
}

func TestPodman5(t *testing.T) { testPodman(t, rig.Podman5, "Podman 5.") }
func TestPodman4(t *testing.T) { testPodman(t, rig.Podman4, "Podman 4.") }

func testPodman(t *testing.T, engine rig.PackagedEngine, product string) {
	t.Parallel()
	lab := startEngineLab(t, engine, "")
	lab.testFeatures(t, product, proto.NetworkTransparent)
	t.Run("a runtime is refused", func(t *testing.T) {
		lab.expectRefusal(t, proto.Spec{Runtime: "runsc"}, proto.CodeUnsupported, "runs every container with")
	})
	t.Run("a volume of unknown origin is not used", func(t *testing.T) {
		volume := "bulkhead." + lab.Namespace + ".heir.workspace"
		lab.Docker(t, "volume", "create", volume)
		lab.expectRefusal(t, proto.Spec{Name: "heir"}, proto.CodeUnsupported, "docker volume rm "+volume)
		lab.Docker(t, "volume", "rm", volume)
	})
	t.Run("an update works or names a rebuild", func(t *testing.T) {
		box := lab.Create(t, harness.Busybox, proto.Spec{})
		_, err := box.Update(harness.Context(t), proto.UpdateRequest{Limits: proto.Limits{CPUs: 1.5}})
		if engine == rig.Podman4 {
			contains(t, fmt.Sprint(err), "has no call for that")
			_, err = box.Rebuild(harness.Context(t), proto.RebuildRequest{Limits: proto.ErrorOf(err).Step.Limits})
		}
		harness.Check(t, err)
		same(t, harness.Must(box.Resources(harness.Context(t)))(t).CPU.Limit, 1.5)
	})
	t.Run("a restart of the service ends no sandbox", func(t *testing.T) {
		box := lab.Create(t, harness.Busybox, proto.Spec{})
		lab.host.StopEngine(t)
		box.AwaitState(t, proto.StateUnknown)
		lab.host.StartEngine(t)
		same(t, box.AwaitState(t, proto.StateRunning).Restarts, 0)
	})
	t.Run("a reboot", lab.testReboot)
}

func TestContainerdStore(t *testing.T) {
	t.Parallel()
	lab := startEngineLab(t, rig.Docker26Containerd, "")
	lab.testFeatures(t, "Docker 26.", proto.NetworkTransparent, "copies")
	t.Run("copies", lab.testCopies)
	t.Run("a reboot", lab.testReboot)
}

// testFeatures has what must work on every engine.
func (lab *engineLab) testFeatures(t *testing.T, product string, network proto.NetworkMode, except ...string) {
	t.Run("doctor", func(t *testing.T) { contains(t, lab.CLI(t, "doctor").Stdout, product) })
	t.Run("any driver", func(t *testing.T) { anydriver.Run(t, lab.Supervisor, proto.Spec{}, except...) })
	t.Run("a delete takes its own volumes and no others", lab.testDelete)
	t.Run("forks", lab.testForks)
	t.Run("a disk limit", lab.testDiskLimit)
	t.Run("ends from outside", lab.testEnds)
	t.Run("network rules", func(t *testing.T) { lab.testNetworkRules(t, network) })
	t.Run("an update while stopped", lab.testUpdateWhileStopped)
	t.Run("features together", lab.testTogether)
	t.Run("a replay of an E2B sandbox", lab.testE2BReplay)
}

func (lab *engineLab) testDelete(t *testing.T) {
	deleted, missing := lab.Create(t, harness.Busybox, proto.Spec{}), lab.Create(t, harness.Busybox, proto.Spec{})
	deleted.Sh(t, "echo old > file")
	missing.Sh(t, "echo kept > file")
	lab.Docker(t, "rm", "--force", missing.Container(t))
	missing.AwaitState(t, proto.StateMissing)
	harness.Must(deleted.Delete(harness.Context(t)))(t)
	if volumes := lab.Docker(t, "volume", "ls", "--quiet"); strings.Contains(volumes, deleted.Name()) {
		t.Errorf("these volumes are left:\n%s", volumes)
	}
	same(t, lab.Create(t, harness.Busybox, proto.Spec{Name: deleted.Name()}).Sh(t, "ls"), "")
	harness.Must(missing.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
	same(t, missing.Sh(t, "cat file"), "kept\n")
}

func (lab *engineLab) testForks(t *testing.T) {
	const look = "cat file /tmp/file /etc/file; stat -c %u:%g file; ls -A /tmp /bin/vi 2>/dev/null || true"
	const prepared = "1\n2\n3\n7:8\n/tmp:\nfile\n"
	box := lab.Create(t, harness.Busybox, proto.Spec{})
	box.Sh(t, "echo 1 > file; echo 2 > /tmp/file; echo 3 > /etc/file; chown 7:8 file; rm /bin/vi")
	snapshot := harness.Must(box.Snapshot(harness.Context(t), harness.Name("state")))(t)
	for _, status := range harness.Must(box.Fork(harness.Context(t), proto.ForkRequest{Count: 2}))(t) {
		fork := lab.Sandbox(t, status.Name)
		same(t, fork.Sh(t, look), prepared)
		same(t, status.Spec.Runtime, box.Info(t).Spec.Runtime)
		fork.Sh(t, "echo changed > file")
		harness.Must(fork.Delete(harness.Context(t)))(t)
	}
	box.Sh(t, "rm file /tmp/file")
	harness.Must(box.Reset(harness.Context(t), snapshot.Name))(t)
	same(t, box.Sh(t, look), prepared)

	// A new supervisor must find the snapshot among the engine's images.
	lab.Restart(t)
	later := lab.Sandbox(t, harness.Name("later"))
	lab.CLI(t, "create", later.Name(), "--from", snapshot.Name).OK(t)
	same(t, later.Sh(t, look), prepared)
}

func (lab *engineLab) testUpdateWhileStopped(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{Memory: 64 << 20}})
	harness.Must(box.Stop(harness.Context(t)))(t)
	for _, memory := range []int64{128 << 20, 64 << 20, 96 << 20} {
		lab.setMemory(t, box, memory)
		same(t, box.Info(t).Resources.Memory, memory)
	}
	harness.Must(box.Start(harness.Context(t)))(t)
	same(t, harness.Must(box.Resources(harness.Context(t)))(t).Memory.Limit, 96<<20)
	harness.Must(box.Delete(harness.Context(t)))(t)
}

// setMemory changes the memory limit, by the hint of its refusal if the engine cannot do it in place.
func (lab *engineLab) setMemory(t *testing.T, box *harness.Sandbox, memory int64) {
	t.Helper()
	_, err := box.Update(harness.Context(t), proto.UpdateRequest{Limits: proto.Limits{Memory: memory}})
	if errors.Is(err, proto.CodeUnsupported) {
		lab.Shell(t, hint.Line(*proto.ErrorOf(err).Step)).OK(t)
	} else {
		harness.Check(t, err)
	}
}

// The host's disk has no quotas. The containerd store takes one all the same, unless a volume asks for it too.
func (lab *engineLab) testDiskLimit(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Storage: proto.StorageEphemeral, Limits: proto.Limits{Disk: 8 << 20}})
	same(t, box.Info(t).Resources.DiskEnforcement, proto.DiskSoft)
	if status := box.Info(t); status.Spec.Runtime == "runsc" {
		contains(t, strings.Join(status.Warnings, "\n"), "no command is cancelled")
		box.Sh(t, "head -c 20000000 /dev/zero > file")
		anydriver.AwaitFinding(t, box, proto.CauseDiskFull, "")
		harness.Must(box.Delete(harness.Context(t)))(t)
		return
	}
	result := box.Run(t, "sh", "-c", "for i in $(seq 200); do head -c 1000000 /dev/zero >> file; sleep 0.3; done")
	if !slices.Contains(result.LimitsHit, proto.LimitDisk) {
		t.Errorf("a writer got %s: %s", result.Outcome, result.Message)
	}
	harness.Must(box.Delete(harness.Context(t)))(t)
}

// The OOM kill comes first, since an engine's flag for it outlasts the run.
func (lab *engineLab) testEnds(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Recover: proto.RecoverManual, Limits: proto.Limits{Memory: 64 << 20}})
	same(t, box.Run(t, "tail", "/dev/zero").Outcome, proto.OutcomeOOMKilled)
	for verb, reason := range map[string]proto.ReasonCode{"kill": proto.ReasonKilledExternally, "stop": proto.ReasonStoppedExternally} {
		lab.Docker(t, verb, box.Container(t))
		same(t, box.AwaitState(t, proto.StateCrashed).StateReason.Code, reason)
		harness.Must(box.Start(harness.Context(t)))(t)
	}
}

func (lab *engineLab) testNetworkRules(t *testing.T, mode proto.NetworkMode) {
	box := lab.Create(t, harness.Busybox, proto.Spec{Allow: []string{"mirror.example.com"}})
	same(t, box.Sh(t, "wget -qO- http://mirror.example.com/"), "hello")
	denied := box.Run(t, "wget", "-qO-", "http://other.example.com/")
	contains(t, denied.Message, "the network rules refused other.example.com")
	same(t, denied.Fault, proto.FaultWorkload)
	same(t, box.Info(t).Network.Mode, mode)
}

func (lab *engineLab) testReboot(t *testing.T) {
	box := lab.Create(t, harness.Busybox, proto.Spec{})
	box.Sh(t, "echo kept | tee file > /tmp/file")
	lab.host.Kill(t)
	lab.host.Boot(t)
	lab.Start(t)
	box.Await(t, "a restart", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts == 1 })
	same(t, box.Sh(t, "cat file /tmp/file"), "kept\nkept\n")
	anydriver.AwaitFinding(t, box, proto.CauseHostReboot, "")
}

// expectRefusal looks for text in the error and its hint, and checks that no container was left.
func (lab *engineLab) expectRefusal(t *testing.T, spec proto.Spec, code proto.Code, texts ...string) {
	t.Helper()
	if spec.Name == "" {
		spec.Name = harness.Name("box")
	}
	spec.Image, spec.Network = lab.Image(t, harness.Busybox), proto.NetworkNone
	_, err := lab.Client.Create(harness.Context(t), spec)
	if !errors.Is(err, code) {
		t.Fatalf("got %v, want the code %s", err, code)
	}
	contains(t, err.Error()+"\n"+proto.ErrorOf(err).Hint, texts...)
	if containers := lab.Docker(t, "ps", "--all", "--format", "{{.Names}}"); strings.Contains(containers, spec.Name) {
		t.Errorf("these containers are left:\n%s", containers)
	}
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("want %q in:\n%s", text, got)
		}
	}
}
