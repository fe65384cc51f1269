package link

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// acceptPause spaces out the callers of a socket, so that a workload which dials it in a
// loop costs the host little.
const acceptPause = 10 * time.Millisecond

// A Host is the supervisor's end of one sandbox's link.
type Host struct {
	socket *net.UnixListener
	admit  func(Peer) bool
	closed chan struct{}
	tasks  sync.WaitGroup

	mu     sync.Mutex
	link   *net.UnixConn
	linked chan struct{} // closed while link is set
}

// Serve listens on path, in place of any socket there. It takes a caller for the agent
// if admit accepts it and no agent is linked already.
func Serve(path string, admit func(Peer) bool) (*Host, error) {
	socket, err := bind(path)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", path, err)
	}
	h := &Host{socket: socket, admit: admit, closed: make(chan struct{}), linked: make(chan struct{})}
	h.tasks.Go(h.accept)
	return h, nil
}

func bind(path string) (*net.UnixListener, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	socket, err := net.ListenUnix(network, addressIn(dir, filepath.Base(path)))
	if err != nil {
		return nil, err
	}
	socket.SetUnlinkOnClose(false) // its address means nothing once dir is closed
	return socket, nil
}

func (h *Host) accept() {
	for {
		if caller, err := h.socket.AcceptUnix(); err == nil && !h.take(caller) {
			_ = caller.Close()
		}
		select {
		case <-time.After(acceptPause):
		case <-h.closed:
			return
		}
	}
}

func (h *Host) take(caller *net.UnixConn) bool {
	if peer, err := peerOf(caller); err != nil || !h.admit(peer) {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.link != nil || h.isClosed() {
		return false
	}
	h.link = caller
	close(h.linked)
	h.tasks.Go(func() {
		// An agent never writes, so any return means that the link is over.
		_, _ = caller.Read(make([]byte, 1))
		h.drop(caller)
	})
	return true
}

func (h *Host) drop(link *net.UnixConn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if link != nil && h.link == link {
		_ = link.Close()
		h.link, h.linked = nil, make(chan struct{})
	}
}

func (h *Host) current() (*net.UnixConn, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.link, h.linked
}

// Linked reports whether an agent is on the link.
func (h *Host) Linked() bool {
	link, _ := h.current()
	return link != nil
}

// Dial opens a connection to the agent. It waits for one to be linked until ctx ends.
func (h *Host) Dial(ctx context.Context) (net.Conn, error) {
	for {
		link, linked := h.current()
		if link != nil {
			conn, err := pass(link)
			if !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) && !errors.Is(err, net.ErrClosed) {
				return conn, err
			}
			h.drop(link)
			continue
		}
		select {
		case <-linked:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-h.closed:
			return nil, net.ErrClosed
		}
	}
}

// passTimeout bounds the wait for an agent whose queue of connections is full.
const passTimeout = 5 * time.Second

// pass sends one end of a new socket pair down the link, and returns the other.
func pass(link *net.UnixConn) (net.Conn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[1])
	_ = link.SetWriteDeadline(time.Now().Add(passTimeout)) // a closed link fails the write too
	if _, _, err := link.WriteMsgUnix([]byte{0}, unix.UnixRights(pair[1]), nil); err != nil {
		_ = unix.Close(pair[0])
		return nil, err
	}
	return connOf(pair[0])
}

// Close ends the link and leaves its connections open. Call it once.
func (h *Host) Close() error {
	close(h.closed)
	err := h.socket.Close()
	link, _ := h.current()
	h.drop(link)
	h.tasks.Wait()
	return err
}

func (h *Host) isClosed() bool {
	select {
	case <-h.closed:
		return true
	default:
		return false
	}
}
