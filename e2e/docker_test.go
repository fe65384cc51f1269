package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestDockerAnyDriverScenarios(t *testing.T) {
	t.Parallel()
	anydriver.Run(t, harness.Shared(t), proto.Spec{})
}

func TestDockerContainer(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	image := sup.Image(t, harness.Busybox.With(harness.Variant{
		User: "1000:1000", Entrypoint: []string{"false"}, Cmd: []string{"x"}, Labels: map[string]string{"own": "label"},
	}))
	box := sup.Create(t, harness.Busybox, proto.Spec{
		Image: image, Env: map[string]string{"KEY": "hunter2"}, Command: []string{"true", "hunter2"}, HealthCommand: "true hunter2",
	})

	t.Run("gains nothing", func(t *testing.T) {
		c := sup.Inspect(t, box.Container(t))
		host := c.HostConfig
		if host.Privileged || len(host.CapAdd)+len(host.SecurityOpt) > 0 || host.Memory == 0 || host.MemorySwap != host.Memory || *host.PidsLimit <= 0 {
			t.Errorf("the container has privileges, swap or no limit: %+v", host)
		}
		if labels := fmt.Sprint(c.Config.Labels); strings.Contains(labels, "hunter2") {
			t.Errorf("a secret is in the labels: %s", labels)
		}
	})

	t.Run("cannot change its link or agent", func(t *testing.T) {
		for _, path := range []string{"/.bulkhead/link/link.sock", "/.bulkhead/bulkhead-agent"} {
			if box.Do(t, proto.ExecRequest{User: "0", Argv: []string{"rm", path}}).ExitStatus() == 0 {
				t.Errorf("root removed %s", path)
			}
		}
	})

	t.Run("commit leaves Bulkhead out", func(t *testing.T) {
		box.Sh(t, "echo installed > /tmp/tool")
		made := harness.Must(box.Commit(harness.Context(t), "localhost/"+harness.Name("commit")))(t)
		settings := func(image string) string {
			return sup.Docker(t, "image", "inspect", "--format", "{{json .Config}}", image)
		}
		if diff := cmp.Diff(settings(image), settings(made.Ref)); diff != "" {
			t.Errorf("the image's settings differ from its parent's:\n%s", diff)
		}
		whole := sup.Docker(t, "image", "inspect", made.ID) + sup.Docker(t, "history", "--no-trunc", made.ID)
		if strings.Contains(whole, "hunter2") || strings.Contains(whole, sup.Namespace) {
			t.Errorf("the image tells of the sandbox:\n%s", whole)
		}
		got := sup.Docker(t, "run", "--rm", "--name", harness.Name("plain"), "--network", "none", "--entrypoint", "sh", made.Ref,
			"-c", "cat /tmp/tool; ls /var/log/bulkhead")
		if got != "installed" {
			t.Errorf("the image holds %q, want the file and no log", got)
		}
		if got := sup.Create(t, harness.Busybox, proto.Spec{Image: made.Ref}).Sh(t, "cat /tmp/tool; id -u"); got != "installed\n1000\n" {
			t.Errorf("a sandbox of the image says %q", got)
		}
	})

	t.Run("leaves no volume", func(t *testing.T) {
		harness.Must(box.Stop(harness.Context(t)))(t)
		sup.Docker(t, "rm", box.Container(t))
		harness.Must(box.Delete(harness.Context(t)))(t)
		if left := sup.Docker(t, "volume", "ls", "--quiet", "--filter", "label=bulkhead.sandbox="+box.Name()); left != "" {
			t.Errorf("left behind: %s", left)
		}
	})
}

func TestDockerRefusals(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	for says, spec := range map[string]proto.Spec{
		"absent-network":     {Network: "absent-network"},
		"/absent/source":     {Network: proto.NetworkNone, Mounts: []proto.Mount{{Source: "/absent/source", Target: "/data"}}},
		"place of the agent": {Network: proto.NetworkNone, Tmpfs: []proto.Tmpfs{{Path: "/.bulkhead", Size: 1 << 20}}},
	} {
		spec.Name, spec.Image = harness.Name("box"), sup.Image(t, harness.Busybox)
		_, err := sup.Client.Create(harness.Context(t), spec)
		if err == nil || !strings.Contains(err.Error(), says) || proto.ErrorOf(err).Hint == "" {
			t.Errorf("want an error with %q and a hint, got %+v", says, proto.ErrorOf(err))
		}
		filter := "label=bulkhead.sandbox=" + spec.Name
		if left := sup.Docker(t, "ps", "-aq", "--filter", filter) + sup.Docker(t, "volume", "ls", "-q", "--filter", filter); left != "" {
			t.Errorf("%s left behind: %s", says, left)
		}
	}
}

func TestDockerRefusesADynamicAgent(t *testing.T) {
	t.Parallel()
	dir := harness.Dir(t)
	// Any dynamically linked program will do, since it is never run.
	harness.Shared(t).Shell(t, fmt.Sprintf("cp %s %[2]s && cp /bin/bash %[2]s/bulkhead-agent", harness.Program(t, rig.Supervisor), dir)).OK(t)
	sup := harness.StartSupervisor(t, harness.Options{Program: filepath.Join(dir, string(rig.Supervisor))})
	_, err := sup.Client.Create(harness.Context(t), proto.Spec{Name: "box", Image: sup.Image(t, harness.Busybox), Network: proto.NetworkNone})
	if !errors.Is(err, proto.CodeAgentUnusable) || !strings.Contains(proto.ErrorOf(err).Hint, "CGO_ENABLED=0") {
		t.Errorf("got %+v", proto.ErrorOf(err))
	}
	if out := sup.CLI(t, "doctor"); out.Code == 0 || !strings.Contains(out.Stdout, "dynamically linked") {
		t.Errorf("doctor: %s", out)
	}
}

// The host has a bridge, which the shared engine may lack.
func TestDockerGroupMember(t *testing.T) {
	t.Parallel()
	host := harness.StartHost(t, "--group", "4343")
	sup := harness.NewSupervisor(t, harness.Options{Host: host, Program: filepath.Join(harness.Dir(t), "as-member"), Env: []string{"HOME=/nonexistent"}})
	harness.Program(t, rig.Agent)
	script := fmt.Sprintf("#!/bin/sh -e\nmkdir -p %[1]s; chown -R 4242 %[1]s %[2]s\nexec setpriv --reuid 4242 --regid 4242 --groups 4343 %[3]s \"$@\"\n",
		sup.RunDir, filepath.Dir(sup.StateDir), harness.Program(t, rig.Supervisor))
	harness.Check(t, os.WriteFile(sup.Options.Program+".text", []byte(script), 0o644))
	host.Sh(t, fmt.Sprintf("install %[1]s.text %[1]s", sup.Options.Program))
	sup.Start(t)

	sup.CLI(t, "create", "box", "--image", sup.Image(t, harness.Busybox), "--disk", "64m").OK(t)
	box := sup.Sandbox(t, "box")
	if ports := sup.Docker(t, "port", box.Container(t)); ports != "" || box.Info(t).Endpoints.IP == "" {
		t.Errorf("want an address and no published port, got %+v and %q", box.Info(t).Endpoints, ports)
	}
	if listening := box.Sh(t, "cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | grep -c ' 0A ' || true"); listening != "0\n" {
		t.Errorf("%s ports listen in the sandbox", listening)
	}

	// Such a user cannot look into a volume, so the engine must measure it.
	box.Sh(t, "dd if=/dev/zero of=data bs=1M count=20")
	box.Await(t, "a measure of the disk", func(b *proto.Sandbox) bool {
		return b.Resources.DiskEnforcement == proto.DiskQuota || b.Resources.DiskUsed >= 20<<20
	})

	// A running container keeps the directory that it mounted, so a new one is no use to it.
	sup.Stop(t)
	host.Sh(t, "rm -r "+sup.RunDir)
	sup.Start(t)
	box.Await(t, "a restart", func(b *proto.Sandbox) bool { return b.State == proto.StateRunning && b.Restarts == 1 })
	box.Sh(t, "test -s data")
}
