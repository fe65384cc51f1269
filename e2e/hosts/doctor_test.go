package hosts

import (
	"bufio"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var tried = []string{"sandbox", "restart", "process-limit", "cpu-limit", "disk-limit", "memory-limit"}

func TestDoctorProvesEachEngine(t *testing.T) {
	for _, engine := range []rig.PackagedEngine{rig.Docker26Containerd, rig.GVisor, rig.Podman5, rig.Podman4} {
		t.Run(engine.Name, func(t *testing.T) {
			options := harness.Options{Host: harness.StartHostWith(t, engine)}
			if engine == rig.GVisor {
				options.Config = "[defaults]\nruntime = 'runsc'\n"
			}
			sup := harness.StartSupervisor(t, options)
			out := sup.CLI(t, "doctor", "-o", "json")
			var passed []string
			for _, check := range harness.JSON[[]proto.Check](t, out) {
				if t.Log(check); check.Status == proto.CheckOK && slices.Contains(tried, check.Name) {
					passed = append(passed, check.Name)
				}
			}
			if out.Code != 0 || !slices.Equal(passed, tried) {
				t.Errorf("doctor exits with %d, and passed only %q", out.Code, passed)
			}
			for _, list := range [][]string{{"ps", "--all", "--quiet"}, {"volume", "ls", "--quiet"}, {"images", "--quiet"}} {
				if left := sup.Docker(t, list...); left != "" {
					t.Errorf("docker %s shows what doctor left: %s", list[0], left)
				}
			}
			if engine != rig.GVisor {
				return
			}
			sup.Options.Config = "[defaults]\nruntime = 'runsc-plain'\n"
			sup.Restart(t)
			if !slices.ContainsFunc(harness.JSON[[]proto.Check](t, sup.CLI(t, "doctor", "-o", "json")), func(c proto.Check) bool {
				return c.Name == "sandbox" && c.Status == proto.CheckFailed && strings.Contains(c.Hint, "--host-uds=open")
			}) {
				t.Error("a default runtime that lacks its flags does not fail the sandbox with the fix")
			}
		})
	}
}

func TestDoctorRemovesWhatACrashLeft(t *testing.T) {
	sup := harness.StartSupervisor(t, harness.Options{Host: harness.StartHost(t), Env: []string{"BULKHEAD_READ_ONLY_TOKEN=only-for-reading"}})
	containers := func() string { return sup.Docker(t, "ps", "--all", "--quiet") }
	events := sup.Raw.Command(harness.Context(t), "events", "--since", "1", "--filter", "event=start", "--format", "{{.Actor.ID}}")
	starts := bufio.NewScanner(harness.Must(events.StdoutPipe())(t))
	harness.Check(t, events.Start())
	doctor := sup.Command(t, "doctor")
	harness.Check(t, doctor.Start())
	starts.Scan()
	sup.Kill()
	_, _, _ = events.Process.Kill(), events.Wait(), doctor.Wait() // Neither ends well.
	sup.Start(t)

	reader := sup.Command(t, "doctor")
	reader.Env = append(reader.Env, "BULKHEAD_TOKEN=only-for-reading")
	if found := harness.Run(t, reader).OK(t); !strings.Contains(found, "this token is read-only") || containers() == "" {
		t.Errorf("a read-only caller changed something, or the crash left nothing:\n%s", found)
	}
	if listed := harness.Must(sup.Client.Sandboxes(harness.Context(t), proto.SandboxQuery{}))(t); len(listed) > 0 {
		t.Errorf("the supervisor adopted %+v", listed)
	}
	if sup.CLI(t, "doctor").OK(t); containers() != "" {
		t.Error("a container is left")
	}
}
