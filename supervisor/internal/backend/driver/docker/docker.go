// Package docker runs sandboxes on one Docker engine, on the supervisor's own host.
package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/singleflight"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Options set up a Driver. The engine's address comes from DOCKER_HOST, or else the Docker context.
type Options struct {
	Namespace string
	// AgentBinary is the static agent to put in each container.
	AgentBinary string
	// StateDir gets the copy of the agent that containers mount.
	StateDir string
	// RunDir gets a directory for each sandbox's link.
	RunDir string
	// NoSELinuxLabels has an engine that uses SELinux leave our containers unconfined by it.
	NoSELinuxLabels bool
}

// A Driver is a [driver.Driver] for Docker.
type Driver struct {
	engine    *client.Client
	context   dockerContext
	self      *ownContainer
	security  []string
	names     names
	agent     *agentBinary
	links     *links
	events    *eventCache
	helpers   helpers
	guests    networkGuests
	archives  *openArchives
	realPaths pathCache
	stateDir  string
	// drafts has the key of each draft that is being worked on.
	drafts sync.Map
	// knownFacts is nil until the engine has been asked.
	knownFacts atomic.Pointer[engineFacts]

	boot     string
	bootedAt time.Time
	// noQuota is set once the engine has refused a disk quota.
	noQuota atomic.Bool
	// measuring lets sandboxes share one request for the sizes of the engine's volumes.
	measuring singleflight.Group
}

var _ interface {
	driver.Driver
	driver.Puller
	driver.Pauser
	driver.Committer
	driver.DiskMeter
	driver.Updater
	driver.Redirector
	driver.CapacityReporter
} = (*Driver)(nil)

// New returns a driver. The engine need not be up.
func New(options Options) (*Driver, error) {
	engine, chosen, err := connect()
	if err != nil {
		return nil, err
	}
	stateDir, err := filepath.Abs(options.StateDir)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve the state directory: %w", err)
	}
	linkRoot, err := filepath.Abs(filepath.Join(options.RunDir, "links"))
	if err != nil {
		return nil, fmt.Errorf("cannot resolve the run directory: %w", err)
	}
	links, err := openLinks(linkRoot, filepath.Join(stateDir, "links", options.Namespace))
	if err != nil {
		return nil, err
	}
	d := &Driver{
		engine:   engine,
		context:  chosen,
		self:     findOwnContainer(),
		security: securityOptions(options),
		stateDir: options.StateDir,
		names:    names{namespace: options.Namespace},
		agent:    &agentBinary{source: options.AgentBinary, copy: filepath.Join(stateDir, "agent", "bulkhead-agent")},
		links:    links,
		events:   newEventCache(),
		archives: &openArchives{containers: map[string]*containerUse{}},
	}
	d.boot, d.bootedAt = thisBoot()
	return d, nil
}

// thisBoot returns zero values where /proc hides them.
func thisBoot() (id string, at time.Time) {
	text, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if stat, err := proc.Stat(); err == nil {
			at = time.Unix(int64(stat.BootTime), 0)
		}
	}
	return strings.TrimSpace(string(text)), at
}

// Capabilities implements [driver.Engine].
func (*Driver) Capabilities() driver.Capabilities {
	return driver.Capabilities{PIDLimit: true, KeepsFiles: true}
}

// Close drops the driver's connections. It disturbs no sandbox.
func (d *Driver) Close() error {
	d.links.closeAll()
	return d.engine.Close()
}

// getAnew asks the engine for a path on a connection of its own.
func (d *Driver) getAnew(ctx context.Context, path string) ([]byte, error) {
	dial := func(context.Context, string, string) (net.Conn, error) { return d.engine.Dialer()(ctx) }
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine"+path, nil)
	if err != nil {
		return nil, err
	}
	reply, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the engine answered %s with %s", path, reply.Status)
	}
	return io.ReadAll(io.LimitReader(reply.Body, maxDocument))
}

// failure gives an error of the engine a code. The code is otherwise if no more specific one applies.
func (d *Driver) failure(doing string, otherwise proto.Code, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("cannot %s: %w", doing, err)
	case isUnreachable(err):
		return d.unreachable(err)
	case errdefs.IsNotFound(err) && strings.Contains(strings.ToLower(err.Error()), "no such container"):
		return proto.CodeSandboxMissing.Errorf("cannot %s: the container is gone", doing)
	}
	return otherwise.Errorf("cannot %s: %s", doing, engineMessage(err))
}

func isUnreachable(err error) bool {
	return client.IsErrConnectionFailed(err) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (d *Driver) unreachable(err error) *proto.Error {
	host := d.engine.DaemonHost() + d.context.note()
	switch {
	case strings.Contains(err.Error(), "permission denied"):
		return proto.CodeEngineUnreachable.Errorf("cannot reach Docker at %s: permission denied", host).
			WithHint("run the supervisor as root, or add its user to the docker group")
	case errors.Is(err, context.DeadlineExceeded):
		return proto.CodeEngineUnreachable.Errorf("cannot reach Docker at %s: %w", host, context.DeadlineExceeded).
			WithHint("see whether the engine is stuck: docker info")
	}
	return proto.CodeEngineUnreachable.Errorf("cannot reach Docker at %s: it is not running there", host).
		WithHint("start it (systemctl start docker), or give the supervisor the right DOCKER_HOST")
}

func engineMessage(err error) string {
	return strings.TrimSpace(strings.TrimPrefix(err.Error(), "Error response from daemon: "))
}
