package vm

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/anydriver"
	"github.com/bulkhead-sandbox/bulkhead/e2e/guest"
	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// A tour takes one workspace by its backups from this machine through each engine of the guest, and back.
type tour struct {
	*machine
	sup *harness.Supervisor
	// backup is the latest, from the engine before.
	backup []byte
}

const supervisorPort = 7411

// settings keep a supervisor from spending the guest's processor on probes, or taking its slowness for a fault.
const settings = `BULKHEAD_LISTEN=tcp://%s:%d
BULKHEAD_TOKEN=%s
BULKHEAD_LIFECYCLE_PROBE_INTERVAL=30s
BULKHEAD_LIFECYCLE_PROBE_TIMEOUT=2m
BULKHEAD_LIFECYCLE_PENDING_DEADLINE=10m
BULKHEAD_RECORDER_SAMPLE_INTERVAL=30s
BULKHEAD_AGENT_REPLY_TIMEOUT=5m
`

// TestUserNamespaces installs the .rpm, and runs sandboxes on each engine that maps their users to others of the host.
func TestUserNamespaces(t *testing.T) {
	r := newTour(t, startMachine(t, 1))
	// The database of Debian's rpm has no systemd.
	r.Sh(t, "rpm --install --nodeps --force bulkhead.rpm; systemctl is-active bulkhead; systemctl is-enabled bulkhead")
	r.run(t)
}

func newTour(t *testing.T, m *machine) *tour {
	token := rand.Text()
	m.Put(t, "/etc/bulkhead/environment", strings.NewReader(fmt.Sprintf(settings, guest.Address, supervisorPort, token)))
	api := harness.Must(client.New("tcp://"+guest.Name+":7411", client.WithToken(token), m.Port(supervisorPort), harness.Checked()))(t)
	t.Cleanup(api.Close)
	return &tour{machine: m, sup: &harness.Supervisor{Client: api}}
}

func (r *tour) run(t *testing.T) {
	outside := harness.StartSupervisor(t, harness.Options{})
	outside.Image(t, harness.Busybox)
	t.Run("from this machine", func(t *testing.T) { r.ids(t, outside, "0") })
	for _, engine := range []struct {
		name  string
		start func(*testing.T)
		// hostRoot is the host's id of a sandbox's root.
		hostRoot string
	}{
		{"rootful", func(*testing.T) {}, "0"},
		{"userns-remap", r.remapUsers, "200000"},
		{"rootless Docker", r.startRootlessDocker, rootlessUID},
		{"rootless Podman", r.startRootlessPodman, rootlessUID},
	} {
		t.Run(engine.name, func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(r.Try(t, "journalctl --no-pager -n 40 -o cat").Stdout)
				}
			})
			engine.start(t)
			r.Await(t, "the supervisor and its engine", func() error {
				health, err := r.sup.Client.Health(t.Context())
				if err == nil && len(health.Problems) > 0 {
					err = fmt.Errorf("%q", health.Problems)
				}
				return err
			})
			t.Run("doctor", r.doctor)
			t.Run("ids", func(t *testing.T) { r.ids(t, r.sup, engine.hostRoot) })
			t.Run("any driver", func(t *testing.T) { anydriver.Run(t, r.sup, r.spec(t, r.sup)) })
		})
	}
	t.Run("back on this machine", func(t *testing.T) { r.ids(t, outside, "0") })
	t.Run("rpm removal", func(t *testing.T) {
		r.Sh(t, "rpm --erase bulkhead; test ! -e /usr/bin/bulkhead-supervisor; test -d /var/lib/bulkhead; test ! -e /etc/systemd/system/multi-user.target.wants/bulkhead.service")
	})
}

func (r *tour) remapUsers(t *testing.T) {
	r.Sh(t, `id remap || { useradd --system remap; echo remap:200000:65536 | tee -a /etc/subuid /etc/subgid; }
		echo '{"userns-remap": "remap"}' >/etc/docker/daemon.json
		systemctl restart docker; docker load -i image.tar`)
}

const (
	rootlessUID = "2000"
	asDev       = "runuser -u dev -- env -C / XDG_RUNTIME_DIR=/run/user/" + rootlessUID + " "
)

// logIn stops the system's engine and supervisor, and starts the systemd of the user dev.
func (r *tour) logIn(t *testing.T) {
	r.Sh(t, `systemctl stop bulkhead docker.socket docker containerd
		id dev || useradd --create-home --uid %[1]s dev
		install -o dev -m 600 /etc/bulkhead/environment /home/dev/environment
		systemctl start user@%[1]s
		%[2]s systemctl --user stop supervisor dockerd || true`, rootlessUID, asDev)
}

func (r *tour) startUsersSupervisor(t *testing.T, namespace, env string) {
	r.Sh(t, asDev+"systemd-run --user --collect --unit supervisor -p EnvironmentFile=/home/dev/environment env %s bulkhead-supervisor --namespace %[2]s --state-dir /home/dev/%[2]s", env, namespace)
}

// patientDockerd starts containerd itself, since dockerd gives one only seconds to come up.
// Only dockerd may tell systemd that the unit is ready.
const patientDockerd = `#!/bin/sh -e
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$HOME/containerd.toml"
env -u NOTIFY_SOCKET containerd --config "$HOME/containerd.toml" --root "$HOME/containerd" &
until [ -S /run/containerd/containerd.sock ]; do sleep 2; done
exec dockerd --containerd /run/containerd/containerd.sock
`

// startRootlessDocker leaves the engine to be found by its context, as Docker's setup tool does.
func (r *tour) startRootlessDocker(t *testing.T) {
	r.logIn(t)
	r.Put(t, "/usr/local/bin/patient-dockerd", strings.NewReader(patientDockerd))
	r.Sh(t, `chmod 755 /usr/local/bin/patient-dockerd
		%[1]s systemd-run --user --collect --unit dockerd -p Delegate=yes -p Type=notify -p NotifyAccess=all -p TimeoutStartSec=15min \
			-E PATH=/usr/bin:/usr/sbin -E DOCKERD=/usr/local/bin/patient-dockerd /usr/share/docker.io/contrib/dockerd-rootless.sh
		%[1]s docker context create rootless --docker host=unix:///run/user/%[2]s/docker.sock || true
		%[1]s docker context use rootless
		%[1]s docker load <image.tar`, asDev, rootlessUID)
	r.startUsersSupervisor(t, "docker", "")
}

func (r *tour) startRootlessPodman(t *testing.T) {
	r.logIn(t)
	// For each request about itself, Podman asks these for the packages of its helpers, which takes the guest too long.
	r.Sh(t, "chmod o-x /usr/bin/rpm /usr/bin/dpkg /usr/bin/dpkg-query")
	r.Sh(t, "%[1]s systemctl --user start podman.socket; %[1]s podman load <image.tar", asDev)
	r.startUsersSupervisor(t, "podman", "DOCKER_HOST=unix:///run/user/"+rootlessUID+"/podman/podman.sock")
}

func (r *tour) doctor(t *testing.T) {
	checks := harness.Must(r.sup.Client.Doctor(t.Context()))(t)
	for _, check := range checks {
		t.Log(check)
		// The supervisor listens without TLS, on a link that only the test has.
		if check.Status != proto.CheckOK && check.Name != "access" {
			t.Errorf("the check %s did not pass", check.Name)
		}
	}
	if !slices.ContainsFunc(checks, func(c proto.Check) bool { return c.Name == "memory-limit" }) {
		t.Error("not every limit was tried")
	}
}

// spec describes a sandbox that goes with the test.
func (r *tour) spec(t *testing.T, sup *harness.Supervisor) proto.Spec {
	spec := proto.Spec{Name: harness.Name("box"), Image: r.image, Network: proto.NetworkNone}
	t.Cleanup(func() { _, _ = sup.Client.Sandbox(spec.Name).Delete(harness.Context(t)) }) // It may never have been made.
	return spec
}

// ids follows the owners of two files through a restore from another engine, a backup and a fork.
func (r *tour) ids(t *testing.T, sup *harness.Supervisor, hostRoot string) {
	const look, owners = "stat -c '%n %u:%g' roots users", "roots 0:0\nusers 1000:1001\n"
	spec := r.spec(t, sup)
	harness.Must(sup.Client.Create(t.Context(), spec))(t)
	box := sup.Sandbox(t, spec.Name)
	want := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	want("the host's id of root", box.Sh(t, "awk 'NR == 1 { printf $2 }' /proc/self/uid_map"), hostRoot)
	if r.backup == nil {
		box.Sh(t, "touch roots users; chown 1000:1001 users")
	} else {
		harness.Check(t, box.Restore(t.Context(), bytes.NewReader(r.backup)))
	}
	want("in the sandbox", box.Sh(t, look), owners)

	box.Sh(t, "touch /outside; chown 1000:1001 /outside")
	fork := sup.Sandbox(t, harness.Must(box.Fork(t.Context(), proto.ForkRequest{}))(t)[0].Name)
	want("in a fork", fork.Sh(t, look+" /outside"), owners+"/outside 1000:1001\n")
	harness.Must(fork.Delete(t.Context()))(t)

	harness.Must(box.Stop(t.Context()))(t)
	saved := harness.Must(box.Backup(t.Context()))(t)
	defer saved.Close()
	r.backup = harness.Must(io.ReadAll(saved))(t)
	var listed []string
	for files := tar.NewReader(bytes.NewReader(r.backup)); ; {
		header, err := files.Next()
		if err == io.EOF {
			break
		}
		if harness.Check(t, err); header.Typeflag == tar.TypeReg {
			listed = append(listed, fmt.Sprintf("%s %d:%d\n", strings.TrimPrefix(header.Name, "./"), header.Uid, header.Gid))
		}
	}
	slices.Sort(listed)
	want("in the backup", strings.Join(listed, ""), owners)
}
