package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/link"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

const (
	// linkWait is how long Dial waits for an agent. It covers several of the agent's attempts to connect.
	linkWait = 2 * time.Second
	// startedMark is put in a link directory before each start. A running container whose
	// directory lacks it has mounted an older one, which was since removed.
	startedMark = "started"
	// maxDialError bounds what is quoted of an agent's output.
	maxDialError = 300
)

// links holds the supervisor's end of each sandbox's link. Each container has a directory of
// its own, so that one which was renamed or started from outside cannot answer for another.
type links struct {
	root string
	// lastingRoot is in the state directory. It is for an engine that cannot mount from root.
	lastingRoot string
	// lock is the root directory, held open with an flock.
	lock *os.File

	mu    sync.Mutex
	hosts map[string]*linkHost
}

type linkHost struct {
	*link.Host
	container string
	dir       string
	socket    fs.FileInfo
	// awaitedSince is when this supervisor started the container, until its agent has been reached.
	awaitedSince atomic.Pointer[time.Time]
}

// openLinks keeps a second supervisor out of root, where it would take over the agents of
// sandboxes with the same names. Unlike the claim on a namespace, this also works between containers.
func openLinks(root, lastingRoot string) (*links, error) {
	if err := makeLinkDir(root); err != nil {
		return nil, err
	}
	lock, err := os.Open(root)
	if err != nil {
		return nil, fmt.Errorf("cannot open the run directory: %w", err)
	}
	if errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		_ = lock.Close()
		return nil, proto.CodeBusy.Errorf("cannot use the run directory %s: another supervisor is using it", filepath.Dir(root)).
			WithHint("stop that supervisor, or give this one its own --namespace and --run-dir")
	}
	return &links{root: root, lastingRoot: lastingRoot, lock: lock, hosts: map[string]*linkHost{}}, nil
}

// holds reports whether a path is that of a link's directory.
func (l *links) holds(path string) bool {
	return strings.HasPrefix(path, l.root+"/") || strings.HasPrefix(path, l.lastingRoot+"/")
}

// newDir names the directory for a container that is yet to be made.
func (l *links) newDir(sandbox string, facts engineFacts) string {
	root := l.root
	if facts.NeedsPlainMountSources {
		root = l.lastingRoot
	}
	return filepath.Join(root, sandbox, rand.Text()[:8])
}

// makeLinkDir lets in only the supervisor and root, which is who the agent runs as.
func makeLinkDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return proto.CodeStartFailed.Errorf("cannot make the directory for a sandbox's link: %w", err).
			WithHint("give the supervisor a --run-dir that it may write to")
	}
	return nil
}

// bound reports whether the socket is still where an agent looks for it.
func (h *linkHost) bound() bool {
	now, err := os.Lstat(filepath.Join(h.dir, linkSocket))
	return err == nil && os.SameFile(now, h.socket)
}

func (l *links) get(sandbox string) *linkHost {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hosts[sandbox]
}

// listen opens a container's link.
func (d *Driver) listen(ctx context.Context, ref driver.Ref, raw container.InspectResponse) (*linkHost, error) {
	facts, err := d.facts(ctx)
	if err != nil {
		return nil, err
	}
	return d.links.listen(ref, sourceOf(raw, linkDir), facts.Remap)
}

// listen opens the link of a container in dir, unless it is open. It closes that of the sandbox's previous container.
func (l *links) listen(ref driver.Ref, dir string, remap owner) (*linkHost, error) {
	sandbox := ref.Sandbox
	if dir == "" {
		return nil, hint.With(proto.CodeAgentUnusable.Errorf("cannot reach an agent in a container that has no link to the host"),
			proto.Step{Action: proto.ActionRebuild, Sandbox: sandbox})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.hosts[sandbox]; old != nil {
		if old.container == ref.ID && old.bound() {
			return old, nil
		}
		_ = old.Close()
		delete(l.hosts, sandbox)
	}
	if err := makeLinkDir(dir); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, linkSocket)
	host, err := link.Serve(path, func(peer link.Peer) bool {
		return link.MayBeInit(peer.PID) && (remap == owner{} || peer.UID == remap.UID)
	})
	if err != nil {
		return nil, err
	}
	// A remapped root is a stranger on the host, and only root could give it these files. So they are opened
	// to all, and each caller's user is checked. The directories above still keep the host's users out.
	if remap != (owner{}) {
		if err := errors.Join(os.Chmod(path, 0o666), os.Chmod(dir, 0o711)); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot open the link to the sandbox's root: %w", err), host.Close())
		}
	}
	socket, _ := os.Lstat(path) // If it is gone already, bound reports false.
	l.hosts[sandbox] = &linkHost{Host: host, container: ref.ID, dir: dir, socket: socket}
	return l.hosts[sandbox], nil
}

func (h *linkHost) markStarted() error {
	return os.WriteFile(filepath.Join(h.dir, startedMark), nil, 0o600)
}

func (h *linkHost) stale() bool {
	_, err := os.Lstat(filepath.Join(h.dir, startedMark))
	return errors.Is(err, fs.ErrNotExist)
}

// drop removes the directory of a container that is gone. A label can be forged, so it must be one of ours.
func (l *links) drop(sandbox, dir string) {
	if parent := filepath.Dir(dir); parent == filepath.Join(l.root, sandbox) || parent == filepath.Join(l.lastingRoot, sandbox) {
		_ = os.RemoveAll(dir) // If this fails, the directory is removed with the sandbox.
	}
}

func (l *links) remove(sandbox string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if host := l.hosts[sandbox]; host != nil {
		_ = host.Close()
		delete(l.hosts, sandbox)
	}
	return errors.Join(os.RemoveAll(filepath.Join(l.root, sandbox)), os.RemoveAll(filepath.Join(l.lastingRoot, sandbox)))
}

func (l *links) closeAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, host := range l.hosts {
		_ = host.Close()
	}
	clear(l.hosts)
	_ = l.lock.Close()
}

// Dial implements [driver.Engine].
func (d *Driver) Dial(ctx context.Context, ref driver.Ref) (net.Conn, error) {
	host := d.links.get(ref.Sandbox)
	if host == nil || host.container != ref.ID || !host.Linked() && !host.bound() {
		raw, err := d.inspect(ctx, ref.ID)
		if err != nil {
			return nil, err
		}
		if host, err = d.listen(ctx, ref, raw); err != nil {
			return nil, err
		}
	}
	waited := !host.Linked()
	wait, cancel := context.WithTimeout(ctx, linkWait)
	defer cancel()
	conn, err := host.Dial(wait)
	switch {
	case err == nil:
		host.awaitedSince.Store(nil)
		if waited && host.stale() {
			_ = host.markStarted() // The container was started from outside, with this directory.
		}
		return conn, nil
	case errors.Is(err, context.DeadlineExceeded) && host.stale():
		return nil, proto.CodeAgentUnreachable.Errorf("cannot reach the agent: %w", driver.ErrStaleLink)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, d.explainSilence(ctx, ref, host)
	}
	return nil, proto.CodeAgentUnreachable.Errorf("cannot reach the agent: %w", err)
}

// explainSilence quotes the error of an agent that has tried to call. The link was open before a container that
// this supervisor started, so such an error cannot come from a supervisor that was down, or from a slow host.
func (d *Driver) explainSilence(ctx context.Context, ref driver.Ref, host *linkHost) error {
	var lines []driver.ConsoleLine
	if since := host.awaitedSince.Load(); since != nil {
		lines, _ = d.Console(ctx, ref, *since) // The next probe asks again.
	}
	for _, line := range lines {
		if _, cause, found := strings.Cut(line.Text, link.DialFailure); found && !host.Linked() {
			return proto.CodeAgentUnreachable.Errorf("%w: %s", driver.ErrLinkRefused, human.Cut(cause, maxDialError)).
				WithHint("`bulkhead doctor` names what this host needs; the usual causes are SELinux, gVisor without --host-uds=open, and an engine in a virtual machine")
		}
	}
	return proto.CodeAgentUnreachable.Errorf("cannot reach the agent: it has not called the supervisor")
}
