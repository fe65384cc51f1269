package docker

import (
	"os"
	"path/filepath"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const resolvConf = "/etc/resolv.conf"

// mountResolver gives a sandbox with rules its name server, on an engine that writes no such file for a container
// with no network. The file is in the link's directory, and goes with the container.
func mountResolver(host *container.HostConfig, link string) error {
	source := filepath.Join(link, filepath.Base(resolvConf))
	host.DNS, host.DNSSearch = nil, nil
	host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: resolvConf, ReadOnly: true})
	return writeResolver(source)
}

// restoreResolver puts that file back after a reboot, if the container has one.
func restoreResolver(raw container.InspectResponse) error {
	if source := sourceOf(raw, resolvConf); source != "" && filepath.Dir(source) == sourceOf(raw, linkDir) {
		return writeResolver(source)
	}
	return nil
}

// writeResolver leaves a file that exists, which a running container may be reading.
func writeResolver(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		return nil
	}
	err := os.WriteFile(path, []byte("nameserver "+egress.Resolver.String()+"\n"), 0o644)
	if err == nil {
		err = os.Chmod(path, 0o644) // The umask may keep the sandbox's user out.
	}
	if err != nil {
		return proto.CodeStartFailed.Errorf("cannot write the sandbox's resolv.conf: %w", err).WithHint("see that the supervisor's run directory has room")
	}
	return nil
}
