package hosts

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const publishedAddress = "127.0.0.1:7411"

// documentedRun returns the command in the docs that starts the supervisor in a container.
func documentedRun(t *testing.T) string {
	page := harness.Must(os.ReadFile(filepath.Join(harness.Rig().Root, "docs", "operations.md")))(t)
	command := regexp.MustCompile(`(?m)^docker run --detach --name bulkhead (.*\\\n)*.*`).Find(page)
	if command == nil {
		t.Fatal("operations.md has no such command")
	}
	return string(command)
}

// The supervisor has only a named volume and the engine's socket, so no path of its own means anything to the engine.
func TestSupervisorInAContainer(t *testing.T) {
	host, token := harness.StartHost(t), rand.Text()
	harness.Check(t, host.Raw.Build(t.Context(), "supervisor", "bulkhead-supervisor"))
	api := harness.Must(client.New("tcp://"+publishedAddress, client.WithToken(token), harness.Checked(),
		client.WithDialer(func(ctx context.Context) (net.Conn, error) { return host.Machine.Dial(ctx, "tcp", publishedAddress) })))(t)
	t.Cleanup(api.Close)
	sup := &harness.Supervisor{Engine: host.Engine, Client: api}
	// A user has the engine's socket and the published port, and none of the engine's files.
	asUser := func(script string, env ...string) string {
		t.Helper()
		cmd := exec.CommandContext(harness.Context(t), "unshare", "--mount", "sh", "-ec", "mount -t tmpfs none /var/lib; "+script)
		cmd.Env = rig.Env(append(env, "BULKHEAD_HOST=tcp://"+publishedAddress, "BULKHEAD_TOKEN="+token, "CLI="+harness.Program(t, rig.CLI))...)
		return host.Run(t, cmd).OK(t)
	}
	await := func() {
		t.Helper()
		harness.Eventually(t, "the supervisor", func() error {
			api.Close()
			_, err := api.Health(harness.Context(t))
			return err
		})
	}
	start := func() {
		t.Helper()
		// The test host's engine is not at the usual socket.
		socket := strings.TrimPrefix(host.Raw.Address, "unix://")
		asUser(strings.Replace(documentedRun(t), "/var/run/docker.sock:", socket+":", 1), "DOCKER_HOST="+host.Raw.Address)
		await()
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(host.TryDocker(t, "logs", "--tail", "40", "bulkhead"))
		}
	})
	start()

	if found := asUser("$CLI doctor"); !strings.Contains(found, "refused and named") {
		t.Errorf("doctor did not try every limit:\n%s", found)
	}
	t.Run("any driver", func(t *testing.T) { anydriver.Run(t, sup, proto.Spec{}) })

	box := sup.Create(t, harness.Busybox, proto.Spec{Name: "box"})
	asUser("$CLI exec box -- sh -c 'echo kept >marker'")
	python := strings.TrimSpace(harness.Make(t, "--silent", "--no-print-directory", "python-path"))
	forked := asUser(`$PYTHON -B -c 'import bulkhead; print(bulkhead.Client().get("box").fork(1)[0].exec("cat marker").stdout, end="")'`,
		"PYTHON="+python, "PYTHONPATH="+filepath.Join(harness.Rig().Root, "proto", "python", "src"))
	if forked != "kept\n" {
		t.Errorf("a fork made from Python holds %q", forked)
	}

	wantState := func(after string, restarts int) {
		t.Helper()
		box.Await(t, "running after "+after, func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Restarts == restarts })
		if marker := box.Sh(t, "cat marker"); marker != "kept\n" {
			t.Errorf("after %s the marker reads %q", after, marker)
		}
		calls := harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t)
		if !slices.ContainsFunc(calls, func(c proto.Call) bool { return strings.Contains(c.Summary, "echo kept") }) {
			t.Errorf("after %s the history is %+v", after, calls)
		}
	}
	host.Docker(t, "rm", "--force", "bulkhead")
	start()
	wantState("a new container for the supervisor", 0)
	host.Kill(t)
	host.Boot(t)
	await()
	wantState("a reboot", 1)
}

func TestDoctorNamesAnEngineThatDoesNotSeeTheSupervisorsFiles(t *testing.T) {
	host := harness.StartHost(t)
	for name, hidden := range map[string]func(*harness.Supervisor) string{
		"state": func(s *harness.Supervisor) string { return s.StateDir },
		"run":   func(s *harness.Supervisor) string { return s.RunDir },
	} {
		t.Run(name, func(t *testing.T) {
			sup := harness.NewSupervisor(t, harness.Options{Host: host})
			harness.Program(t, rig.Agent)
			sup.Options.Program = filepath.Join(harness.Dir(t), "apart")
			script := fmt.Sprintf("#!/bin/sh\nexec unshare --mount sh -ec 'mkdir -p %[1]s; mount -t tmpfs -o mode=700 none %[1]s; exec %[2]s \"$@\"' sh \"$@\"\n",
				hidden(sup), harness.Program(t, rig.Supervisor))
			harness.Check(t, os.WriteFile(sup.Options.Program, []byte(script), 0o755))
			sup.Start(t)
			if out := sup.CLI(t, "doctor"); out.Code != 1 || !strings.Contains(out.Stdout, "does not see "+hidden(sup)) || !strings.Contains(out.Stdout, "in a container") {
				t.Errorf("got %s", out)
			}
		})
	}
}
