package k8s

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (s scene) wantClean(t *testing.T, way string) {
	checks := harness.Must(s.sup.Client.Doctor(harness.Context(t)))(t)
	if slices.ContainsFunc(checks, func(c proto.Check) bool { return c.Status == proto.CheckFailed }) {
		t.Errorf("a check failed: %+v", checks)
	}
	wantText(t, fmt.Sprint(checks), "agents by "+way, "admits a sandbox's pod", "killed as oom_killed", "kept its workspace")
}

func (s scene) missingRight(t *testing.T) {
	out := s.sup.CLI(t, "doctor")
	if out.Code == 0 {
		t.Error("doctor passed, though the supervisor may not forward ports")
	}
	wantText(t, out.Stdout, "may not create pods/portforward", "outside.yaml")
	s.kubectl(t, "apply", "-f", manifest("outside.yaml"))
	harness.Eventually(t, "the new right", func() error { return failed(s.sup.CLI(t, "doctor")) })
	s.wantClean(t, "port-forward")
}

// owned lists a sandbox's objects by kind.
func (s scene) owned(t *testing.T, box *harness.Sandbox) string {
	return s.kubectl(t, "get", "pods,secrets,pvc,networkpolicies", "--selector", "bulkhead.sandbox="+box.Name(), "--output", "jsonpath={.items[*].kind}")
}

func (s scene) objects(t *testing.T) {
	spec := s.spec(t, proto.Spec{})
	out := s.sup.CLI(t, "create", spec.Name, "--image", spec.Image, "--network", "none", "--memory", "128m", "--cpus", "0.5",
		"--env", "KEY=hunter2", "--tmpfs", "/scratch:8m")
	out.OK(t)
	wantText(t, out.Stderr, "only /workspace is kept", "network plugin")
	box := s.sup.Sandbox(t, spec.Name)
	pod := "pod/" + box.Container(t)

	want(t, "objects", s.owned(t, box), "Pod Secret PersistentVolumeClaim NetworkPolicy")
	want(t, "QoS class", s.field(t, pod, ".status.qosClass"), "Guaranteed")
	want(t, "address", box.Info(t).Endpoints.IP, s.field(t, pod, ".status.podIP"))
	if strings.Contains(s.kubectl(t, "get", pod, "--output", "yaml"), "hunter2") {
		t.Error("the pod shows a value of the environment")
	}
	want(t, "service account", box.Run(t, "ls", "/var/run/secrets").ExitStatus(), 1)
	wantText(t, box.Sh(t, "grep /scratch /proc/mounts"), "tmpfs", "size=8192k")

	// The test cluster enforces no policy, which shows that the token alone keeps others out.
	stranger := harness.Must(client.NewAgent("tcp://"+box.Info(t).Endpoints.IP+":28471", client.WithDialer(s.dialer(box.Info(t).Endpoints.IP+":28471"))))(t)
	defer stranger.Close()
	if _, err := stranger.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"true"}}); !errors.Is(err, proto.CodeUnauthorized) {
		t.Errorf("a caller with no token got: %v", err)
	}

	box.Sh(t, "echo kept > marker; echo lost > /tmp/other")
	harness.Must(box.Stop(harness.Context(t)))(t)
	want(t, "objects when stopped", s.owned(t, box), "Secret PersistentVolumeClaim NetworkPolicy")
	harness.Must(box.Start(harness.Context(t)))(t)
	want(t, "files after a stop", box.Sh(t, "cat marker; ls /tmp"), "kept\n")

	harness.Must(box.Delete(harness.Context(t)))(t)
	harness.Eventually(t, "nothing to be left", func() error {
		if left := s.owned(t, box); left != "" {
			return errors.New(left)
		}
		return nil
	})
}

func (s scene) users(t *testing.T) {
	t.Run("of the image", func(t *testing.T) {
		image := s.image(t, harness.Busybox.With(harness.Variant{User: "1000:1000", Entrypoint: []string{"false"}, WorkingDir: "/tmp"}))
		box := s.create(t, proto.Spec{Image: image})
		want(t, "user and directory", box.Sh(t, "touch /workspace/file; id -u; pwd"), "1000\n/tmp\n")
	})
	t.Run("of the spec, with no shell", func(t *testing.T) {
		spec := s.spec(t, proto.Spec{Image: s.image(t, harness.Static), User: "4242:4242", Storage: proto.StorageEphemeral})
		box := s.sup.Create(t, harness.Static, spec)
		want(t, "user", box.Run(t, "/busybox", "id", "-u").Stdout, "4242\n")
		want(t, "workspace's owner", box.Run(t, "/busybox", "stat", "-c", "%u", ".").Stdout, "4242\n")
		want(t, "objects", s.owned(t, box), "Pod Secret NetworkPolicy")
	})
}

func (s scene) unsupported(t *testing.T) {
	wantUnsupported := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, proto.CodeUnsupported) || proto.ErrorOf(err).Hint == "" {
			t.Errorf("%s: got %v, want unsupported with a hint", what, err)
		}
	}
	for what, spec := range map[string]proto.Spec{
		"pids":    {Limits: proto.Limits{PIDs: 64}},
		"mount":   {Mounts: []proto.Mount{{Source: "/tmp", Target: "/host"}}},
		"network": {Network: "bridge"},
	} {
		_, err := s.sup.Client.Create(harness.Context(t), s.spec(t, spec))
		wantUnsupported(what, err)
	}
	box := s.create(t, proto.Spec{})
	_, err := box.Pause(harness.Context(t))
	wantUnsupported("pause", err)
	_, err = box.Commit(harness.Context(t), "localhost/copy")
	wantUnsupported("commit", err)
	_, err = box.Snapshot(harness.Context(t), "prepared")
	wantUnsupported("snapshot", err)
	_, err = box.Fork(harness.Context(t), proto.ForkRequest{})
	wantUnsupported("fork", err)
	want(t, "state", box.Info(t).State, proto.StateRunning)
}

func (s scene) pending(t *testing.T) {
	for code, c := range map[proto.ReasonCode]struct {
		spec proto.Spec
		says string
	}{
		proto.ReasonUnschedulable: {proto.Spec{Limits: proto.Limits{CPUs: 900}}, "Insufficient cpu"},
		proto.ReasonPullFailed:    {proto.Spec{Image: "127.0.0.1:1/absent:1"}, "127.0.0.1:1/absent:1"},
	} {
		t.Run(string(code), func(t *testing.T) {
			spec := s.spec(t, c.spec)
			harness.Must(s.sup.Client.Create(harness.Context(t), spec, client.NoWait()))(t)
			s.sup.Sandbox(t, spec.Name).Await(t, "the reason", func(b *proto.Sandbox) bool {
				return b.State == proto.StatePending && b.StateReason.Code == code && strings.Contains(b.StateReason.Message, c.says)
			})
		})
	}
}

func (s scene) rebuild(t *testing.T) {
	image := s.image(t, harness.Busybox.With(harness.Variant{Files: map[string]string{"/edition": "second\n"}}))
	for _, storage := range []proto.Storage{proto.StoragePersistent, proto.StorageEphemeral} {
		t.Run(string(storage), func(t *testing.T) {
			box := s.create(t, proto.Spec{Storage: storage})
			harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{Image: image}))(t)
			want(t, "files", box.Sh(t, "cat marker /edition"), "kept\nsecond\n")
			want(t, "Secrets", strings.Count(s.owned(t, box), "Secret"), 1)
		})
	}
}

// logRotation floods the main command's output on a kubelet that keeps 64 KiB of a log.
// The scenarios of package anydriver do the same for a command's result.
func (s scene) logRotation(t *testing.T) {
	const lines, width = 50_000, 1000
	box := s.create(t, proto.Spec{Command: []string{"awk", fmt.Sprintf(`BEGIN { for (i = 1; i <= %d; i++) printf "%%-%dd\n", i }`, lines, width-1)}})
	status := box.Await(t, "the main command's end", func(b *proto.Sandbox) bool { return b.Main != nil && b.Main.Result != nil })
	want(t, "bytes", status.Main.Result.StdoutBytes, lines*width)
	want(t, "the kubelet's log", s.kubectl(t, "logs", status.Container, "--container", "sandbox"), "")
	harness.Must(box.Stop(harness.Context(t)))(t)

	next, gap, kept := 1, false, 0
	for record, err := range box.SearchLogs(harness.Context(t), proto.LogQuery{}) {
		harness.Check(t, err)
		gap = gap || record.Gap != nil
		// A gap can fall in the middle of a line.
		n, err := strconv.Atoi(strings.TrimSpace(record.Message))
		if record.Stream != proto.Stdout || err != nil || len(strings.TrimSuffix(record.Message, "\n")) != width-1 {
			continue
		}
		if n < next || n > next && !gap {
			t.Fatalf("line %d came where %d was due, with no gap before it", n, next)
		}
		next, gap, kept = n+1, false, kept+1
	}
	if kept == 0 || next <= lines && !gap {
		t.Errorf("the log ends before line %d, with no gap", next)
	}
	t.Logf("the log holds %d of %d lines", kept, lines)
}

func (s scene) enforce(t *testing.T, level string) {
	s.kubectl(t, "label", "--overwrite", "namespace", "bulkhead", "pod-security.kubernetes.io/enforce="+level)
}

func (s scene) restricted(t *testing.T) {
	s.enforce(t, "restricted")
	defer s.enforce(t, "baseline")
	harness.Eventually(t, "doctor to name the level", func() error {
		if out := s.sup.CLI(t, "doctor"); out.Code != 1 || !strings.Contains(out.Stdout, "pod-security.kubernetes.io/enforce=baseline") {
			return errors.New(out.String())
		}
		return nil
	})
	_, err := s.sup.Client.Create(harness.Context(t), s.spec(t, proto.Spec{}))
	if err == nil || !strings.Contains(proto.ErrorOf(err).Hint, "enforce=baseline") {
		t.Errorf("a create gives %#v", proto.ErrorOf(err))
	}
}

func (s scene) runtimeClass(t *testing.T) {
	s.kubectl(t, "apply", "-f", s.write(t, "class.yaml", "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: plain}, handler: runc}"))
	box := s.create(t, proto.Spec{Runtime: "plain", Limits: proto.Limits{CPUs: 0.25}})
	want(t, "the pod's class", s.field(t, "pod/"+box.Container(t), ".spec.runtimeClassName"), "plain")
	_, err := s.sup.Client.Create(harness.Context(t), s.spec(t, proto.Spec{Runtime: "absent"}))
	if err == nil || !strings.Contains(proto.ErrorOf(err).Hint, "kubectl get runtimeclasses") {
		t.Errorf("a class that does not exist gives %#v", proto.ErrorOf(err))
	}
}

// podPIDs comes near the kubelet's limit, which is on a cgroup above the one that the agent sees.
func (s scene) podPIDs(t *testing.T) {
	box := s.create(t, proto.Spec{})
	box.Sh(t, fmt.Sprintf("while [ $(cat /sys/fs/cgroup/pids.current /sys/fs/cgroup/pids/pids.current 2>/dev/null) -lt %d ]; do sleep 600 >/dev/null 2>&1 & done", podPIDsLimit-12))
	harness.Eventually(t, "pressure on the pod's PIDs", func() error {
		health := harness.Must(box.Health(harness.Context(t)))(t)
		if health.Resources.PIDs.Limit != podPIDsLimit || !slices.ContainsFunc(health.Pressure, func(p proto.Pressure) bool { return p.Resource == proto.LimitPIDs }) {
			return fmt.Errorf("the PIDs are %+v, and the pressure %+v", health.Resources.PIDs, health.Pressure)
		}
		return nil
	})
}
