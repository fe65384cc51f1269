// Package k8s holds the scenarios for the Kubernetes driver, which run on a real kubelet.
// Every supervisor in them has only the shipped rights.
package k8s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A scene is a supervisor and the cluster that it runs sandboxes on.
type scene struct {
	*cluster
	sup *harness.Supervisor
}

// The scenarios run one at a time, since each pod reserves its share of the node's processors.
func TestKubernetes(t *testing.T) {
	c := startCluster(t)

	// This comes first, while the service account may not forward ports.
	t.Run("inside", func(t *testing.T) {
		s := scene{c, c.deploySupervisor(t)}
		t.Run("doctor", func(t *testing.T) { s.wantClean(t, "pod address") })
		t.Run("any driver", s.anyDriver)
		t.Run("requests", s.requests)
		t.Run("replaced supervisor", s.replacedSupervisor)
	})

	t.Run("outside", func(t *testing.T) {
		s := scene{c, c.runSupervisor(t)}
		t.Run("doctor", s.missingRight)
		t.Run("driver contract", c.contract)
		t.Run("any driver", s.anyDriver)
		t.Run("objects", s.objects)
		t.Run("users", s.users)
		t.Run("unsupported", s.unsupported)
		t.Run("restricted", s.restricted)
		t.Run("runtime class", s.runtimeClass)
		t.Run("pod PIDs", s.podPIDs)
		t.Run("pending", s.pending)
		t.Run("rebuild", s.rebuild)
		t.Run("workspace path", s.workspacePath)
		t.Run("network rules", s.networkRules)
		t.Run("resize", s.resize)
		t.Run("log rotation", s.logRotation)
		t.Run("pod deletion", s.podDeletion)
		t.Run("eviction", s.eviction)
		t.Run("kubelet eviction", s.kubeletEviction)
		t.Run("whole-container OOM", s.wholeContainerOOM)
		t.Run("supervisor restart", s.supervisorRestart)
		t.Run("lost store", s.lostStore)
		t.Run("API server outage", s.outage)
	})
}

// deploySupervisor applies the shipped manifests, with only the images' names changed.
func (c *cluster) deploySupervisor(t testing.TB) *harness.Supervisor {
	name, tag, _ := strings.Cut(c.supervisorImage, ":")
	images := strings.NewReplacer("bulkhead-agent:latest", c.agentImage, "newName: bulkhead-supervisor", "newName: "+name, "newTag: latest", "newTag: "+tag)
	for _, file := range harness.Must(filepath.Glob(manifest("*")))(t) {
		c.write(t, filepath.Join("manifests", filepath.Base(file)), images.Replace(string(harness.Must(os.ReadFile(file))(t))))
	}
	token := rand.Text()
	c.kubectl(t, "create", "secret", "generic", "bulkhead-token", "--from-literal", "token="+token)
	c.kubectl(t, "apply", "--kustomize", c.path("manifests"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.kubectl(t, "describe", "pod", supervisorPod), "\n", c.kubectl(t, "logs", "--tail=60", supervisorPod))
		}
		c.kubectl(t, "delete", "statefulset", "bulkhead-supervisor", "--cascade=foreground")
	})
	c.awaitSupervisorPod(t)

	// With no kube-proxy the Service has no address, so the pod's is used.
	dial := func(ctx context.Context) (net.Conn, error) { return c.dialer(*c.supervisorAddress.Load())(ctx) }
	api := harness.Must(client.New("tcp://bulkhead-supervisor:7411", client.WithToken(token), client.WithDialer(dial), harness.Checked()))(t)
	t.Cleanup(api.Close)
	return &harness.Supervisor{Client: api}
}

func (c *cluster) dialer(address string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return c.Machine.Dial(ctx, "tcp", address) }
}

const supervisorPod = "bulkhead-supervisor-0"

func (c *cluster) awaitSupervisorPod(t testing.TB) {
	c.awaitKubectl(t, "wait", "--for=condition=Ready", "pod/"+supervisorPod, "--timeout=5s")
	c.supervisorAddress.Store(new(net.JoinHostPort(c.field(t, "pod/"+supervisorPod, ".status.podIP"), "7411")))
}

// field reads one field of an object.
func (c *cluster) field(t testing.TB, object, path string) string {
	t.Helper()
	return c.kubectl(t, "get", object, "--output", "jsonpath={"+path+"}")
}

// runSupervisor starts one on the node, with a token of the shipped service account.
func (c *cluster) runSupervisor(t testing.TB, env ...string) *harness.Supervisor {
	kubeconfig := c.writeKubeconfig(t, "supervisor", c.kubectl(t, "create", "token", "bulkhead-supervisor", "--duration=2h"))
	return harness.StartSupervisor(t, harness.Options{
		Host:   c.Host,
		Flags:  []string{"--driver", "kubernetes"},
		Env:    append(env, "KUBECONFIG="+kubeconfig),
		Config: fmt.Sprintf("[kubernetes]\nagent_image = %q\npod_pids_limit = %d\n", c.agentImage, podPIDsLimit),
	})
}

// spec fills in a fresh name, the test image and a share of the node. The sandbox goes with the test.
func (s scene) spec(t *testing.T, spec proto.Spec) proto.Spec {
	spec.Name, spec.Image = harness.Name("box"), cmp.Or(spec.Image, s.busybox)
	spec.Limits.CPUs, spec.Limits.Memory = cmp.Or(spec.Limits.CPUs, 0.75), cmp.Or(spec.Limits.Memory, 128<<20)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.kubectl(t, "describe", "pods,persistentvolumeclaims", "--selector", "bulkhead.sandbox="+spec.Name))
		}
		if _, err := s.sup.Client.Sandbox(spec.Name).Delete(harness.Context(t)); err != nil && !errors.Is(err, proto.CodeSandboxNotFound) {
			t.Error(err)
		}
	})
	return spec
}

// create makes a sandbox with a marker in its workspace.
func (s scene) create(t *testing.T, spec proto.Spec) *harness.Sandbox {
	t.Helper()
	box := s.sup.Create(t, harness.Busybox, s.spec(t, spec))
	box.Sh(t, "echo kept > marker")
	return box
}

func (s scene) anyDriver(t *testing.T) { anydriver.Run(t, s.sup, s.spec(t, proto.Spec{})) }

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from: %s", part, got)
		}
	}
}
