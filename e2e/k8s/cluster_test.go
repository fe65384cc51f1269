package k8s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/e2e/rig"
)

const (
	kubernetesVersion = "1.34"
	nodeAddress       = "10.77.0.1"
	// serviceAddress is where pods look for the API server. With no kube-proxy, the node itself has it.
	serviceAddress = "10.96.0.1"
	volumeCount    = 100
	podPIDsLimit   = 200
)

// A cluster is a control plane on a host made of namespaces, and one node.
type cluster struct {
	*harness.Host
	node node
	// dir holds its configuration, and tools its programs.
	dir, tools string
	apiServer  *rig.Process

	busybox, agentImage, supervisorImage string
	// supervisorAddress is that of the supervisor that runs in a pod.
	supervisorAddress atomic.Pointer[string]
}

func startCluster(t testing.TB) *cluster {
	return startClusterWith(t, func(_ testing.TB, host *harness.Host) node { return hostNode{host} })
}

func startClusterWith(t testing.TB, boot func(testing.TB, *harness.Host) node) *cluster {
	c := &cluster{tools: findTools(t), dir: harness.Dir(t), Host: harness.StartBareHost(t)}
	c.node = boot(t, c.Host)
	name, address := c.node.identity()
	c.Sh(t, fmt.Sprintf(`
		ip link add n0 type veth peer name n1
		ip addr add %[1]s/24 dev n0; ip addr add %[2]s/32 dev n0
		ip link set n0 up; ip link set n1 up
		cd %[3]s
		openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:%[1]s,IP:%[2]s -keyout tls.key -out tls.crt`,
		nodeAddress, serviceAddress, c.dir))
	token := rand.Text()
	c.write(t, "tokens.csv", token+",admin,admin,system:masters\n")
	admin := c.writeKubeconfig(t, "admin", token)

	c.Start(t, c.tool("etcd"), "--data-dir", "/var/lib/etcd", "--listen-peer-urls", "http://127.0.0.1:2380",
		"--listen-client-urls", "http://127.0.0.1:2379", "--advertise-client-urls", "http://127.0.0.1:2379")
	c.startRuntime(t)
	c.startAPIServer(t)
	c.Start(t, c.tool("kube-controller-manager"), "--kubeconfig", admin, "--leader-elect=false", "--secure-port=0", "--node-monitor-grace-period=10m",
		"--service-account-private-key-file", c.path("tls.key"), "--root-ca-file", c.path("tls.crt"), "--flex-volume-plugin-dir", c.path("plugins"))
	// The scheduler can stop trying a pod that came before its claim was bound. By default it looks again only after five minutes.
	c.Start(t, c.tool("kube-scheduler"), "--kubeconfig", admin, "--leader-elect=false", "--secure-port=0", "--pod-max-in-unschedulable-pods-duration=5s")
	c.node.share(t, c.path("tls.crt"))
	settings := c.configure(t, "kubelet.yaml", "$KUBELET_ADDRESS", address, "$PIDS", fmt.Sprint(podPIDsLimit))
	c.node.start(t, c.tool("kubelet"), "--kubeconfig", c.node.share(t, admin), "--config", c.node.share(t, settings), "--node-ip", address)
	c.node.await(t, "the node", func() error { return c.tryKubectl(t, "wait", "--for=condition=Ready", "node/"+name, "--timeout=5s") })

	c.addVolumes(t)
	c.kubectl(t, "apply", "-f", manifest("rbac.yaml"))
	c.awaitKubectl(t, "get", "serviceaccount", "default")
	return c
}

// findTools returns the directory of the Kubernetes programs: the one on PATH, or else conda-forge's builds.
func findTools(t testing.TB) string {
	r := harness.Rig()
	harness.Check(t, errors.Join(r.Need("containerd", "containerd"), r.Need("openssl", "openssl"),
		r.Need("/usr/lib/cni/bridge", "containernetworking-plugins")))
	if server, err := exec.LookPath("kube-apiserver"); err == nil {
		return filepath.Dir(server)
	}
	packages := []string{"etcd"}
	for _, part := range []string{"server", "node", "client"} {
		packages = append(packages, "kubernetes-"+part+"="+kubernetesVersion)
	}
	prefix, err := r.Cached("kubernetes", strings.Join(packages, " "), func(path string) error {
		rig.Say("kube-apiserver is missing: fetching Kubernetes %s from conda-forge with micromamba", kubernetesVersion)
		_, err := rig.Output(exec.Command("micromamba", append([]string{"create", "--yes", "--prefix", path, "--channel", "conda-forge"}, packages...)...))
		return err
	})
	if err != nil {
		t.Fatalf("%v\ninstall micromamba, or put etcd, kubelet, kubectl and the control plane's programs in one directory on PATH", err)
	}
	return filepath.Join(prefix, "bin")
}

func (c *cluster) tool(name string) string { return filepath.Join(c.tools, name) }
func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func manifest(name string) string {
	return filepath.Join(harness.Rig().Root, "supervisor", "packaging", "kubernetes", name)
}

func (c *cluster) write(t testing.TB, name, content string) string {
	t.Helper()
	harness.Check(t, os.MkdirAll(filepath.Dir(c.path(name)), 0o755))
	harness.Check(t, os.WriteFile(c.path(name), []byte(content), 0o600))
	return c.path(name)
}

// fill returns a file of testdata with its variables replaced: those of the cluster, and pairs of name and value.
func (c *cluster) fill(t testing.TB, name string, pairs ...string) string {
	t.Helper()
	nodeName, _ := c.node.identity()
	pairs = append(pairs, "$DIR", c.dir, "$NODE_ADDRESS", nodeAddress, "$NODE_NAME", nodeName)
	return strings.NewReplacer(pairs...).Replace(string(harness.Must(os.ReadFile(filepath.Join("testdata", name)))(t)))
}

func (c *cluster) configure(t testing.TB, name string, pairs ...string) string {
	t.Helper()
	return c.write(t, name, c.fill(t, name, pairs...))
}

func (c *cluster) writeKubeconfig(t testing.TB, user, token string) string {
	t.Helper()
	return c.write(t, user+".kubeconfig", c.fill(t, "kubeconfig.yaml", "$TOKEN", token))
}

func (c *cluster) startAPIServer(t testing.TB) {
	cert, key := c.path("tls.crt"), c.path("tls.key")
	// It belongs to the cluster, and so must outlast a subtest that starts it again.
	c.apiServer = harness.Must(c.Machine.Spawn(exec.Command(c.tool("kube-apiserver"),
		"--etcd-servers=http://127.0.0.1:2379", "--secure-port=443", "--advertise-address", nodeAddress,
		"--tls-cert-file", cert, "--tls-private-key-file", key, "--token-auth-file", c.path("tokens.csv"), "--authorization-mode=RBAC",
		"--service-cluster-ip-range", serviceAddress+"/24", "--service-account-issuer=https://"+nodeAddress,
		"--service-account-key-file", cert, "--service-account-signing-key-file", key,
		"--audit-policy-file", c.configure(t, "audit.yaml"), "--audit-log-path", c.path(auditLog),
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-client-certificate", cert, "--kubelet-client-key", key,
	), c.path("kube-apiserver.log")))(t)
	harness.Check(t, c.apiServer.Await(harness.Context(t), func() error { return c.tryKubectl(t, "get", "--raw", "/readyz") }))
}

// startRuntime loads the test image, and the two that are built from the shipped Dockerfiles.
func (c *cluster) startRuntime(t testing.TB) {
	r := harness.Rig()
	pause := harness.Must(r.Archive(harness.Busybox.With(harness.Variant{Cmd: []string{"sleep", "inf"}})))(t)
	c.node.share(t, c.configure(t, "cni/10-bridge.conflist"))
	_, onHost := c.node.(hostNode)
	c.node.start(t, "containerd", "--config", c.node.share(t, c.configure(t, "containerd.toml", "$PAUSE", pause.Ref, "$ON_HOST", fmt.Sprint(onHost))))
	c.node.sh(t, "timeout 600 sh -c 'until ctr version; do sleep 0.2; done'")
	c.load(t, pause)
	c.busybox = c.image(t, harness.Busybox)

	docker, programs := harness.SharedEngine(t), harness.Must(r.ProgramDir())(t)
	build := func(name string) string {
		ref, saved := "localhost/"+harness.Name(name)+":test", c.path(name+".tar")
		docker.Docker(t, "build", "--quiet", "--tag", ref, "--file", filepath.Join(r.Root, "images", name+".Dockerfile"), programs)
		docker.Docker(t, "save", "--output", saved, ref)
		c.node.sh(t, "ctr --namespace k8s.io images import "+c.node.share(t, saved))
		return ref
	}
	if c.agentImage = build("agent"); onHost {
		c.supervisorImage = build("supervisor")
	}
}

// image puts an image on the node, and returns its name.
func (c *cluster) image(t testing.TB, image harness.Image) string {
	t.Helper()
	return c.load(t, harness.Must(harness.Rig().Archive(image))(t))
}

func (c *cluster) load(t testing.TB, archive *rig.Archive) string {
	t.Helper()
	file := harness.Must(os.CreateTemp(c.dir, "image"))(t)
	harness.Check(t, cmp.Or(archive.Write(file), file.Close()))
	c.node.sh(t, "ctr --namespace k8s.io images import "+c.node.share(t, file.Name()))
	return archive.Ref
}

// addVolumes makes static volumes. Each serves one claim, and is not used again.
func (c *cluster) addVolumes(t testing.TB) {
	var volumes, dirs []string
	for i := range volumeCount {
		name := fmt.Sprint("volume-", i)
		volumes, dirs = append(volumes, c.fill(t, "volume.yaml", "$VOLUME", name)), append(dirs, c.path(name))
	}
	c.node.sh(t, "mkdir -p "+strings.Join(dirs, " "))
	c.kubectl(t, "create", "-f", c.write(t, "volumes.yaml", strings.Join(volumes, "---\n")))
}

func (c *cluster) kubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	global := []string{"--kubeconfig", c.path("admin.kubeconfig"), "--cache-dir", c.path("cache")}
	return exec.CommandContext(ctx, c.tool("kubectl"), append(global, args...)...)
}

// kubectl acts as the cluster's administrator, in Bulkhead's namespace, and must succeed.
func (c *cluster) kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return strings.TrimSpace(c.Run(t, c.kubectlCommand(harness.Context(t), args...)).OK(t))
}

func (c *cluster) tryKubectl(t testing.TB, args ...string) error {
	t.Helper()
	return failed(c.Run(t, c.kubectlCommand(harness.Context(t), args...)))
}

func (c *cluster) awaitKubectl(t testing.TB, args ...string) {
	t.Helper()
	harness.Eventually(t, "kubectl "+strings.Join(args, " "), func() error { return c.tryKubectl(t, args...) })
}

func failed(out harness.Output) error {
	if out.Code != 0 {
		return errors.New(out.String())
	}
	return nil
}
