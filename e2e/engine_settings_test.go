package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestTheEngineComesFromTheDockerContext(t *testing.T) {
	t.Parallel()
	settings, engine := harness.Dir(t), harness.SharedEngine(t)
	engine.Docker(t, "--config", settings, "context", "create", "gone", "--docker", "host=unix://"+settings+"/gone.sock")
	engine.Docker(t, "--config", settings, "context", "create", "ours", "--docker", "host="+engine.Raw.Address)
	engine.Docker(t, "--config", settings, "context", "use", "gone")
	sup := harness.StartSupervisor(t, harness.Options{Env: []string{"DOCKER_HOST=", "DOCKER_CONFIG=" + settings}, Config: "[docker]\nselinux_labels = false\n"})
	if out := sup.CLI(t, "doctor"); out.Code != 1 || !strings.Contains(out.Stdout, "gone.sock (the Docker context gone)") {
		t.Errorf("got %s", out)
	}

	sup.Options.Env = append(sup.Options.Env, "DOCKER_CONTEXT=ours")
	sup.Restart(t)
	box := sup.Create(t, harness.Static, proto.Spec{})
	if options := sup.Inspect(t, box.Container(t)).HostConfig.SecurityOpt; !slices.Contains(options, "label=disable") {
		t.Errorf("with selinux_labels off, the security options are %q", options)
	}
}
