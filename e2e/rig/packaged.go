package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Release is a Debian release, with the packages that test hosts take from it.
type Release struct{ suite, packages string }

const networkPackages = "ca-certificates,iproute2,iptables,procps"

var (
	trixie   = Release{"trixie", networkPackages + ",crun,docker-cli,docker-registry,docker.io,nftables,podman,runc,runsc"}
	bookworm = Release{"bookworm", networkPackages + ",containernetworking-plugins,podman,runc"}
)

// A PackagedEngine is a container engine from a Debian release, which need not be the machine's own.
type PackagedEngine struct {
	Name    string
	Release Release
	// DaemonJSON is dockerd's configuration. It is empty for Podman.
	DaemonJSON string
}

// The engines. GVisor has the runtime "runsc", set up as the docs say, and "runsc-plain", which has only
// the flag that gVisor needs to start in a host that is made of namespaces.
var (
	Docker26           = PackagedEngine{"docker26", trixie, `{}`}
	Docker26Containerd = PackagedEngine{"docker26-containerd", trixie, `{"features": {"containerd-snapshotter": true}}`}
	GVisor             = PackagedEngine{"gvisor", trixie, `{"runtimes": {
		"runsc": {"path": "/usr/bin/runsc", "runtimeArgs": ["--network=none", "--host-uds=open", "--overlay2=none"]},
		"runsc-plain": {"path": "/usr/bin/runsc", "runtimeArgs": ["--network=none"]}}}`}
	Podman5 = PackagedEngine{Name: "podman5", Release: trixie}
	Podman4 = PackagedEngine{Name: "podman4", Release: bookworm}
)

// root returns a directory that holds the release's files.
func (r *Rig) root(release Release) (string, error) {
	files, err := r.Bootstrap(release.suite, release.packages)
	if err != nil {
		return "", err
	}
	return r.Cached("root", filepath.Base(files), func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		_, err := Output(exec.CommandContext(context.Background(), "tar", "-xf", files, "-C", dir, "./usr", "./etc"))
		return err
	})
}

// enterRelease shows a program the release's /usr and /etc. All else stays the host's, so that an engine
// and a supervisor have the same paths for volumes, sockets and the agent.
// Podman is told to trust a registry on loopback, as Docker does, and not to rotate its events.
// A host has no journald, and 5.4.2 crashes on a half-written line of the events file, which rotation makes likelier.
const enterRelease = `root=$1; shift
changes=$(mktemp -d -p /run); mkdir $changes/files $changes/work
echo '127.0.0.1 localhost' > $changes/files/hosts
cp -L /etc/resolv.conf $changes/files/ || :
mkdir $changes/files/containers
printf '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n' > $changes/files/containers/registries.conf
printf '[engine]\nevents_logfile_max_size = "0"\n' > $changes/files/containers/containers.conf
mount -t overlay etc -o lowerdir=$root/etc,upperdir=$changes/files,workdir=$changes/work /etc
mount --bind -o ro $root/usr /usr
mount --make-rshared /
PATH=/usr/sbin:/usr/bin exec "$@"`

// Packaged returns the command for [Host.Spawn] that runs a program of a release.
func (h *Host) Packaged(release Release, argv ...string) (*exec.Cmd, error) {
	root, err := h.rig.root(release)
	args := slices.Concat([]string{"--mount", "--propagation", "slave", "sh", "-ec", enterRelease, "sh", root}, argv)
	cmd := exec.CommandContext(context.Background(), "unshare", args...)
	cmd.Dir = h.Dir // Podman leaves a file there after an OOM kill.
	return cmd, err
}

// StartPackagedEngine is StartEngine for an engine of a release.
func (h *Host) StartPackagedEngine(packaged PackagedEngine, engine *Engine, flags ...string) (*Process, error) {
	argv := []string{"podman", "system", "service", "--time=0", engine.Address}
	var configErr error
	if packaged.DaemonJSON != "" {
		argv, configErr = h.dockerd(engine, packaged.DaemonJSON)
	}
	cmd, err := h.Packaged(packaged.Release, append(argv, flags...)...)
	if err := errors.Join(configErr, err); err != nil {
		return nil, err
	}
	daemon, err := h.startEngine(engine, cmd)
	if err != nil {
		return nil, err
	}
	return daemon, os.Chmod(strings.TrimPrefix(engine.Address, "unix://"), 0o660) // Podman's unit does that.
}
